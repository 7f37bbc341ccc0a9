package e2e

import (
	"cmp"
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
			"K_Original_Host", "X_Real_IP", "X-Real_IP", "X_Real-IP", "X-Kourier_Claims",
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
			fixture.Equal(t, "from outside", arrived(request{Host: in.Host("hello"), HTTP2: http2}), "Api_key X-Username")
			fixture.Equal(t, "from the cluster", arrived(request{Port: rig.Local, Host: in.LocalHost("hello"), HTTP2: http2}),
				"Api_key K-Original-Host K_original_host X-Forwarded-Host X-Real_ip X-Username X_real-Ip X_real_ip")
		}
		g.Expect(request{Host: in.Host("hello"), Path: "/true", Headers: headers{"X-Envoy-Original-Path": "/forged"}}, http.StatusOK)
		g.AwaitLog(t, `"GET /true HTTP/1.1"`)
		fixture.Equal(t, "a forgery in the log", strings.Contains(g.Log(), "forged"), false)

		strict := maps.Clone(chosen)
		strict["drop-headers-with-underscores"] = "true"
		in.Configure(strict)
		fixture.Becomes(t, "with no underscores", func() string { return arrived(request{Host: in.Host("hello")}) }, "X-Username")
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
		for _, path := range []string{
			"/public/..%2Fadmin", "/public/%2e%2e%2fadmin", "/public/%2e%2e;/admin", "/public/.%2e;x/admin", "/public/..%5cadmin", "/public/a%2F..%2F..",
			"/public/a%2F..?b", "/public/..%3B/admin", "/public/.%2Fa", "/.well-known/acme-challenge/..%2F..%2Fadmin",
		} {
			contains(t, rawGET(in.Gateway, in.Host("app"), path).Body, "hides a . or .. segment")
			in.Gateway.Expect(request{Port: rig.Local, Host: in.LocalHost("app"), Path: path, HTTP2: true}, http.StatusBadRequest)
			fixture.Equal(t, "explain, for "+path, explained(t, in, request{Host: in.Host("app"), Path: path}).Status, http.StatusBadRequest)
		}
		in.Gateway.Expect(request{Host: in.Host("app"), Path: "/public/..%2Fadmin?\xff", HTTP2: true}, http.StatusBadRequest)
		for _, path := range []string{"/public/group%2Fproject", "/public/a%2F.github", "/public/...%2Fa", "/public/a..%2Fb", "/public/a;b", "/public/?next=/..%2F"} {
			fixture.Equal(t, "what the application gets", rawGET(in.Gateway, in.Host("app"), path).Echo().Path, path)
		}
	})
}

func TestOtherSpellingsOfAGuardedPrefix(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		deep := strings.Repeat("/a", 5) + "/" + strings.Repeat("b", 200)
		long := "/" + strings.Repeat("%D0%B0", 10)
		in.Serve(in.Route("open", in.To("app-1")), annotate(in.Route("admin", in.To("app-1")), settings{"allow-source-ranges": rig.NodeIP}))
		in.Serve(annotate(in.Route("site", in.To("app-1")), settings{"paths": "/api=open, /gone=gone, /%40you=open, /%C3%A9=open, " + long + "b" + long[1:] + "=open, " + strings.Join([]string{
			"/admin", "/api/keys", "/caf%C3%A9", "/@me", "/v1/x", "/users/@me", "/@you/k", "/%40you/100%", "/%C3%A9/%C3%A9", long + "a" + long[1:] + "%D0%B0", long + "%D0%BE", deep, "/deeper" + deep,
			// These make the longest expressions.
			"/" + strings.Repeat("k", 40), "/" + strings.Repeat("k", 40) + "/" + strings.Repeat("s", 40), strings.Repeat("/@@@@@kkkkk", 6), "/" + strings.Repeat("%E7", 13) + "k",
		}, "=admin, ") + "=admin"}))
		in.Serve(mappingTo(in, "site.test", "site"))
		stranger := in.NewHost(t)
		check := func(status int, fromStranger []int, paths ...string) {
			for _, path := range paths {
				for _, host := range []string{in.Host("site"), "site.test"} {
					fixture.Equal(t, host+path, rawGET(in.Gateway, host, path).Status, status)
					fixture.Equal(t, "explain, for "+host+path, cmp.Or(explained(t, in, request{Host: host, Path: path}).Status, http.StatusOK), status)
					conn := fixture.Must(stranger.Dial(t.Context(), "tcp", in.Gateway.At(rig.Public)))
					_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, host)
					got := rig.ReadResponse(conn).Status
					fixture.Equal(t, fmt.Sprint("a stranger's ", got, " for ", host, path), slices.Contains(fromStranger, got), true)
					fixture.NoError(t, conn.Close())
				}
			}
		}
		check(http.StatusBadRequest, []int{http.StatusBadRequest, http.StatusForbidden}, "//admin", "///admin/users", "/admin%2Fusers", "/admin%2f", "/admin;x", "/admin;x/users?a", "/;x/admin",
			"/%2Fadmin", "/admin%5Cusers", "/api//keys", "/api;x/keys", "/api%2Fkeys", "//api/keys", "/api/keys;x", "/caf%c3%a9", "/%40me", "//@me/a", "//gone", "/%40you/k", "/"+long+"%D0%BE", "/"+deep, "/deeper"+deep+";x")
		fixture.Equal(t, "a prefix with a stray %", rawGET(in.Gateway, "site.test", "/%40you//100%").Status, http.StatusBadRequest)
		twice := mappingTo(in, "twice.test", "site")
		for _, first := range [][2]string{{"/api", "open"}, {"/api/keys/", "admin"}} {
			path := mappingTo(in, "twice.test", first[1]).Spec.Rules[0].HTTP.Paths[0]
			path.Path = first[0]
			twice.Spec.Rules[0].HTTP.Paths = slices.Insert(twice.Spec.Rules[0].HTTP.Paths, 0, path)
		}
		in.Serve(twice)
		fixture.Equal(t, "a prefix that the mapping and its target both have", rawGET(in.Gateway, "twice.test", "/api//keys/a").Status, http.StatusBadRequest)
		check(http.StatusOK, []int{http.StatusForbidden}, "/admin", "/admin/a%2Fb", "/admin//users;x", "/api/keys/a;b")
		check(http.StatusOK, []int{http.StatusOK}, "//shop", "/login;id=1?next=/admin", "/administration", "/shop/group%2Fadmin", "/api/group%2Fproject", "/api;x",
			"/badmin;id=1", "/admins;id=1", "/group%2Fproject/admin/x", "/api/team%2Fkeys-tools", "/p/group%2Fproject/x", "/home%20page", "/%E6%97%A5", "/api/a/keys",
			"/users/@bob/follows/@me", "/%40you/a", "/%C3%A9/a", long+"%D1%8F", long+"b"+long[1:])
	})
}

func TestOtherSpellingsOfAPrefixWhoseLabelsTheAuthorizerSees(t *testing.T) {
	authorizer, address := startGRPCAuthorizer(t)
	authorizer.open.Store(true)
	onBothLayouts(t, rig.Options{Settings: settings{"extauthz-host": address}}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		in.Serve(in.Route("admin", in.To("app-1")), annotate(in.Route("site", in.To("app-1")), settings{"paths": "/admin=admin"}))
		in.Gateway.Await(request{Host: in.Host("site"), Path: "/admin"}, http.StatusOK)
		fixture.NoError(t, rawGET(in.Gateway, in.Host("site"), "//admin").Is(http.StatusBadRequest))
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
			"/x/../admin": "admin /admin", "/%61dmin?%61=/../": "admin /admin?%61=/../", "//admin": "app //admin", "/x%2Fadmin": "app /x%2Fadmin",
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
				if normal := urlpath.Normalize(path, mergeSlashes); urlpath.HasHiddenDots(normal) {
					fixture.Equal(t, path, rawGET(g, host, path).Status, http.StatusBadRequest)
				} else {
					fixture.Equal(t, "Envoy's form of "+path, rawGET(g, host, path).Echo().Path, normal)
				}
			}
		}
		agree(false)

		in.Configure(settings{"path-normalization": "Merge-Slashes"})
		check(map[string]string{"//admin": "admin /admin", "/%7Eroot/{a}//": "admin /~root/%7Ba%7D/"})
		agree(true)
		in.Configure(settings{"path-normalization": "none"})
		in.Serve(annotate(in.Route("guarded", in.To("admin")), settings{"allow-source-ranges": nobody}),
			annotate(in.Route("escaped", in.To("app")), settings{"paths": "/" + strings.Repeat("%61", 40) + "=guarded"})) // Envoy must take its expressions.
		check(map[string]string{"/x/../admin": "app /x/../admin", "/x%2F..%2Fadmin": "app /x%2F..%2Fadmin", "/%7Eroot/{a}//": "admin /%7Eroot/{a}//"})
	})
}
