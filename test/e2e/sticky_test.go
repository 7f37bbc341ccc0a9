package e2e

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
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

func TestAVisitorHasOneRevisionOfEachService(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		for _, name := range []string{"shop", "ui", "api"} {
			in.Revision(name + "-1")
			in.Revision(name + "-2")
			path := in.To(name + "-1")
			path.Splits = []v1alpha1.IngressBackendSplit{in.Split(name+"-1", 50), in.Split(name+"-2", 50)}
			in.Serve(annotate(in.Route(name, path), settings{"sticky-cookie": strings.Repeat("c", 56), "paths": "/app=ui, /assets=ui, /app/x=ui, /app/api=api, /v1=shop"}))
		}
		in.Serve(mappingTo(in, "shop.test", "shop"))
		awaitDrained(t, in)
		c := newChance(1)
		for range 20 {
			browser := &http.Client{Jar: fixture.Must(cookiejar.New(nil)), Transport: &http.Transport{DialContext: in.Gateway.DialContext, DisableKeepAlives: true}}
			host, revisions := pick(c, in.Host("shop"), "shop.test"), sets.New[string]()
			for range 12 {
				resp, err := browser.Get("http://" + host + ":8080" + pick(c, "/", "/v1", "/app", "/app/x", "/assets/a", "/app/api"))
				fixture.NoError(t, err)
				body := fixture.Must(io.ReadAll(resp.Body))
				fixture.NoError(t, resp.Body.Close())
				revisions.Insert(rig.Response{Body: string(body)}.Echo().Header.Get("Knative-Serving-Revision"))
			}
			for _, name := range []string{"shop", "ui", "api"} {
				fixture.Equal(t, "a visitor met both revisions of "+name, revisions.HasAll(name+"-1", name+"-2"), false)
			}
			fixture.Equal(t, "a request failed", revisions.Has(""), false)
		}
	})
}
