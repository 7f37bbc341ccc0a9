package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// nobodyHere is a range that the tests' clients are outside of.
const nobodyHere = "192.0.2.0/24"

// replicas is an installation with a second replica, which can be cut off. The gateway is connected to the good one.
type replicas struct {
	*rig.Installation
	t           *testing.T
	good, stale *rig.Controller
	api         *rig.APIProxy
}

func withSecondReplica(t *testing.T, in *rig.Installation) replicas {
	fixture.Becomes(t, "the first replica leads", in.Controller.Leads, true)
	api := in.NewAPIProxy()
	return replicas{in, t, in.Controller, in.StartControllerBehind(api), api}
}

// makeNews changes something of each kind, and returns a check that the gateway has all of it.
func (r replicas) makeNews(cut func()) (check func() error) {
	in, g := r.Installation, r.Gateway
	serveOverTLS(r.t, in, "app")
	in.Revision("other")
	in.Serve(in.Route("guarded", in.To("other")), in.Route("defaulted", in.To("other")))
	// One waits for its Service, and one for its Secret.
	unissued := in.Route("unissued", in.To("other"))
	unissued.Spec.TLS = in.TLS("unissued")
	in.Apply(in.Route("late", in.To("late")), unissued)
	fixture.Becomes(r.t, "the Ingresses that the second replica has seen", func() int { return r.stale.Status().Ingresses }, 5)
	cut()

	pod, renewed, issued := in.NewPod(r.t, nil), fixture.NewCertificate(in.Host("app")), fixture.NewCertificate(in.Host("unissued"))
	in.Revision("late")
	in.Configure(settings{"policy-defaults": "- {selector: serving.knative.dev/service=defaulted, set: {allow-source-ranges: " + nobodyHere + "}}"})
	in.Apply(annotate(in.Route("guarded", in.To("other")), settings{"allow-source-ranges": nobodyHere}), in.Route("new", in.To("other")),
		in.Slice("app", pod.IP), in.Secret("app", renewed), in.Secret("unissued", issued))
	check = func() error {
		return errors.Join(
			g.Try(request{Host: in.Host("guarded")}).Is(http.StatusForbidden), g.Try(request{Host: in.Host("defaulted")}).Is(http.StatusForbidden),
			g.Try(request{Host: in.Host("new")}).Is(http.StatusOK), g.Try(request{Host: in.Host("late")}).Is(http.StatusOK),
			fixture.Differs("the pod", g.Try(request{Host: in.Host("app")}).Echo().Pod, pod.IP), presents(g, rig.PublicTLS, in.Host("app"), renewed),
			presents(g, rig.PublicTLS, in.Host("unissued"), issued),
		)
	}
	fixture.Eventually(r.t, check)
	return check
}

// streams counts the xDS streams that a gateway has opened.
func streams(g *rig.Gateway) int { return g.Stat(`^cluster\.xds_cluster\.upstream_rq_total$`) }

// awaitArrival waits until a gateway is connected to a replica.
func awaitArrival(t *testing.T, c *rig.Controller) (keepsRoutes bool) {
	t.Helper()
	fixture.Becomes(t, "a gateway is connected", func() bool {
		gateways := c.Status().Gateways
		keepsRoutes = len(gateways) > 0 && gateways[0].KeepsRoutes
		return len(gateways) > 0
	}, true)
	return keepsRoutes
}

func TestAGatewayNeverGoesBackInTime(t *testing.T) {
	t.Parallel()
	cuts := map[string]func(replicas){
		"connections are refused": func(r replicas) { r.api.Close() },
		"packets vanish":          func(r replicas) { r.api.Silence(r.t) },
		"a Secret cannot be read": func(r replicas) { r.api.Break("secrets/app") },
	}
	for _, watch := range []string{"ingresses", "services", "endpointslices", "secrets", "config-kourier"} {
		cuts[watch] = func(r replicas) { r.api.Break(watch); r.stale.AwaitBrokenWatches(watch) }
	}
	for _, watch := range []string{"ingresses", "config-kourier"} {
		cuts[watch+" stalls"] = func(r replicas) { r.api.Stall(r.t, watch) }
	}
	for name, cut := range cuts {
		t.Run(name, func(t *testing.T) {
			onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
				r := withSecondReplica(t, in)
				load := rig.StartLoad(t, 1, 20*time.Millisecond, r.makeNews(func() { cut(r) }))

				r.good.End(syscall.SIGTERM)
				keepsRoutes := awaitArrival(t, r.stale)
				load.AwaitMore(25)
				// With Secrets alone in trouble, the replica can read them itself, or leave the gateway its own.
				if keepsRoutes {
					r.good.Restart()
					in.RouteXDS(r.good.At(18000)) // So that it takes one try.
					rig.AwaitSync(1, r.good)
				}
				load.Stop()
			})
		})
	}
}

// In these no watch is broken. The replica has, or is about to have, the guard, but has not published it.
func TestAGatewayWaitsForAReplicaThatIsCatchingUp(t *testing.T) {
	t.Parallel()
	for name, fallBehind := range map[string]func(r replicas, guarded *v1alpha1.Ingress) (mend func()){
		"a backlog": func(r replicas, _ *v1alpha1.Ingress) func() {
			resume := r.api.Silence(r.t)
			for i := range 60 {
				r.Apply(r.Route(fmt.Sprint("other", i), r.To("hello-1")))
			}
			return resume
		},
		"a delayed edit": func(r replicas, guarded *v1alpha1.Ingress) func() {
			r.api.Break("secrets/tls")
			r.Apply(r.Secret("tls", fixture.NewCertificate(r.Host("hello"))))
			guarded.Spec.TLS = r.TLS("tls")
			return func() {}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
				ing, _ := hello(in)
				r, g := withSecondReplica(t, in), in.Gateway
				mend := fallBehind(r, annotate(ing, settings{"allow-source-ranges": nobodyHere}))
				in.Apply(ing)
				load := holdTo(t, g, func(g *rig.Gateway) error { return g.Try(request{Host: in.Host("hello")}).Is(http.StatusForbidden) })

				in.RouteXDS(r.stale.At(18000))
				r.good.End(syscall.SIGKILL)
				fixture.Becomes(t, "the gateway has asked again", func() bool { return streams(g) > 1 }, true)
				mend()
				rig.AwaitSync(1, r.stale)
				load.Stop()
			})
		})
	}
}

// Among so many objects, a replica compares no list with its own.
func TestAReplicaWithALongListKnowsWhetherItIsBehind(t *testing.T) {
	in := cluster.Install(t, rig.Options{})
	for i := range 501 {
		in.Apply(in.ExternalName(fmt.Sprint("unused", i), "example.test"))
	}
	t.Cleanup(func() {
		fixture.NoError(t, in.Kube.CoreV1().RESTClient().Delete().Namespace(string(in.Namespace)).Resource("services").Do(context.Background()).Error())
	})
	r := withSecondReplica(t, in)
	resume := r.api.Stall(t, "services")
	hello(in)
	r.good.End(syscall.SIGTERM)
	fixture.Equal(t, "the gateway keeps its routes", awaitArrival(t, r.stale), true)
	resume()
	rig.AwaitSync(1, r.stale)
	in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusOK)
}

func TestAReplicaWithOldRoutesSendsTheEndpointsOfNewOnes(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		r := withSecondReplica(t, in)
		r.api.Break("ingresses")
		hello(in)
		r.good.End(syscall.SIGTERM)
		fixture.Equal(t, "the gateway keeps its routes", awaitArrival(t, r.stale), true)
		moveTo(t, in, "hello", "hello-1")
	})
}

func TestAPausedReplicaLeavesAGatewayItsRoots(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		newPod := func() netip.Addr {
			pod, certificate := in.NewPod(t, nil), fixture.NewCertificate("routing CA").Issue("kn-routing")
			pod.ServeTLS(t, certificate)
			in.Apply(in.System.Secret("routing-serving-certs", certificate))
			return pod.IP
		}
		in.Expose("app-1", newPod())
		in.Apply(in.System.ConfigMap("config-network", settings{"system-internal-tls": "Enabled"}))
		in.Serve(in.Route("app", in.Path("", "app-1", 443)))
		r, app := withSecondReplica(t, in), request{Host: in.Host("app"), Close: true}
		r.api.Break("ingresses")
		r.stale.AwaitBrokenWatches("ingresses")

		rig.AwaitSync(1, r.good)
		roots := func() string { return in.Gateway.Fetch(rig.Admin, "/config_dump?resource=dynamic_active_secrets") }
		before := roots()
		rotated := newPod()
		fixture.Becomes(t, "the gateway has the new root", func() bool { return roots() != before }, true)
		r.good.End(syscall.SIGTERM)
		awaitArrival(t, r.stale)
		in.Expose("app-1", rotated)
		fixture.Becomes(t, "the pod with the new root", func() netip.Addr { return in.Gateway.Try(app).Echo().Pod }, rotated)
	})
}

func TestARestartDeliversARenewalWithoutTheWatchOfSecrets(t *testing.T) {
	t.Parallel()
	in, api := installBehindProxy(t)
	serveOverTLS(t, in, "app")
	api.Break("secrets")
	renewed := fixture.NewCertificate(in.Host("app"))
	in.Apply(in.Secret("app", renewed))
	in.Controller.Restart()
	awaitCertificate(t, in.Gateway, rig.PublicTLS, in.Host("app"), renewed)
}

func TestGatewaysLeaveAReplicaThatIsCutOff(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		r := withSecondReplica(t, in)
		r.good.End(syscall.SIGTERM)
		rig.AwaitSync(1, r.stale)
		r.good.Restart()
		check := r.makeNews(func() { r.api.Silence(t) })

		// A gateway that restarts has nothing to keep, and must not take what the stale replica has either.
		for range 2 { // The Service takes the replicas in turn.
			in.Gateway.Relaunch()
			in.Gateway.AwaitHealthy()
			in.Gateway.Reconnect()
			fixture.NoError(t, check())
		}
		// The stale replica has never heard of this one.
		in.StartGateway()
		in.StartGateway()
		rig.AwaitSync(3, r.good)
	})
}

func TestAGatewayThatRestartsInAnOutageIsServed(t *testing.T) {
	onBothLayouts(t, rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		api := in.NewAPIProxy()
		first, second := in.StartControllerBehind(api), in.StartControllerBehind(api)
		in.Gateway = in.StartGateway()
		g, certificate := in.Gateway, serveOverTLS(t, in, "app")
		api.Close()
		for _, c := range []*rig.Controller{first, second} {
			fixture.Becomes(t, "paused", func() bool { return c.Status().Paused }, true)
			fixture.NoError(t, c.Healthy())
		}

		g.Relaunch()
		g.AwaitHealthy()
		fixture.NoError(t, presents(g, rig.PublicTLS, in.Host("app"), certificate))
		// It goes on looking for a better replica, at no cost to its requests.
		load, before := loadOn(t, in.Host("app"), g), streams(g)
		fixture.Becomes(t, "it has asked twice more", func() bool { return streams(g) >= before+2 }, true)

		api.Open()
		in.Serve(in.Route("new", in.To("app")))
		load.Stop()
	})
}
