package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestSwitchingInternalTLSLosesNoRequest(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, host, pod := in.Gateway, in.Host("app"), in.Revision("app-1")
		certificate := fixture.NewCertificate("routing CA").Issue("kn-routing")
		pod.ServeTLS(t, certificate)
		in.Apply(in.System.Secret("routing-serving-certs", certificate))
		in.Serve(in.Route("app", in.To("app-1")))
		load := rig.StartLoad(t, 4, time.Millisecond, func() error { return g.Try(request{Host: host, Method: http.MethodPost}).Is(http.StatusOK) })

		// Serving's edit of the port comes after the setting, and then before it.
		for _, step := range []struct {
			network settings
			port    int32
			secure  bool
		}{
			{settings{"system-internal-tls": "Enabled"}, 443, true},
			{settings{"system-internal-tls": "Disabled"}, 443, false},
			{settings{"system-internal-tls": "Disabled", "internal-encryption": "true"}, 80, true},
			{nil, 80, false},
		} {
			in.Apply(in.System.ConfigMap("config-network", step.network))
			fixture.Becomes(t, fmt.Sprint("TLS with ", step.network), func() bool { return g.Try(request{Host: host}).Echo().TLSVersion != 0 }, step.secure)
			load.AwaitMore(20)
			in.Serve(in.Route("app", in.Path("", "app-1", step.port)))
		}
		load.Stop()
	})
}

func TestEditingAServicesPortsRepointsNoCluster(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		service, pod := in.Service("two"), in.NewPod(t, nil)
		service.Spec.Ports = []corev1.ServicePort{{Name: "a", Port: 1}}
		slice := in.Slice("two", pod.IP)
		slice.Ports = []discoveryv1.EndpointPort{{Name: new("a"), Port: new(int32(fixture.HTTPPort))}, {Name: new("b"), Port: new(int32(fixture.H2CPort))}}
		in.Apply(service, slice)
		ing := in.Route("app", in.Path("/a", "two", 1), in.Path("/b", "two", 2))
		in.Apply(ing)
		in.Gateway.Await(request{Host: in.Host("app"), Path: "/a"}, http.StatusOK)
		reaches := func(path string, port uint16) error {
			return fixture.Differs("the port of "+path, in.Gateway.Try(request{Host: in.Host("app"), Path: path}).Echo().Port, port)
		}
		load := rig.StartLoad(t, 3, time.Millisecond, func() error { return reaches("/a", fixture.HTTPPort) })
		service.Spec.Ports = slices.Insert(service.Spec.Ports, 0, corev1.ServicePort{Name: "b", Port: 2})
		in.Apply(service)
		in.AwaitReady(ing)
		defer rig.StartLoad(t, 2, time.Millisecond, func() error { return reaches("/b", fixture.H2CPort) }).Stop()
		for range 6 {
			slices.Reverse(service.Spec.Ports)
			in.Apply(service)
			load.AwaitMore(50)
			rig.AwaitSync(1, in.Controller)
		}
		load.Stop()
	})
}

func TestEndpointsThatKubernetesWouldUse(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{})
	g := in.Gateway

	// On a dual-stack cluster the gateways also have an address that they do not listen on.
	gateways := in.GatewayNamespace.Slice(config.LocalService, netip.MustParseAddr("fd00::1"))
	gateways.Name += "-ipv6"
	in.Apply(gateways)
	_, leaving := hello(in)

	answering := func() netip.Addr { return g.Try(request{Host: in.Host("hello")}).Echo().Pod }
	fresh := in.NewPod(t, nil)
	slice := in.Slice("hello-1", leaving.IP, fresh.IP)
	slice.Endpoints[0].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
	in.Apply(slice)
	fixture.Becomes(t, "three answers while another pod is ready", func() [3]netip.Addr {
		return [3]netip.Addr{answering(), answering(), answering()}
	}, [3]netip.Addr{fresh.IP, fresh.IP, fresh.IP})
	slice.Endpoints[1].Conditions.Ready = new(false)
	in.Apply(slice)
	fixture.Becomes(t, "the pod while none is ready", answering, leaving.IP)
	slice.Endpoints[0].Conditions.Serving = new(false)
	in.Apply(slice)
	g.Await(request{Host: in.Host("hello")}, http.StatusServiceUnavailable)

	plain, plainSlice := in.Service("plain"), in.Slice("plain", fresh.IP)
	plain.Spec.Ports = []corev1.ServicePort{{Port: fixture.HTTPPort, TargetPort: intstr.FromInt32(fixture.HTTPPort)}}
	plainSlice.Ports = []discoveryv1.EndpointPort{{Port: new(int32(fixture.HTTPPort))}}
	in.Apply(plain, plainSlice)
	in.Serve(in.DomainMapping("shop.test", "plain"))
	fixture.Equal(t, "the pod behind an unnamed port", g.Expect(request{Host: "shop.test"}, http.StatusOK).Echo().Pod, fresh.IP)
}

func TestChecksAreSpreadOverTheAuthorizersAddresses(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		for _, protocol := range []string{"http", "grpc"} {
			var asked [3]atomic.Int64
			var pods [3]*rig.Pod
			for i := range pods {
				pods[i] = in.NewPlainPod(t, func(w http.ResponseWriter, _ *http.Request) {
					asked[i].Add(1)
					w.Header().Set("Content-Type", "application/grpc")
					_, _ = w.Write(make([]byte, 5)) // An empty message, which is gRPC's consent.
					w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
				})
			}
			name := protocol + "." + string(in.Namespace) + ".test"
			in.NameSeveral(name, pods[0].IP, pods[1].IP, pods[2].IP)
			in.Configure(settings{"extauthz-host": fmt.Sprint(name, ":", fixture.HTTPPort), "extauthz-protocol": protocol})
			fixture.Becomes(t, "each address is asked over "+protocol, func() bool {
				in.Gateway.Try(request{Host: in.Host("hello"), Close: true})
				return asked[0].Load() > 0 && asked[1].Load() > 0 && asked[2].Load() > 0
			}, true)
			awaitDrained(t, in)
			closed := func() int { return in.Gateway.Stat(`^cluster.extAuthz.upstream_cx_destroy_remote$`) }
			before := closed()
			pods[0].Kill()
			fixture.Becomes(t, "the gateway has seen its connection close", func() bool { return closed() > before }, true)
			for range 9 {
				in.Gateway.Expect(request{Host: in.Host("hello"), Close: true}, http.StatusOK)
			}
		}
	})
}

func TestIdleBackendConnectionsAreClosed(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"backend-idle-timeout": "1s"}}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		fixture.Becomes(t, "one was closed for being idle", func() bool { return in.Gateway.Stat(`hello-1\.upstream_cx_idle_timeout`) > 0 }, true)
		in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusOK)
	})
}
