package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func from(host, client string) request {
	return request{Host: host, Headers: headers{"X-Forwarded-For": client}}
}

func TestASpentLimitStaysSpent(t *testing.T) {
	chosen := settings{"policy-defaults": `
- {selector: limit=host, enforced: true, set: {rate-limit: 5/h}}
- {selector: limit=client, enforced: true, set: {rate-limit-per-client: 5/h}}`}
	onLayouts(t, everyLayout(), rig.Options{Settings: chosen}, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		in.Revision("app-1")
		in.Revision("app-2")
		for kind, name := range map[string]string{"host": "rate-limit", "client": "rate-limit-per-client"} {
			ing := secured(in, kind, "app-1", nil)
			ing.Labels = settings{"limit": kind}
			in.Serve(ing)
			for i := range 5 { // The ports share the count.
				g.Expect(request{Port: []uint16{rig.Public, rig.PublicTLS}[i%2], Host: in.Host(kind)}, http.StatusOK)
			}
			spent := func(after string) {
				t.Helper()
				rig.AwaitSync(1, in.Controller)
				for _, r := range []request{
					{Host: in.Host(kind), Close: true}, {Host: strings.ToUpper(in.Host(kind)), Path: "/api"}, {Host: in.Host(kind), Method: "PURGE", Path: "/" + strings.Repeat("p", 100<<10)},
				} {
					got := g.Try(r)
					fixture.Equal(t, "the answer after "+after, fmt.Sprint(got.Status, got.Header["X-Kourier-Limit"], got.Header["Retry-After"]), "429 ["+name+"] [720]")
				}
			}
			spent("five requests")

			ing.Spec.Rules[1].HTTP.Paths[0] = in.To("app-2")
			in.Serve(ing)
			spent("a new revision")
			rival := in.Route("rival", in.To("app-1"))
			rival.Labels = ing.Labels
			rival.Spec.Rules[1].Hosts = []string{strings.Replace(in.Host(kind), "example.com", "other.test", 1)}
			in.Serve(rival)
			in.Apply(annotate(ing, settings{"response-headers": "X-Edited: yes", "paths": "/api=rival"}))
			fixture.Becomes(t, "the edit", func() string { return g.Try(request{Host: in.Host(kind)}).Header.Get("X-Edited") }, "yes")
			spent("other annotations, and another host in its table")
			in.Delete(ing)
			g.Await(request{Host: in.Host(kind)}, http.StatusNotFound)
			ing.Name += "-renamed"
			in.Serve(ing)
			spent("it is made again under another name")

			configureAndWait(t, in, settings{"policy-defaults": chosen["policy-defaults"], "request-headers-timeout": fmt.Sprint(len(kind), "m")}, len(kind))
			in.Controller.Restart()
			awaitDrained(t, in)
			g.Reconnect()
			spent("new listeners, and the controller's restart")
		}
		in.Gateway.AwaitLog(t, `" 429 RL `)
	})
}

func TestEnforcedLimitsOfTwoSizesDoNotShareACount(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"policy-defaults": `
- {selector: "tier!=login", enforced: true, set: {rate-limit: 1000/h}}
- {selector: tier=login, enforced: true, set: {rate-limit: 1/h}}`}})
	in.Revision("app-1")
	login := in.Route("login", in.To("app-1"))
	login.Labels = settings{"tier": "login"}
	in.Serve(login, annotate(in.Route("shop", in.To("app-1")), settings{"paths": "/login=login"}))
	for range 2 {
		in.Gateway.Expect(request{Host: in.Host("shop")}, http.StatusOK)
	}
	in.Gateway.Expect(request{Host: in.Host("shop"), Path: "/login"}, http.StatusOK)
	in.Gateway.Expect(request{Host: in.Host("shop"), Path: "/login"}, http.StatusTooManyRequests)
	in.Gateway.Expect(request{Host: in.Host("shop")}, http.StatusOK)
}

func TestAClientIsAnAddressOrASlash64(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"trusted-hops-count": "1"}}, func(_ *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		in.Serve(annotate(in.Route("app", in.To("app-1")), settings{"rate-limit-per-client": "1/h"}))
		for _, client := range [][]string{
			{"2001:db8:0:1::1", "2001:db8:0:1:ffff::", "2001:DB8:0:1:a:b:c:d"}, {"2001:db8:0:2::1"}, {"2001:db8::1", "2001:db8::1:0:0:1", "2001:db8::", "2001:db8::a:b:c:d"},
			{"2001:0:0:1::1", "2001::1:a:b:c:d"}, {"::1", "::2"}, {"0:0:0:1::1", "::1:a:b:c:d"},
			{"192.0.2.1", "::ffff:192.0.2.1"}, {"::ffff:192.0.2.2", "192.0.2.2"}, {"64:ff9b::c000:203"}, {"64:ff9b::c000:204"},
		} {
			in.Gateway.Expect(from(in.Host("app"), client[0]), http.StatusOK)
			for _, address := range client {
				in.Gateway.Expect(from(in.Host("app"), address), http.StatusTooManyRequests)
			}
		}
	})
}

func TestASpentClientOutlastsFiftyThousandOthers(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"trusted-hops-count": "1", "enable-service-access-logging": "false"}}, func(t *testing.T, in *rig.Installation) {
		// A redirect spares the backend.
		in.Revision("app-1")
		limited := settings{"rate-limit-per-client": "1/h", "redirect-to": "https://elsewhere.test"}
		in.Serve(annotate(in.Route("app", in.To("app-1")), limited), annotate(in.Route("other", in.To("app-1")), limited))
		others := func(first, end int) {
			var clients errgroup.Group
			clients.SetLimit(16)
			for i := first; i < end; i++ {
				clients.Go(func() error {
					return in.Gateway.Try(from(in.Host("other"), fmt.Sprintf("2001:db8:%x::1", i))).Is(http.StatusPermanentRedirect)
				})
			}
			fixture.NoError(t, clients.Wait())
		}
		remembered, forgotten := from(in.Host("app"), "192.0.2.1"), from(in.Host("app"), "192.0.2.2")
		in.Gateway.Expect(remembered, http.StatusPermanentRedirect)
		in.Gateway.Expect(forgotten, http.StatusPermanentRedirect)
		others(0, 50_000)
		in.Gateway.Expect(remembered, http.StatusTooManyRequests)
		// All hosts share one bound.
		others(50_000, 53_000)
		in.Gateway.Expect(forgotten, http.StatusPermanentRedirect)
	})
}

func TestAHostWithoutLimitsAsksNoCounter(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		in.Serve(annotate(in.Route("brief", in.To("hello-1")), settings{"rate-limit": "1000/s"}), annotate(in.Route("lasting", in.To("hello-1")), settings{"rate-limit": "1000/m"}))
		for _, name := range []string{"hello", "brief", "lasting"} {
			in.Gateway.Expect(request{Host: in.Host(name)}, http.StatusOK)
			in.Gateway.Expect(request{Host: strings.ToUpper(in.Host(name))}, http.StatusOK)
		}
		fixture.Equal(t, "checks", in.Gateway.Stat(`^http\.counter\.downstream_rq_total$`), 2)
	})
}
