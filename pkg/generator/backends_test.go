package generator_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/test/fixture"
)

// describeBackend gives a cluster's name and how it is reached.
func describeBackend(b backend.Backend) string {
	cluster, protocol := b.Cluster(), " http1"
	for _, packed := range cluster.GetTypedExtensionProtocolOptions() {
		explicit := fixture.Must(packed.UnmarshalNew()).(*httpv3.HttpProtocolOptions).GetExplicitHttpConfig()
		if explicit == nil {
			protocol = " auto"
		} else if explicit.GetHttp2ProtocolOptions() != nil {
			protocol = " http2"
		}
	}
	text := cluster.GetName() + protocol
	if cluster.GetTransportSocket() != nil {
		text += " tls"
	}
	if !b.HasEndpoints() && !b.IsGateway() {
		text += " dns"
	}
	return text
}

func withPorts(ports ...corev1.ServicePort) *corev1.Service {
	service := ns.Service("s")
	service.Spec.Ports = ports
	return service
}

func TestPortsAndClusterNames(t *testing.T) {
	gateway, unlisted := ns.ExternalName("s", "kourier-internal.knative-serving.svc.cluster.local."), ns.ExternalName("s", "example.org")
	unlisted.Spec.Ports = nil
	for name, c := range map[string]struct {
		service          *corev1.Service
		port, annotation string
		internalTLS      bool
		want             string
	}{
		"revision":             {ns.Service("s"), "80", "", false, "ns/s http1"},
		"port by name":         {ns.Service("s"), "http", "", false, "ns/s http1"},
		"HTTP/2 revision":      {ns.H2CService("s"), "81", "", false, "ns/s http2, ns/s/81/http1 http1"},
		"port named h2c":       {withPorts(corev1.ServicePort{Name: "h2c", Port: 1}), "1", "", false, "ns/s http2, ns/s/1/http1 http1"},
		"appProtocol":          {withPorts(corev1.ServicePort{Port: 1, AppProtocol: new("kubernetes.io/h2c")}), "1", "", false, "ns/s http2, ns/s/1/http1 http1"},
		"further port":         {withPorts(corev1.ServicePort{Name: "a", Port: 1}, corev1.ServicePort{Name: "b", Port: 2}), "2", "", false, "ns/s/2/http1 http1"},
		"first of several":     {withPorts(corev1.ServicePort{Name: "a", Port: 1}, corev1.ServicePort{Name: "b", Port: 2}), "1", "", false, "ns/s/1/http1 http1"},
		"unnamed port":         {withPorts(corev1.ServicePort{Port: 8012}), "80", "", false, "ns/s http1"},
		"443 without TLS":      {ns.H2CService("s"), "443", "", false, "ns/s http2, ns/s/81/http1 http1"},
		"disable-http2":        {ns.H2CService("s"), "81", "disable-http2", false, "ns/s/81/http1 http1"},
		"internal TLS":         {ns.Service("s"), "443", "", true, "ns/s http1 tls"},
		"internal TLS from 80": {ns.Service("s"), "80", "", true, "ns/s http1 tls"},
		"internal TLS, HTTP/2": {ns.H2CService("s"), "443", "", true, "ns/s http2 tls, ns/s/443/http1/tls http1 tls"},
		"gateway":              {gateway, "80", "", false, "gateway auto"},
		"gateway, gRPC-Web":    {gateway, "80", "grpc-web", false, "gateway-http2 http2"},
		"unlisted port":        {unlisted, "8080", "", false, "ns/s/8080/http1 http1 dns"},
	} {
		t.Run(name, func(t *testing.T) {
			w, p := newWorld(nil, c.service), ns.To("s")
			w.cfg.InternalTLS, p.Splits[0].ServicePort = c.internalTLS, intstr.FromString(c.port)
			equal(t, "backends", each(w.translate(t, annotated(app(p), pairs{c.annotation: "true"})).Backends, describeBackend), strings.Split(c.want, ", "))
		})
	}
}

func TestInternalTLSSparesRewritesAndSolversAndNeedsARoot(t *testing.T) {
	rewritten := ns.Path("/rewritten", "b", 80)
	rewritten.RewriteHost = "b.ns"
	w := newWorld(nil)
	w.cfg.InternalTLS, w.untrusted = true, true
	result := w.translate(t, app(rewritten, ns.Path(challenge, "b", 80), ns.To("a")))
	equal(t, "backends", each(result.Backends, describeBackend), []string{"ns/b/80/http1 http1"})
	equal(t, "outcomes", outcomes(result), []string{challenge + " ns/b/80/http1", "/rewritten ns/b/80/http1", "/ 503"})
	wantProblem(t, result.Problems, problem.SecretMissing, "knative-serving/routing-serving-certs")
}

func TestForbiddenExternalNames(t *testing.T) {
	translate := func(host string, port int32, standalone bool) []problem.Problem {
		service := ns.ExternalName("s", host)
		service.Spec.Ports[0].Port = port
		w := newWorld(nil, service)
		w.cfg.Standalone = standalone
		return w.translate(t, app(ns.Path("", "s", port))).Problems
	}
	for _, host := range []string{"localhost", "LOCALHOST.", "a.localhost", "127.0.0.2", "127.1", "0x7f000001", "::1", "::ffff:127.0.0.1", "0.0.0.0", "169.254.1.1", "fe80::1"} {
		wantProblem(t, translate(host, 80, false), problem.ForbiddenBackend, "loopback or link-local")
		wantProblem(t, translate(host, 80, true), "", "")
	}
	wantProblem(t, translate("example.org", 9901, true), problem.ForbiddenBackend, "admin port")
	wantProblem(t, translate("http://example.org", 80, true), problem.ForbiddenBackend, "not a DNS name")
	wantProblem(t, translate("10.0.0.1", 80, false), "", "")
}

func TestEndpoints(t *testing.T) {
	type slice = *discoveryv1.EndpointSlice
	of := func(addresses ...string) slice { return ns.Slice("s", each(addresses, netip.MustParseAddr)...) }
	mixed, otherPort, admin := of("10.0.0.1", "10.0.0.2", "10.0.0.3"), of("10.0.0.1"), of("127.0.0.1")
	mixed.Endpoints[0].Conditions.Ready, mixed.Endpoints[1].Conditions.Ready, mixed.Endpoints[2].Addresses = new(false), nil, []string{"pod.example.com"}
	otherPort.Ports, admin.Ports[0].Port = otherPort.Ports[1:], new(int32(9901))

	service := ns.Service("s")
	service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol, corev1.IPv4Protocol}
	backend := newWorld(nil, service).translate(t, app(ns.To("s"))).Backends[0]
	for name, c := range map[string]struct {
		slices []slice
		want   []string
		reason problem.Reason
	}{
		"sorted, each once": {[]slice{of("10.0.0.2"), of("10.0.0.2", "10.0.0.1")}, []string{"10.0.0.1:8012", "10.0.0.2:8012"}, ""},
		"ready or unstated": {[]slice{mixed}, []string{"10.0.0.2:8012"}, ""},
		"first family only": {[]slice{of("10.0.0.1"), of("fd00::1")}, []string{"[fd00::1]:8012"}, ""},
		"no slices":         {nil, nil, problem.NoReadyEndpoints},
		"other ports only":  {[]slice{otherPort}, nil, problem.NoReadyEndpoints},
		"admin port":        {[]slice{admin}, nil, problem.ForbiddenBackend},
		"admin and a pod":   {[]slice{admin, of("10.0.0.1")}, []string{"10.0.0.1:8012"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			endpoints, problem := backend.Endpoints(c.slices)
			equal(t, "endpoints", each(endpoints, netip.AddrPort.String), c.want)
			wantProblem(t, listOf(problem), c.reason, "ns/s")
		})
	}
}

func listOf(p *problem.Problem) []problem.Problem {
	if p == nil {
		return nil
	}
	return []problem.Problem{*p}
}

func TestWhereAnExternalNameLeads(t *testing.T) {
	other := fixture.Namespace("other")
	revision, routeService, selecting := other.Service("safe-00001-private"), other.ExternalName("safe", back.Spec.ExternalName), other.Service("metrics")
	revision.Labels, routeService.Labels = pairs{backend.RevisionLabel: "safe-00001"}, pairs{backend.RouteLabel: "safe"}
	selecting.Spec.Selector = pairs{backend.ServiceLabel: "safe"}
	byUID := other.Service("byuid")
	byUID.Spec.Selector = pairs{"serving.knative.dev/revisionUID": "1"}
	w := newWorld(nil, revision, routeService, selecting, byUID, other.Service("dispatcher"), other.ExternalName("on", "safe-00001-private.other"), other.ExternalName("in", "localhost"))
	for name, want := range map[string]problem.Reason{
		"example.org": "", "dispatcher.other.svc.cluster.local": "", "remote.mesh.svc.cluster.local": "", "safe.other.": "", "our-private.com": "", "www.pizza-10115.de": "",
		"safe-00001-private.other":                    problem.ForbiddenBackend,
		"Safe-00001-Private.other.svc.cluster.local.": problem.ForbiddenBackend,
		"10-0-0-1.safe-00001-private.other.svc":       problem.ForbiddenBackend,
		"safe.other":                                  problem.ForbiddenBackend,
		"metrics.other":                               problem.ForbiddenBackend,
		"on.other":                                    problem.ForbiddenBackend,
		"in.other":                                    problem.ForbiddenBackend,
		"activator-service":                           problem.ForbiddenBackend,
		"activator-service.knative-serving.svc":       problem.ForbiddenBackend,
		"byuid.other":                                 problem.ForbiddenBackend,
		"safe-00002-private.other":                    problem.ServiceMissing,
		"safe-00002.other.svc":                        problem.ServiceMissing,
		"safe-blue-private.other.svc":                 problem.ServiceMissing,
		"s.ns":                                        problem.ServiceMissing,
	} {
		t.Run(name, func(t *testing.T) {
			with := *w
			with.objects = append(slices.Clip(w.objects), ns.ExternalName("s", name))
			wantProblem(t, with.translate(t, app(ns.To("s"))).Problems, want, "")
		})
	}
}

func TestARouteCannotSteerTheActivatorElsewhere(t *testing.T) {
	steering := setting(ns.To("revision"), "Knative-Serving-Revision", "another")
	steering.Splits[0].AppendHeaders = pairs{"Knative-Serving-Namespace": "another"}
	routes := newWorld(nil, labelledRevision(), ns.Route("target", ns.To("revision"))).translate(t, app(steering)).VirtualHosts[0].GetRoutes()
	equal(t, "the route", describeAction(routes[0]), "ns/revision (set knative-serving-namespace=ns knative-serving-revision=revision)")
}
