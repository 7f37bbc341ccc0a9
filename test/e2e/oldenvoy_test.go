package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestEnvoy136IsNotSentWhatCrashesIt(t *testing.T) {
	// On our bootstrap too, as under the Knative Operator.
	layouts := map[string]rig.Layout{"swapped": rig.Layouts()["swapped"], "delta": {Envoy: rig.Envoy136}}
	onLayouts(t, layouts, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		old, proxy, app := in.Gateway, newFakeProxy(t, in), faultyRoute(t, in)
		both := settings{retrySwitch: "true", proxyErrorsSwitch: "true"}
		proxy.serve(in, "on", both)
		proxy.serve(in, "careful", settings{retrySwitch: "true", proxyErrorsSwitch: "true", "retry-non-idempotent-requests": "false"})
		proxy.serve(in, "resets-only", settings{retrySwitch: "true"})
		// The paths of this host differ in their policies, so each route has its own.
		proxy.serve(in, "site", settings{"paths": "/api=on"})
		in.Serve(mappingTo(in, "mapped.test", "on"), annotate(in.Stored(in.Route("app")), both))
		notices := func() (noticed []string) {
			for _, name := range []string{"on", "careful", "resets-only", "site", "mapped.test", "app"} {
				stored := in.Stored(in.Route(name))
				notice := stored.Status.GetCondition(v1alpha1.IngressConditionNetworkConfigured).Message
				if stored.IsReady() && strings.Contains(notice, proxyErrorsSwitch+" is left out on some gateways") {
					noticed = append(noticed, name)
				}
			}
			return noticed
		}
		fixture.Becomes(t, "the notices", func() string { return fmt.Sprint(notices()) }, "[on careful site mapped.test app]")

		current := in.LaunchGateway(rig.GatewayOptions{Layout: new(rig.LayoutsWith(rig.Envoy137)["swapped"])})
		current.AwaitHealthy()
		current.SetReady(true)
		forged := reply{Text: "forged", Header: headers{"X-Kourier-Proxy-Error": "failed-dial"}}
		for _, r := range []request{{Host: in.Host("on")}, {Host: in.Host("careful")}, {Host: in.Host("site"), Path: "/api"}, {Host: "mapped.test"}} {
			proxy.expect(t, old, r, reply{Text: refusedByPod}, "502 (1)")
			_, tries := proxy.send(old, r, forged)
			fixture.Equal(t, "tries after a forged mark", len(tries), 1)
			proxy.expect(t, current, r, reply{Text: refusedByPod}, "200 (2)")
		}
		fixture.Equal(t, "the main switch", app.outcome(old, request{Host: in.Host("app")}, "RST"), "200 (2)")

		old.SetReady(false)
		fixture.Becomes(t, "the notices once that gateway has gone", func() int { return len(notices()) }, 0)
	})
}

func TestAnUnsupportedEnvoyIsNamed(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		c := in.Controller
		fixture.Equal(t, "a supported one is named", c.Status().Gateways[0].Unsupported || strings.Contains(c.Log(), "older than"), false)
		const version = "user_agent_build_version: {version: {major_number: 1, minor_number: 34, patch: 2}}"
		claim := strings.NewReplacer("node: {", "node: {"+version+", ", "node:\n", "node:\n  "+version+"\n")
		older := in.LaunchGateway(rig.GatewayOptions{Edit: claim.Replace})
		older.AwaitHealthy()
		contains(t, fixture.Must(c.Kourier("status")), "The gateway "+older.IP.String()+":", "runs Envoy 1.34.2, and the oldest that is supported is 1.36")
		contains(t, c.Log(), `older than the oldest that is supported","gateway":"`+older.IP.String())
	})
}

// docs/upstream.md lists this among what Envoy 1.36 does otherwise.
func TestOnlyEnvoy136AsksAnHTTPAuthorizerAgainAfterItsOwn503(t *testing.T) {
	onLayouts(t, everyLayout(), rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		var asked atomic.Int64
		authorizer := in.NewPlainPod(t, func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		in.Configure(settings{"extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http"})
		in.Controller, in.Gateway = in.StartController(), in.StartGateway()
		hello(in)
		in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusServiceUnavailable)
		fixture.Equal(t, "checks", asked.Load(), map[bool]int64{false: 1, true: 3}[in.Gateway.Envoy == rig.Envoy136])
	})
}
