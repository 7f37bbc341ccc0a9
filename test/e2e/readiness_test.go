package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestRollouts(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		lagging, host := in.StartGateway(), in.Host("app")
		podOf := func(g *rig.Gateway) netip.Addr { return g.Expect(request{Host: host}, http.StatusOK).Echo().Pod }
		in.Revision("app-0")
		in.Serve(in.Route("app", in.To("app-0")))
		load := loadOn(t, host, in.Gateway, lagging)

		for i := 1; i <= 40; i++ {
			old, next := fmt.Sprint("app-", i-1), fmt.Sprint("app-", i)
			pod, ing := in.Revision(next), in.Route("app", in.To(next))
			if i%2 == 0 {
				catchUp := in.XDS.Stall(lagging.IP)
				probed := lagging.Stat(`8090\.http\.ingress_http\.downstream_rq_completed`)
				in.Apply(ing)
				fixture.Becomes(t, "the prompt gateway's pod", func() netip.Addr { return podOf(in.Gateway) }, pod.IP)
				fixture.Becomes(t, "the lagging gateway has answered probes", func() bool {
					return lagging.Stat(`8090\.http\.ingress_http\.downstream_rq_completed`) >= probed+2
				}, true)
				fixture.Equal(t, "Ready while a gateway lags", in.Stored(ing).IsReady(), false)
				catchUp()
			}
			in.Serve(ing)
			in.Delete(in.Slice(old), in.Service(old))
			fixture.Equal(t, "the pods at Ready", [2]netip.Addr{podOf(in.Gateway), podOf(lagging)}, [2]netip.Addr{pod.IP, pod.IP})
		}
		load.Stop()
	})
}

// versions changes with any write to one of the installation's Ingresses.
func versions(t *testing.T, in *rig.Installation, except string) string {
	list, err := in.Networking.NetworkingV1alpha1().Ingresses(string(in.Namespace)).List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name!=" + except})
	fixture.NoError(t, err)
	var all []string
	for _, ing := range list.Items {
		all = append(all, ing.ResourceVersion)
	}
	return strings.Join(all, " ")
}

func TestRestartIsSilent(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		pod := in.NewPod(t, nil)
		in.Apply(in.Secret("shared", fixture.NewCertificate(in.Host("*"))))
		var all []*v1alpha1.Ingress
		for i := range 200 {
			name := fmt.Sprint("app", i)
			in.Expose(name, pod.IP)
			all = append(all, in.Route(name, in.To(name)))
		}
		all[0].Spec.TLS = in.TLS("shared", in.Host("*"))
		in.Serve(all...)
		awaitDrained(t, in)

		const reloads = `config_reload$|cluster_(added|modified|removed)|listener_(added|modified|removed|in_place_updated)|membership_change|update_by_sds`
		reloaded, written, probes := in.Gateway.Stat(reloads), versions(t, in, "new"), pod.Probes.Load()
		load := loadOn(t, in.Host("app7"), in.Gateway)
		in.Controller.Restart()
		rig.AwaitSync(1, in.Controller)
		fixture.Equal(t, "reloads", in.Gateway.Stat(reloads), reloaded)

		// The leader judges all that it found before it comes to a new Ingress.
		in.Revision("new")
		in.Serve(in.Route("new", in.To("new")))
		load.Stop()
		fixture.Equal(t, "probes", pod.Probes.Load(), probes)
		fixture.Equal(t, "resource versions", versions(t, in, "new"), written)
	})
}

func TestProbesShareConnectionsAndWarmTheBackend(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		for i := range 40 {
			name := fmt.Sprint("app", i)
			pod := in.Revision(name)
			in.Serve(in.Route(name, in.To(name)))
			dials := pod.Dials.Load()
			in.Gateway.Expect(request{Host: in.Host(name)}, http.StatusOK)
			fixture.Equal(t, "connections after the first request", pod.Dials.Load(), dials)
		}
		if opened := in.Gateway.Stat(`_8090\.downstream_cx_total`); opened < 1 || opened > 8 {
			t.Errorf("the probes opened %d connections", opened)
		}
	})
}

func TestStatusSaysWhatIsAwaited(t *testing.T) {
	onBothLayouts(t, rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		in.Controller = in.StartController()
		var draining atomic.Bool
		draining.Store(true)
		pod := in.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("K-Network-Hash", r.Header.Get("K-Network-Hash")); draining.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		ing := in.Route("app", in.To("app-1"))
		awaits := func(reason, named string) {
			t.Helper()
			contains(t, in.AwaitStatus(ing, "Unknown", reason), named)
		}

		in.Apply(ing)
		awaits("ServiceMissing", "/app-1")
		in.Apply(in.H2CService("app-1"))
		awaits("PortMissing", `"80"`)
		in.Apply(in.Service("app-1"))
		awaits("NoReadyEndpoints", "/app-1")
		in.Apply(in.Slice("app-1", pod.IP))
		awaits("NoGateway", "kourier-internal")
		absent := in.NewAddress()
		in.Apply(in.GatewayNamespace.Slice("kourier-internal", absent))
		awaits("GatewayUnreachable", absent.String())
		g := in.StartGateway()
		awaits("ProbeFailed", "503")
		contains(t, fixture.Must(in.Controller.Kourier("status")), "in sync", "/app", "ProbeFailed")
		draining.Store(false)
		in.AwaitReady(ing)

		// Empty endpoints cost requests, but not Ready.
		written := versions(t, in, "hello")
		in.Apply(in.Slice("app-1"))
		g.Await(request{Host: in.Host("app")}, http.StatusServiceUnavailable)
		hello(in)
		fixture.Equal(t, "resource versions", versions(t, in, "hello"), written)
	})
}

func TestClassAndFinalizer(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		ing, _ := hello(in)
		ing.Annotations[networking.IngressClassAnnotationKey] = "another"
		in.Apply(ing)
		in.Gateway.Await(request{Host: in.Host("hello")}, http.StatusNotFound)

		old := in.Route("old", in.To("hello-1"))
		old.Finalizers = []string{"example.com/theirs", "ingresses.networking.internal.knative.dev"}
		in.Serve(old)
		in.Delete(old)
		fixture.Becomes(t, "the finalizers", func() string { return fmt.Sprint(in.Stored(old).Finalizers) }, "[example.com/theirs]")
		in.Gateway.Await(request{Host: in.Host("old")}, http.StatusNotFound)
	})
}
