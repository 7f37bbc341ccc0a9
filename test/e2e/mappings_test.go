package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// mappingTo returns a DomainMapping's Ingress, and makes the Service of its target's Route.
func mappingTo(in *rig.Installation, host, route string) *v1alpha1.Ingress {
	in.Apply(in.ExternalName(route, in.LocalGateway()))
	return in.DomainMapping(host, route)
}

// copiedMapping returns a DomainMapping's Ingress as Serving 1.24 can send it, and labels the revision's Service.
func copiedMapping(in *rig.Installation, host, route, revision string) *v1alpha1.Ingress {
	service := in.Service(revision)
	service.Labels = map[string]string{"serving.knative.dev/service": route}
	in.Apply(service)
	ing := in.Ingress(host, fixture.Rule([]string{host}, in.To(revision)))
	ing.Labels = map[string]string{"serving.knative.dev/domainMappingUID": "1"}
	return ing
}

// countingAuthorizer admits everyone, and tells the application which host it was asked about.
func countingAuthorizer(t *testing.T) (asked *atomic.Int64, chosen settings) {
	asked = &atomic.Int64{}
	pod := cluster.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		w.Header().Set("X-User", "of "+r.Host)
	})
	return asked, settings{
		"extauthz-host": fmt.Sprint(pod.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http",
		"extauthz-upstream-headers": "x-user", "extauthz-allow-opt-out": "true",
	}
}

func TestDomainMapping(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"use-remote-address": "true"}}, func(t *testing.T, in *rig.Installation) {
		g, mapping := in.Gateway, mappingTo(in, "shop.test", "app")
		mapping.Spec.TLS = in.TLS("shop")
		in.Apply(in.Secret("shop", fixture.NewCertificate("shop.test")), mapping)
		contains(t, in.AwaitStatus(mapping, "Unknown", "TargetMissing"), "no Ingress holds", in.LocalHost("app"))
		g.Expect(request{Host: "shop.test"}, http.StatusNotFound)

		direct := streamsRoute(t, in, "app")
		in.AwaitReady(mapping)
		const counted = `^listener\..*_(8080|8081|8443|8444)\.http\.ingress_http\.downstream_rq_completed$`
		client := g.Expect(request{Host: direct}, http.StatusOK).Echo().Header.Get("X-Forwarded-For")
		before := g.Stat(counted)
		echo := g.Expect(request{Port: rig.PublicTLS, Host: "shop.test", Path: "/logged"}, http.StatusOK).Echo()
		fixture.Equal(t, "requests counted", g.Stat(counted)-before, 1)
		fixture.Equal(t, "the application's Host", echo.Host, in.LocalHost("app"))
		for name, want := range (headers{
			"K-Original-Host": "shop.test", "Knative-Serving-Revision": "app-1", "X-Forwarded-Proto": "https", "X-Forwarded-For": client, "X-Kourier-Hops": "",
		}) {
			fixture.Equal(t, name, echo.Header.Get(name), want)
		}
		g.Expect(request{Host: "shop.test", Path: "/later"}, http.StatusOK)
		g.AwaitLog(t, "/later")
		fixture.Equal(t, "lines logged", strings.Count(g.Log(), "/logged"), 1)
		contains(t, g.Log(), `"shop.test"`)

		chain := mappingTo(in, "chain.test", "app")
		chain.Spec.Rules[0].HTTP.Paths[0].RewriteHost = "shop.test"
		in.Serve(chain)
		for _, host := range []string{direct, "shop.test", "chain.test"} {
			openWebsocket(t, in, host, rig.Public)
			converse(t, g, host)
		}
		fixture.Equal(t, "DNS queries", in.Queries(in.LocalGateway()), 0)

		in.Expose("plain", in.NewPlainPod(t, http.NotFound).IP)
		in.Serve(in.DomainMapping("plain.test", "plain"))
	})
}

func TestAMappingHasItsTargetsPolicies(t *testing.T) {
	t.Parallel()
	for name, layout := range rig.Layouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			asked, chosen := countingAuthorizer(t)
			in := cluster.Install(t, rig.Options{Layout: layout, Settings: chosen})
			in.Revision("app-1")
			in.Serve(annotate(in.Route("app", in.To("app-1")), settings{"rate-limit": "3/h", "extauthz": "disabled"}))
			for host, c := range map[string]struct {
				own              settings
				admitted, checks int
			}{
				"plain":      {nil, 3, 3},
				"overriding": {settings{"rate-limit": "2/h", "extauthz": "disabled"}, 2, 0},
			} {
				for _, mapping := range []*v1alpha1.Ingress{mappingTo(in, host+".test", "app"), copiedMapping(in, host+".copy", "app", "app-1")} {
					in.Serve(annotate(mapping, c.own))
					rig.AwaitSync(1, in.Controller)
					before := asked.Load()
					for range c.admitted {
						user := in.Gateway.Expect(request{Host: mapping.Name}, http.StatusOK).Echo().Header.Get("X-User")
						fixture.Equal(t, "the application is told the user", user == "of "+mapping.Name, c.checks > 0)
					}
					in.Gateway.Expect(request{Host: mapping.Name}, http.StatusTooManyRequests)
					fixture.Equal(t, "checks of "+mapping.Name, int(asked.Load()-before), c.checks)
				}
			}
		})
	}
}

func TestEachPathHasThePoliciesOfItsOwnTarget(t *testing.T) {
	_, chosen := countingAuthorizer(t)
	onBothLayouts(t, rig.Options{Settings: chosen}, func(t *testing.T, in *rig.Installation) {
		g, app := in.Gateway, faultyRoute(t, in)
		in.Revision("limited-1")
		in.Serve(
			annotate(in.Stored(in.Route("app")), settings{retrySwitch: "true", "extauthz": "disabled", "rate-limit": "1000/s"}),
			annotate(in.Route("limited", in.To("limited-1")), settings{"rate-limit": "1/h"}))
		limited, retried := mappingTo(in, "api.test", "limited").Spec.Rules[0].HTTP.Paths[0], mappingTo(in, "api.test", "app").Spec.Rules[0].HTTP.Paths[0]
		limited.Path, retried.Path = "/limited", "/retried"
		in.Serve(annotate(in.Ingress("api", fixture.Rule([]string{"api.test"}, limited, retried, in.To("app-1"))), settings{"extauthz": "disabled"}))

		fixture.Equal(t, "the user", g.Expect(request{Host: "api.test", Path: "/limited"}, http.StatusOK).Echo().Header.Get("X-User"), "of api.test")
		g.Expect(request{Host: "API.test:80", Path: "/limited"}, http.StatusTooManyRequests)
		g.Expect(request{Host: "api.test", Path: "/limited", Headers: headers{"K-Network-Hash": "override"}}, http.StatusTooManyRequests)
		fixture.Equal(t, "a reset on the retried path", app.outcome(g, request{Host: "api.test", Path: "/retried"}, "RST"), "200 (2)")
		fixture.Equal(t, "a reset on the host's own path", app.outcome(g, request{Host: "api.test"}, "RST"), "503 (1)")
		for path, want := range map[string]string{"/limited": "rate-limit: 1 in 1h", "/retried": "up to 3 times", "/": "extauthz: exempt"} {
			out := fixture.Must(in.Controller.Kourier("explain", "api.test"+path))
			contains(t, out, want)
			fixture.Equal(t, "rate limits on "+path, strings.Contains(out, "rate-limit"), path != "/")
		}

		in.Apply(annotate(in.Stored(in.Ingress("api")), settings{"rate-limit": "2/h", "cors-allow-origins": "*"}))
		fixture.Becomes(t, "the mapping's own limit is in force", func() bool {
			return g.Try(request{Host: "api.test", Headers: headers{"Origin": "https://a.test"}}).Header.Get("Access-Control-Allow-Origin") != ""
		}, true)
		g.Expect(request{Host: "api.test", Path: "/retried"}, http.StatusOK)
		g.Expect(request{Host: "api.test", Path: "/limited"}, http.StatusTooManyRequests)
	})
}

func TestRolloutsLoseNoMappedRequest(t *testing.T) {
	const rollouts, mappings = 40, 30
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		pod := in.Revision("app-0")
		all := []*v1alpha1.Ingress{in.Route("app", in.To("app-0"))}
		for i := range mappings {
			all = append(all, mappingTo(in, fmt.Sprint("shop", i, ".test"), "app"))
		}
		in.Serve(all...)
		var turn atomic.Int64
		load := rig.StartLoad(t, 4, 5*time.Millisecond, func() error {
			return in.Gateway.Try(request{Host: all[1+turn.Add(1)%mappings].Name, Method: http.MethodPost}).Is(http.StatusOK)
		})
		for i := range rollouts {
			old, next := fmt.Sprint("app-", i), fmt.Sprint("app-", i+1)
			in.Expose(next, pod.IP)
			in.Serve(in.Route("app", in.To(next)))
			in.Delete(in.Slice(old), in.Service(old))
			for _, mapping := range all[1:] {
				fixture.Equal(t, mapping.Name+"'s revision", in.Gateway.Expect(request{Host: mapping.Name}, http.StatusOK).Echo().Header.Get("Knative-Serving-Revision"), next)
			}
		}
		load.Stop()
	})
}

func TestANewGatewayServesAThousandMappingsAtOnce(t *testing.T) {
	const targets, mappings = 50, 1000
	t.Parallel()
	in := cluster.Install(t, rig.Options{Empty: true})
	pod := in.NewPod(t, nil)
	for i := range targets {
		name := fmt.Sprint("app", i)
		in.Expose(name+"-1", pod.IP)
		in.Apply(in.Route(name, in.To(name+"-1")), in.ExternalName(name, in.LocalGateway()))
	}
	for i := range mappings {
		in.Apply(in.DomainMapping(fmt.Sprint("shop", i, ".test"), fmt.Sprint("app", i%targets)))
	}
	in.StartController()
	for _, layout := range rig.Layouts() {
		g := in.LaunchGateway(rig.GatewayOptions{Layout: &layout})
		g.AwaitHealthy()
		for i := range mappings {
			g.Expect(request{Host: fmt.Sprint("shop", i, ".test")}, http.StatusOK)
		}
	}
	fixture.Equal(t, "DNS queries", in.Queries(in.LocalGateway()), 0)
}

func TestLoopEnds(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Apply(in.ExternalName("back", in.LocalGateway()), in.Route("loop", in.To("back")))
		in.Gateway.Await(request{Host: in.Host("loop")}, http.StatusLoopDetected)
		fixture.Equal(t, "second hops were counted", in.Gateway.SecondHops() > 0, true)

		first, second := mappingTo(in, "first.test", "back"), mappingTo(in, "second.test", "back")
		first.Spec.Rules[0].HTTP.Paths[0].RewriteHost, second.Spec.Rules[0].HTTP.Paths[0].RewriteHost = second.Name, first.Name
		in.Apply(first, second)
		in.Gateway.Await(request{Host: first.Name}, http.StatusLoopDetected)
	})
}
