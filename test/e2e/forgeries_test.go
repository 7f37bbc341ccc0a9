package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestForgedHeaders(t *testing.T) {
	_, chosen := countingAuthorizer(t)
	long := strings.Repeat("x-", 60) + "user"
	chosen["extauthz-upstream-headers"] += ", " + long
	onBothLayouts(t, rig.Options{Settings: chosen}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		g, sent := in.Gateway, headers{"Api_Key": "forged", "X-Username": "forged", "X-Forwarded-Host": "forged"}
		for _, name := range []string{
			"X-User", "X_User", "x.user", long, strings.ReplaceAll(long, "-", "_"),
			"X-Envoy-Original-Path", "X-Envoy-Original-Host", "X-Envoy-External-Address", "X-Envoy-Anything", "X_Envoy_External_Address",
			"X_Forwarded_For", "X-Forwarded_Proto", "X-Forwarded-Client_Cert", "X-Forwarded-Client-Cert",
			"Knative-Serving-Revision", "Knative_Serving_Revision", "Knative-Serving.Namespace", "K-Original-Host",
		} {
			sent[name] = "forged"
		}
		arrived := func(r request) string {
			r.Headers = sent
			seen := g.Await(r, http.StatusOK).Echo().Header
			maps.DeleteFunc(seen, func(_ string, values []string) bool { return !slices.Contains(values, "forged") })
			return strings.Join(slices.Sorted(maps.Keys(seen)), " ")
		}
		for _, http2 := range []bool{false, true} {
			fixture.Equal(t, "from outside", arrived(request{Host: in.Host("hello"), HTTP2: http2}), "Api_key X-Forwarded-Host X-Username")
			fixture.Equal(t, "from the cluster", arrived(request{Port: rig.Local, Host: in.LocalHost("hello"), HTTP2: http2}), "Api_key K-Original-Host X-Forwarded-Host X-Username")
		}
		g.Expect(request{Host: in.Host("hello"), Path: "/true", Headers: headers{"X-Envoy-Original-Path": "/forged"}}, http.StatusOK)
		g.AwaitLog(t, `"GET /true HTTP/1.1"`)
		fixture.Equal(t, "a forgery in the log", strings.Contains(g.Log(), "forged"), false)

		strict := maps.Clone(chosen)
		strict["drop-headers-with-underscores"] = "true"
		in.Configure(strict)
		fixture.Becomes(t, "with no underscores", func() string { return arrived(request{Host: in.Host("hello")}) }, "X-Forwarded-Host X-Username")
	})
}

func rawGET(g *rig.Gateway, host, path string) rig.Response {
	return g.Raw(rig.Public, "GET "+path+" HTTP/1.1\r\nHost: "+host+"\r\n\r\n")
}

func TestPathsCannotDodgeTheAuthorizer(t *testing.T) {
	authorizer := cluster.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.RequestURI, "/public/") {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	chosen := settings{"extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http"}
	onBothLayouts(t, rig.Options{Settings: chosen}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		in.Serve(in.Route("app", in.Path("/.well-known/acme-challenge/", "app-1", 80), in.To("app-1")))
		fixture.NoError(t, rawGET(in.Gateway, in.Host("app"), "/public/a").Is(http.StatusOK))
		for _, path := range []string{"/public/../secret", "/public/%2e%2E/secret", `/public/..\secret`, "/public/..", "/.well-known/acme-challenge/../../secret", "/public/./../secret"} {
			fixture.Equal(t, path, rawGET(in.Gateway, in.Host("app"), path).Status, http.StatusForbidden)
		}
	})
}

func TestPathNormalization(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, host := in.Gateway, in.Host("app")
		in.Revision("app")
		in.Revision("admin")
		in.Serve(in.Route("app", in.Path("/admin", "admin", 80), in.Path("/%7Eroot/{a}//", "admin", 80), in.Path("/.", "admin", 80), in.To("app")))
		outcome := func(path string) string {
			echo := rawGET(g, host, path).Echo()
			return echo.Header.Get("Knative-Serving-Revision") + " " + echo.Path
		}
		check := func(want map[string]string) {
			t.Helper()
			for path, result := range want {
				fixture.Becomes(t, path, func() string { return outcome(path) }, result)
				revision, _, _ := strings.Cut(result, " ")
				fixture.Equal(t, "explain, for "+path, explained(t, in, request{Host: host, Path: path}).Splits[0].Headers["knative-serving-revision"], revision)
			}
		}
		check(map[string]string{
			"/x/../admin": "admin /admin", "/%61dmin?%61=/../": "admin /admin?%61=/../", "//admin": "app //admin", "/x%2F..%2Fadmin": "app /x%2F..%2Fadmin",
			"/%7Eroot/{a}//": "admin /~root/%7Ba%7D//", "/.env": "admin /.env",
		})

		// An Ingress's paths are normalized by our own code, which must agree with Envoy's.
		var paths []string
		for code := 1; code < 256; code++ {
			paths = append(paths, fmt.Sprintf("/a%%%02Xb%%%02x", code, code))
			if code > ' ' && code <= '~' && !strings.ContainsRune("%?#", rune(code)) {
				paths = append(paths, fmt.Sprintf("/a%cb", code))
			}
		}
		c := newChance(1)
		for range 200 {
			path := "/"
			for range 6 {
				path += pick(c, "/", "/", `\`, ".", "..", "%2e", "a", "%2F", "%25", "2e", ";")
			}
			paths = append(paths, path)
		}
		if g.OldEnvoy() { // It takes ..; for an ordinary segment.
			paths = slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(path, ";") })
		}
		agree := func(mergeSlashes bool) {
			for _, path := range paths {
				path = "/a/b/c" + path
				fixture.Equal(t, "Envoy's form of "+path, rawGET(g, host, path).Echo().Path, urlpath.Normalize(path, mergeSlashes))
			}
		}
		agree(false)

		in.Configure(settings{"path-normalization": "Merge-Slashes"})
		check(map[string]string{"//admin": "admin /admin", "/%7Eroot/{a}//": "admin /~root/%7Ba%7D/"})
		agree(true)
		in.Configure(settings{"path-normalization": "none"})
		check(map[string]string{"/x/../admin": "app /x/../admin", "/%7Eroot/{a}//": "admin /%7Eroot/{a}//"})
	})
}
