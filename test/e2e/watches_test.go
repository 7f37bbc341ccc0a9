package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// installBehindProxy starts one controller, whose reads the proxy can fail, and one gateway.
func installBehindProxy(t *testing.T) (*rig.Installation, *rig.APIProxy) {
	in := cluster.Install(t, rig.Options{Empty: true})
	api := in.NewAPIProxy()
	in.Controller = in.StartControllerBehind(api)
	in.Gateway = in.StartGateway()
	return in, api
}

// moveTo gives a revision a new pod, and waits until the gateway sends its Route's requests there.
func moveTo(t *testing.T, in *rig.Installation, route, revision string) {
	t.Helper()
	pod := in.NewPod(t, nil)
	in.Apply(in.Slice(revision, pod.IP))
	fixture.Becomes(t, "the pod that answers", func() netip.Addr { return in.Gateway.Try(request{Host: in.Host(route)}).Echo().Pod }, pod.IP)
}

func TestABrokenWatchPausesOnlyWhatDependsOnIt(t *testing.T) {
	t.Parallel()
	in, api := installBehindProxy(t)
	serveOverTLS(t, in, "app")
	c, load := in.Controller, loadOn(t, in.Host("app"), in.Gateway)
	for _, watch := range rig.Watches {
		label, pauses := fmt.Sprintf("watch=%q", watch), slices.Contains([]string{"ingresses", "services", "endpointslices"}, watch)
		mend := api.Break(watch)
		c.AwaitLog(t, fmt.Sprintf(`"watch":%q`, watch))
		status := c.AwaitBrokenWatches(watch)
		contains(t, status.BrokenWatches[0].Cause, "broken by the test")
		fixture.Equal(t, "paused without "+watch, status.Paused, pauses)
		fixture.Equal(t, "the metric of "+watch, c.Metric("kourier_watch_broken", label), 1)

		in.Revision(watch)
		added := in.Route("new-"+watch, in.To(watch))
		in.Apply(added)
		if watch != "endpointslices" {
			moveTo(t, in, "app", "app")
		}
		if watch != "secrets" {
			renewed := fixture.NewCertificate(in.Host("app"))
			in.Apply(in.Secret("app", renewed))
			awaitCertificate(t, in.Gateway, rig.PublicTLS, in.Host("app"), renewed)
		}
		if pauses {
			in.Gateway.Expect(request{Host: in.Host(added.Name)}, http.StatusNotFound)
		} else {
			in.AwaitReady(added)
		}

		mend()
		c.AwaitBrokenWatches()
		in.AwaitReady(added)
		fixture.Equal(t, "the metric when all is mended", c.Metric("kourier_watch_broken", ""), 0)
	}
	load.Stop()
	fixture.Equal(t, "lines in the log", strings.Count(c.Log(), "A watch is broken"), len(rig.Watches))
}

// Up to Knative 1.20, upstream's role has no EndpointSlices. That health goes on failing is tested in internal/xds.
func TestAControllerWithoutTheRightToEndpointSlicesSaysSo(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Empty: true})
	c := in.StartController()
	all := in.Rights("endpointslices")
	for verb, revoked := range map[string][]rig.Right{"list": all, "watch": {{Group: all[0].Group, Resource: all[0].Resource, Verb: "watch"}}} {
		restore := in.Revoke(revoked...)
		c.Relaunch()
		c.AwaitLog(t, "A watch is broken")
		c.AwaitBrokenWatches("endpointslices")
		missing := fmt.Sprintf(`cannot %s resource "endpointslices" in API group "discovery.k8s.io"`, verb)
		contains(t, fixture.Must(c.Kourier("status")), "serves nothing", missing)
		contains(t, c.Log(), strings.ReplaceAll(missing, `"`, `\"`))
		fixture.Equal(t, "healthy without "+verb, c.Healthy() == nil, false)

		restore()
		fixture.Eventually(t, c.Healthy)
	}
}

func TestAnUnreadableSecretCostsOnlyItsCertificate(t *testing.T) {
	t.Parallel()
	in, api := installBehindProxy(t)
	certificates := map[string]*fixture.Certificate{}
	for _, name := range []string{"readable", "forbidden", "failing"} {
		certificates[name] = serveOverTLS(t, in, name)
	}
	in.GrantSecrets(in.Namespace, "readable", "failing")
	restore, mend := in.Revoke(rig.Right{Resource: "secrets", Verb: "get"}), api.Break("secrets/failing")

	_, chosen := countingAuthorizer(t)
	chosen["certs-secret-name"], certificates["default"] = "default", fixture.NewCertificate("default")
	in.Apply(in.System.Secret("default", certificates["default"]))
	in.Configure(chosen)
	fixture.Becomes(t, "the authorizer's header", func() string {
		in.Gateway.Reconnect()
		return in.Gateway.Try(request{Host: in.Host("readable")}).Echo().Header.Get("X-User")
	}, "of "+in.Host("readable"))
	contains(t, strings.Join(in.Controller.Status().InvalidSettings, "\n"), "certs-secret-name", "cannot be read", "forbidden")
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host("forbidden"), certificates["forbidden"]))

	in.Controller.Restart()
	moveTo(t, in, "forbidden", "forbidden")
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host("readable"), certificates["readable"]))
	contains(t, in.AwaitStatus(in.Route("forbidden"), "Unknown", "SecretMissing"), "/forbidden", `cannot get resource "secrets"`)
	contains(t, in.AwaitStatus(in.Route("failing"), "Unknown", "SecretMissing"), "/failing", "broken by the test")

	restore()
	mend()
	fixture.Eventually(t, func() error {
		return errors.Join(
			presents(in.Gateway, rig.PublicTLS, in.Host("forbidden"), certificates["forbidden"]),
			presents(in.Gateway, rig.PublicTLS, in.Host("failing"), certificates["failing"]),
			presents(in.Gateway, rig.PublicTLS, "other.test", certificates["default"]),
		)
	})
	in.AwaitReady(in.Route("forbidden"))
}

func TestAStartWithoutItsOnlyRootSaysSo(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Empty: true})
	c := in.StartController()
	in.Apply(in.System.Secret("routing-serving-certs", fixture.NewCertificate("routing CA").Issue("kn-routing")))
	in.Apply(in.System.ConfigMap("config-network", map[string]string{"system-internal-tls": "Enabled"}))
	restore := in.Revoke(rig.Right{Resource: "secrets", Verb: "get"})
	c.Relaunch()
	fixture.Becomes(t, "the Secret is given up on", func() bool {
		text, _ := c.Kourier("status") // It fails until the controller listens.
		return strings.Contains(text, "system-internal-tls has no other root")
	}, true)
	contains(t, fixture.Must(c.Kourier("status")), "serves nothing", "routing-serving-certs", `cannot get resource "secrets"`)
	fixture.Equal(t, "healthy", c.Healthy() == nil, false)

	restore()
	fixture.Eventually(t, c.Healthy)
}

func TestASecretThatIsReplacedUnseenKeepsNoLastGoodCertificate(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Empty: true})
	api := in.NewAPIProxy()
	controller := in.StartControllerBehind(api)
	in.Gateway = in.StartGateway()
	in.Revision("app-1")
	ing, secret := in.Route("app", in.To("app-1")), in.Secret("tls", fixture.NewCertificate(in.Host("app")))
	ing.Spec.TLS = in.TLS("tls")
	in.Apply(secret)
	in.Serve(ing)

	restore := in.Revoke(rig.Right{Resource: "secrets", Verb: "get"})
	in.Apply(in.Secret("tls", fixture.NewCertificate(in.Host("app"))))
	controller.AwaitLog(t, "Cannot read a Secret")
	in.Delete(secret)
	secret.Data["tls.key"] = []byte("no key")
	in.Apply(secret)
	restore()
	in.AwaitStatus(ing, "False", "InvalidSecret")
}
