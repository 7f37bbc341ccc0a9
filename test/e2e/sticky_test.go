package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// placed returns the revision that a request reached, and the cookie that the gateway gave it, if any.
func placed(g *rig.Gateway, r request) (revision string, cookie http.Cookie) {
	resp := g.Expect(r, http.StatusOK)
	for _, line := range resp.Header.Values("Set-Cookie") {
		if given := fixture.Must(http.ParseSetCookie(line)); given.Name == "canary" {
			cookie = *given
		}
	}
	return resp.Echo().Header.Get("Knative-Serving-Revision"), cookie
}

func TestStickyCookie(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, other := in.Gateway, in.StartGateway()
		pod := in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Set-Cookie", "own=1")
			rig.ServeEcho(w, r)
		})
		for _, name := range []string{"old", "new", "next", "api-1"} {
			in.Expose(name, pod.IP)
		}
		share := func(splits ...v1alpha1.IngressBackendSplit) {
			path := in.To("old")
			path.Splits = splits
			in.Serve(annotate(in.Route("app", tagged(in.To("next"), "next"), path), settings{"sticky-cookie": "canary", "paths": "/api=api"}))
		}
		with := func(host, cookies string) request { return request{Host: host, Headers: headers{"Cookie": cookies}} }
		host := in.Host("app")
		in.Serve(in.Route("api", in.To("api-1")))
		share(in.Split("old", 100))
		in.Serve(mappingTo(in, "app.test", "app"))

		_, early := placed(g, request{Host: host})
		fixture.Equal(t, "the cookie", strings.Replace(early.Raw, early.Value, "VALUE", 1), "canary=VALUE; Path=/; HttpOnly; SameSite=Lax")
		fixture.Equal(t, "the application's cookie stays", slices.Contains(g.Try(request{Host: host}).Header.Values("Set-Cookie"), "own=1"), true)
		_, underPrefix := placed(g, request{Host: host, Path: "/api/x"})
		fixture.Equal(t, "a prefix's own cookie", underPrefix.Path, "/api")

		share(in.Split("old", 1), in.Split("new", 99))
		for _, cookies := range []string{"canary=" + early.Value, "a=\xff; canary=" + underPrefix.Value + ";canary=" + early.Value + "; b=2"} {
			for _, r := range []request{with(host, cookies), with(strings.ToUpper(host), cookies), with("app.test", cookies)} {
				for _, gateway := range []*rig.Gateway{g, other} {
					revision, again := placed(gateway, r)
					fixture.Equal(t, "a visitor from before the split, and its new cookie", revision+again.Value, "old")
				}
			}
		}
		r := with(host, "canary="+early.Value)
		r.Headers["Knative-Serving-Tag"] = "next"
		revision, cookie := placed(g, r)
		fixture.Equal(t, "with a tag, and its new cookie", revision+cookie.Value, "next")

		share(in.Split("old", 50), in.Split("new", 50))
		cookies := map[string]string{}
		for range 20 {
			for _, unknown := range []string{"canary=", "canary=unknown", "xcanary=" + early.Value, "canary=" + early.Value + "0"} {
				revision, cookie = placed(g, with(host, unknown))
				cookies[revision] = cookie.Value
				stayed, _ := placed(other, with(host, "canary="+cookie.Value))
				fixture.Equal(t, "where a visitor stays", stayed, revision)
			}
		}
		fixture.Equal(t, "both revisions got visitors", cookies["old"] == early.Value && cookies["new"] != "", true)

		share(in.Split("old", 0), in.Split("new", 100))
		revision, cookie = placed(g, with(host, "canary="+early.Value))
		fixture.Equal(t, "with a stale cookie", revision+" "+cookie.Value, "new "+cookies["new"])
	})
}
