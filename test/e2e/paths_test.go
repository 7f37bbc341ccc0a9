package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// arrival says which revision got a request, with what path and prefix, or else the status.
func arrival(g *rig.Gateway, r request) string {
	resp := g.Try(r)
	echo := resp.Echo()
	if echo.Path == "" {
		return fmt.Sprint(resp.Status)
	}
	return strings.TrimSpace(echo.Header.Get("Knative-Serving-Revision") + " " + echo.Path + " " + echo.Header.Get("X-Forwarded-Prefix"))
}

func tagged(path v1alpha1.HTTPIngressPath, tag string) v1alpha1.HTTPIngressPath {
	path.Headers = map[string]v1alpha1.HeaderMatch{"Knative-Serving-Tag": {Exact: tag}}
	return path
}

func noticeOf(in *rig.Installation, ing *v1alpha1.Ingress) string {
	condition := in.Stored(ing).Status.GetCondition(v1alpha1.IngressConditionNetworkConfigured)
	return condition.Reason + ": " + condition.Message
}

func TestPaths(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		for _, name := range []string{"shop-1", "api-1", "api-2", "v2-1", "late-1"} {
			in.Revision(name)
		}
		shop := annotate(in.Route("shop", in.To("shop-1")), settings{"paths": "/api=api, /api/v2/ = V2\r\n/late=late,"})
		in.Serve(in.Route("api", tagged(in.To("api-2"), "next"), in.To("api-1")), in.Route("v2", in.Path("/api/v2/only", "v2-1", 80)), shop, mappingTo(in, "shop.test", "shop"))
		check := func(want settings) {
			t.Helper()
			for _, r := range []request{{Host: in.Host("shop")}, {Host: strings.ToUpper(in.Host("shop"))}, {Host: in.LocalHost("shop"), Port: rig.Local}, {Host: "shop.test"}} {
				for path, arrived := range want {
					r.Path = path
					fixture.Becomes(t, r.Host+path, func() string { return arrival(g, r) }, arrived)
				}
			}
		}
		check(settings{
			"/": "shop-1 /", "/apiary": "shop-1 /apiary", "/API": "shop-1 /API", "/api": "api-1 /api", "/api?a=1": "api-1 /api?a=1", "/x/../api/": "api-1 /api/",
			"/api/v2x": "api-1 /api/v2x", "/api/v2/only": "v2-1 /api/v2/only", "/api/v2/else": "404", "/late/x": "503",
		})
		fixture.Equal(t, "the target's tag", arrival(g, request{Host: "shop.test", Path: "/api", Headers: headers{"Knative-Serving-Tag": "next"}}), "api-2 /api")
		fixture.Equal(t, "the target's Host", g.Expect(request{Host: in.Host("shop"), Path: "/api"}, http.StatusOK).Echo().Host, in.Host("shop"))
		g.Expect(request{Host: in.LocalHost("shop"), Path: "/api"}, http.StatusNotFound)
		contains(t, noticeOf(in, shop), "PathTargetMissing", "/late=late", `Knative Service "late" does not exist`)

		// A target that is Ready is served on every host that leads to it.
		in.Serve(in.Route("late", in.To("late-1")), in.Route("api", in.To("api-2")))
		for _, host := range []string{in.Host("shop"), "shop.test"} {
			fixture.Equal(t, "after a rollout", arrival(g, request{Host: host, Path: "/api"})+", "+arrival(g, request{Host: host, Path: "/late"}), "api-2 /api, late-1 /late")
		}
		fixture.Becomes(t, "the notice", func() string { return noticeOf(in, shop) }, ": ")

		in.Apply(annotate(shop, settings{"strip-prefix": "true"}))
		check(settings{
			"/apiary": "shop-1 /apiary", "/api": "api-2 / /api", "/api/": "api-2 / /api", "/api?a=/api": "api-2 /?a=/api /api", "/api/api/x": "api-2 /api/x /api",
			"/api/v2/only": "404", "/api/v2/api/v2/only/x": "v2-1 /api/v2/only/x /api/v2",
		})
		fixture.Equal(t, "a forged prefix", arrival(g, request{Host: "shop.test", Path: "/api", Headers: headers{"X-Forwarded-Prefix": "/forged"}}), "api-2 / /api")
		fixture.Equal(t, "second hops", g.SecondHops(), 0)

		in.Apply(annotate(mappingTo(in, "shop.test", "shop"), settings{"paths": "/mine=api"}))
		fixture.Becomes(t, "a mapping's own", func() string { return arrival(g, request{Host: "shop.test", Path: "/mine/x"}) }, "api-2 /x /mine")
		fixture.Equal(t, "the target's, which it replaces", arrival(g, request{Host: "shop.test", Path: "/api"}), "shop-1 /api")
	})
}

func TestATargetsPoliciesHoldOnItsPrefix(t *testing.T) {
	key := signers().login
	onBothLayouts(t, rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", key)}}, func(t *testing.T, in *rig.Installation) {
		g, app := in.Gateway, faultyRoute(t, in)
		in.Apply(in.ExternalName("back", in.LocalGateway()))
		in.Serve(
			annotate(in.Route("retried", in.To("app-1")), settings{retrySwitch: "true", "redirect-to": "https://elsewhere.test", "paths": "/retried=office"}),
			annotate(in.Route("office", in.To("app-1")), settings{"allow-source-ranges": nobody}),
			annotate(in.Route("admin", in.To("app-1")), settings{"jwt-issuer": "login", "response-headers": "X-From: admin"}),
		)
		in.Apply(annotate(in.Route("broken", in.To("app-1")), settings{"jwt-issuer": "unknown"}))
		const paths = "/retried=retried, /plain=app, /office=office, /admin=admin, /broken=broken"
		shop := annotate(in.Route("shop", in.To("app-1")), settings{"paths": paths, "response-headers": "X-From: shop"})
		// Each half of this goes back to the gateway, and meets the prefixes only there.
		twice := in.Path("", "back", 80)
		twice.RewriteHost, twice.Splits = in.LocalHost("front"), []v1alpha1.IngressBackendSplit{in.Split("back", 50), in.Split("back", 50)}
		in.Serve(shop, mappingTo(in, "shop.test", "shop"), annotate(in.Route("eager", in.To("app-1")), settings{"paths": paths, retrySwitch: "true"}),
			annotate(in.Route("front", in.To("app-1")), settings{"paths": "/office=office"}), in.Ingress("twice", fixture.Rule([]string{"twice.test"}, twice)))

		for _, host := range []string{in.Host("shop"), "shop.test"} {
			for path, want := range map[string]int{"/": 200, "/retried": 200, "/office": 403, "/plain/../office/x": 403, "/admin": 401, "/broken": 403} {
				g.Await(request{Host: host, Path: path}, want)
			}
			for path, want := range (settings{"/": "shop", "/plain": "shop", "/admin": "admin"}) {
				fixture.Equal(t, "whose header "+path+" has", g.Expect(request{Host: host, Path: path, Headers: bearer(key.Token(nil))}, http.StatusOK).Header.Get("X-From"), want)
			}
		}
		g.Expect(request{Host: "twice.test", Path: "/office"}, http.StatusForbidden)
		for host, want := range (settings{in.Host("shop"): "503 200 503 ", in.Host("eager"): "200 200 503 "}) {
			got := ""
			for _, path := range []string{"/", "/retried", "/plain"} {
				got += app.outcome(g, request{Host: host, Path: path}, "RST")[:4]
			}
			fixture.Equal(t, "retries on "+host, got, want)
		}

		in.Serve(annotate(shop, settings{"allow-source-ranges": nobody}))
		g.Await(request{Host: "shop.test", Path: "/plain"}, http.StatusForbidden)
	})
}
