package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// guardedByDefault serves the Routes open and guarded. It returns the entry of policy-defaults that guards the second, and a check of both.
func guardedByDefault(in *rig.Installation) (entry string, check func(*rig.Gateway) error) {
	entry = "- selector: serving.knative.dev/service=guarded\n  enforced: true\n  set:\n    allow-source-ranges: " + nobodyHere + "\n"
	in.Revision("app-1")
	in.Serve(in.Route("open", in.To("app-1")), in.Route("guarded", in.To("app-1")))
	return entry, func(g *rig.Gateway) error {
		return errors.Join(g.Try(request{Host: in.Host("open")}).Is(http.StatusOK), g.Try(request{Host: in.Host("guarded")}).Is(http.StatusForbidden))
	}
}

// holdTo waits until a gateway passes a check, and then keeps checking it.
func holdTo(t *testing.T, g *rig.Gateway, check func(*rig.Gateway) error) *rig.Load {
	t.Helper()
	fixture.Eventually(t, func() error { g.Reconnect(); return check(g) })
	return rig.StartLoad(t, 2, 5*time.Millisecond, func() error { return check(g) })
}

func awaitSettingsProblem(t *testing.T, c *rig.Controller, text string) {
	t.Helper()
	fixture.Becomes(t, "a problem with "+text, func() bool { return strings.Contains(fmt.Sprint(c.Status().InvalidSettings), text) }, true)
}

func TestSettingsOutliveTheirConfigMapAndTheirKeys(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		entry, guards := guardedByDefault(in)
		_, good := countingAuthorizer(t)
		good["policy-defaults"] = entry
		in.Configure(good)
		c := in.Controller
		load := holdTo(t, in.Gateway, func(g *rig.Gateway) error {
			user := g.Try(request{Host: in.Host("open"), Close: true}).Echo().Header.Get("X-User")
			return errors.Join(guards(g), fixture.Differs("the authorizer's header", user, "of "+in.Host("open")))
		})
		settle := func(problem string) {
			t.Helper()
			awaitSettingsProblem(t, c, problem)
			contains(t, c.Log(), strings.ReplaceAll(problem, `"`, `\"`))
			rig.AwaitSync(1, c)
			load.AwaitMore(20)
		}

		in.Delete(in.System.ConfigMap(config.Name, nil))
		settle("config-kourier has been deleted; keeping its last settings")
		fixture.Equal(t, "the metric", c.Metric("kourier_invalid_settings", ""), 1)
		for key, slip := range map[string]string{"policy-defaults": "policy-default", "extauthz-host": "ext_authz_hots"} {
			renamed := settings{}
			for name, value := range good {
				renamed[strings.Replace(name, key, slip, 1)] = value
			}
			in.Configure(renamed)
			settle(fmt.Sprintf("the key %q is unknown, and looks like %s", slip, key))
		}
		in.Configure(good)
		awaitInvalidSettings(t, in, "")
		load.Stop()
	})
}

func TestAStartWaitsForItsSettings(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		entry, check := guardedByDefault(in)
		in.Configure(settings{"policy-defaults": entry})
		c, load := in.Controller, holdTo(t, in.Gateway, check)
		in.Delete(in.System.ConfigMap(config.Name, nil))
		c.Relaunch()
		c.AwaitLog(t, "config-kourier does not exist")
		contains(t, fixture.Must(c.Kourier("status")), "config-kourier does not exist", "serves nothing")
		fixture.Equal(t, "healthy", c.Healthy() == nil, false)
		load.AwaitMore(200)

		in.Configure(settings{"policy-defaults": entry})
		fixture.Eventually(t, c.Healthy)
		rig.AwaitSync(1, c)
		load.Stop()
	})
}

// restartHolding restarts the controller, and waits until the gateway is back, and keeps its routes for want of one key.
func restartHolding(t *testing.T, in *rig.Installation, key string) {
	t.Helper()
	c := in.Controller
	c.Restart()
	fixture.Becomes(t, "the gateway keeps its routes", func() bool {
		gateways := c.Status().Gateways
		return len(gateways) == 1 && gateways[0].KeepsRoutes
	}, true)
	contains(t, fixture.Must(c.Kourier("status")), "no good value for "+key)
	fixture.Equal(t, "the metric of KourierRoutesHeld", c.Metric("kourier_routes_held", ""), 1)
}

func TestAStartWithNoGoodValueForAnyHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key   string
		spoil func(entry string) settings
	}{
		"a list that is not YAML": {"policy-defaults", func(entry string) settings {
			return settings{"policy-defaults": entry + "    response-headers: X-Frame-Options: DENY\n"}
		}},
		"a renamed key": {"policy-defaults", func(entry string) settings { return settings{"policy-default": entry} }},
		"the PROXY protocol": {"enable-proxy-protocol", func(entry string) settings {
			return settings{"policy-defaults": entry, "enable-proxy-protocol": "flase"}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
				entry, check := guardedByDefault(in)
				in.Configure(settings{"policy-defaults": entry})
				load := holdTo(t, in.Gateway, check)
				written := versions(t, in, "none")
				in.Configure(c.spoil(entry))
				restartHolding(t, in, c.key)
				fixture.Becomes(t, "it leads", in.Controller.Leads, true)
				moveTo(t, in, "open", "app-1")

				added := in.LaunchGateway(rig.GatewayOptions{})
				// By its third stream it has been trying for longer than a search for a better replica takes.
				fixture.Becomes(t, "the new gateway keeps asking", func() bool { return streams(added) > 3 }, true)
				fixture.Equal(t, "the new gateway is healthy", added.Healthy() == nil, false)
				fixture.Equal(t, "status says that it waits", in.Controller.Status().NewGatewaysWait, true)
				fixture.Equal(t, "resource versions", versions(t, in, "none"), written)

				in.Configure(settings{"policy-defaults": entry})
				added.AwaitHealthy()
				fixture.NoError(t, check(added))
				in.Serve(in.Route("new", in.To("app-1")))
				fixture.Equal(t, "the metric of KourierRoutesHeld", in.Controller.Metric("kourier_routes_held", ""), 0)
				load.Stop()
			})
		})
	}
}

func TestAStartWithNoGoodValueForSomeHosts(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		entry, guards := guardedByDefault(in)
		team := in.Namespace + "-team"
		in.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(team)}}, team.Service("app-1"), team.Slice("app-1", in.NewPod(t, nil).IP))
		in.Serve(team.Route("shop", team.To("app-1")))
		withRanges := func(ranges string) settings {
			return settings{"policy-defaults": fmt.Sprintf("%s- {namespaces: [%s], set: {allow-source-ranges: %s}}", entry, team, ranges)}
		}
		in.Configure(withRanges("10.0.0.0/8"))
		shop := request{Host: team.Host("shop")}
		load := holdTo(t, in.Gateway, func(g *rig.Gateway) error { return errors.Join(guards(g), g.Try(shop).Is(http.StatusOK)) })
		in.Configure(withRanges("10/8"))
		restartHolding(t, in, "policy-defaults")

		pod := in.NewPod(t, nil)
		in.Apply(team.Slice("app-1", pod.IP))
		fixture.Becomes(t, "the pod of a host that a new gateway would close", func() netip.Addr { return in.Gateway.Try(shop).Echo().Pod }, pod.IP)

		added := in.LaunchGateway(rig.GatewayOptions{})
		added.AwaitHealthy()
		fixture.NoError(t, guards(added))
		added.Expect(shop, http.StatusForbidden)
		added.Stop()

		// After a rollout the gateway's routes name a revision that no Ingress does. A further restart has never seen it in one.
		in.Revision("app-2")
		in.Apply(in.Route("open", in.To("app-2")), in.Route("guarded", in.To("app-2")))
		in.AwaitStatus(in.Route("open"), "Unknown", "ProbeFailed")
		moveTo(t, in, "open", "app-1")
		restartHolding(t, in, "policy-defaults")
		moveTo(t, in, "open", "app-1")

		in.Configure(withRanges("10.0.0.0/8"))
		in.AwaitReady(in.Route("open"))
		in.AwaitReady(team.Route("shop"))
		load.Stop()
	})
}

// Under the guess that internal TLS is off, a cluster of the same name has endpoints of another name.
func TestEndpointsFlowWithNoGoodValueForInternalTLS(t *testing.T) {
	onBothLayouts(t, rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		first, second, certificate := in.Revision("app-1"), in.NewPod(t, nil), fixture.NewCertificate("routing CA").Issue("kn-routing")
		first.ServeTLS(t, certificate)
		second.ServeTLS(t, certificate)
		setTLS := func(value string) {
			in.Apply(in.System.ConfigMap("config-network", settings{"system-internal-tls": value}))
		}
		in.Apply(in.System.Secret("routing-serving-certs", certificate))
		setTLS("Enabled")
		in.Controller, in.Gateway = in.StartController(), in.StartGateway()
		in.Serve(in.Route("app", in.Path("", "app-1", 443)))
		load := loadOn(t, in.Host("app"), in.Gateway)

		setTLS("Enabeld")
		restartHolding(t, in, "system-internal-tls")
		in.Apply(in.Slice("app-1", second.IP))
		fixture.Becomes(t, "the pod", func() netip.Addr { return in.Gateway.Try(request{Host: in.Host("app")}).Echo().Pod }, second.IP)
		setTLS("Enabled")
		rig.AwaitSync(1, in.Controller)
		load.Stop()
	})
}
