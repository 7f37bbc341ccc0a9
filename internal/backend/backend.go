// Package backend finds what a port of a Service comes to: a cluster, its endpoints, and whose revision it is.
package backend

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/certificates"

	"github.com/kourier/kourier/internal/endpointslice"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
)

// Backend is one port of a Service, spoken to in one way.
type Backend struct {
	// Name is the cluster's. Equal names mean equal clusters, whichever Ingress they came from.
	Name    string
	Service types.NamespacedName
	// Awaited means that the Ingress cannot turn Ready before the backend has an endpoint.
	Awaited bool

	connection
	// externalName is set if the backend is found by DNS, and loopback if it is the gateway itself.
	externalName string
	loopback     netip.AddrPort
	// family is the Service's primary IP family.
	family corev1.IPFamily
	// adminPort is Envoy's own, which no endpoint on loopback may lead to.
	adminPort uint16
	limits    proxy.BackendLimits
}

// connection is how a Service is spoken to. It has one cluster for each way that some Ingress uses.
type connection struct {
	port         int32
	portName     string
	protocol     proxy.Protocol
	tls          bool
	leastRequest bool
}

// Cluster returns the backend's cluster.
func (b Backend) Cluster() *clusterv3.Cluster { return b.clusterNamed(b.Name) }

func (b Backend) clusterNamed(name string) *clusterv3.Cluster {
	cluster := proxy.Cluster{Name: name, Host: b.externalName, Port: uint16(b.port), Address: b.loopback, Protocol: b.protocol, Limits: &b.limits}
	if b.HasEndpoints() {
		cluster.Endpoints, cluster.LeastRequest = b.EndpointsName(), b.leastRequest
	}
	if b.tls {
		names := []string{certificates.DataPlaneRoutingSAN, certificates.DataPlaneUserSAN(b.Service.Namespace)}
		cluster.Peer = &proxy.Peer{Trust: proxy.BackendTrustSecret, Names: names, TLS13Only: true}
	}
	return cluster.Build()
}

// IsGateway reports whether the backend is the gateway itself, so that requests cross it a second time.
func (b Backend) IsGateway() bool { return b.loopback.IsValid() }

// gateway returns the backend by which a gateway sends a request to itself, over loopback. All Ingresses share it.
func gateway(cfg *config.Config) Backend {
	limits := proxy.BackendLimitsOf(cfg)
	limits.Requests, limits.Silence = 0, 0 // One Ingress must not use up a limit that all share. The Service behind the second hop has its own.
	return Backend{
		Name: "gateway", Service: types.NamespacedName{Namespace: cfg.GatewayNamespace, Name: config.LocalService},
		connection: connection{protocol: proxy.ClientProtocol},
		loopback:   netip.AddrPortFrom(probe.OwnAddress(cfg.ListenAddresses), cfg.Ports.Local),
		limits:     limits,
	}
}

// Speaking returns the backend as it is under the annotations disable-http2 and grpc-web.
func (b Backend) Speaking(onlyHTTP1, grpcWeb bool) Backend {
	switch {
	case b.IsGateway() && grpcWeb: // The call has become gRPC, whose trailers HTTP/1.1 would lose.
		b.Name, b.protocol = "gateway-http2", proxy.HTTP2
	case b.protocol == proxy.HTTP2 && onlyHTTP1:
		b.protocol = proxy.HTTP1
		b.Name = b.longName()
	}
	return b
}

// DivertsWebsockets reports whether websockets need another cluster. Over HTTP/2 they need an extension
// that few servers have, and Knative's proxies do not. But those, like most h2c servers, speak HTTP/1.1 on the same port.
func (b Backend) DivertsWebsockets() bool { return b.protocol == proxy.HTTP2 && !b.IsGateway() }

// ForWebsockets returns the backend that websockets take, which may be this one.
func (b Backend) ForWebsockets() Backend { return b.Speaking(b.DivertsWebsockets(), false) }

// Balancing returns the backend as it is under the annotation load-balancing.
func (b Backend) Balancing(leastRequest bool) Backend {
	if leastRequest && b.Name != "" && b.HasEndpoints() {
		b.leastRequest = true
		b.Name = b.longName()
	}
	return b
}

func (b Backend) longName() string {
	name := fmt.Sprintf("%s/%d/%s", b.Service, b.port, b.protocol)
	if b.tls {
		name += "/tls"
	}
	if b.leastRequest {
		name += "/least-request"
	}
	return name
}

// named calls the cluster namespace/service if this is the usual way to reach a Service's only port, apart from https,
// and by a longer name otherwise. Among several ports the short name would pass from one to another as they are edited,
// and a gateway gets the changed cluster before the routes that no longer use it.
func (b Backend) named(service *corev1.Service, internalTLS bool) (named Backend, isFirstPort bool) {
	ports := tcpPorts(service)
	if len(ports) > 1 {
		ports = slices.DeleteFunc(slices.Clone(ports), func(p corev1.ServicePort) bool { return p.Name == networking.ServicePortNameHTTPS })
	}
	isFirstPort = len(ports) > 0 && b.connection == connectionTo(service, ports[0], internalTLS && b.externalName == "")
	if isFirstPort && len(ports) == 1 {
		b.Name = b.Service.String()
	} else {
		b.Name = b.longName()
	}
	return b, isFirstPort
}

// revisionTLSPort is where the activator and the queue-proxy speak TLS.
const revisionTLSPort = 8112

// connectionTo chooses the port and the HTTP version. Of a revision's two ports, tls decides, whichever the Ingress
// names: Serving edits it some time before or after we see system-internal-tls change.
func connectionTo(service *corev1.Service, port corev1.ServicePort, tls bool) connection {
	// A revision's https port says nothing of the HTTP version: its plaintext sibling does.
	plain, secure := port, port
	for _, sibling := range tcpPorts(service) {
		switch {
		case port.Name == networking.ServicePortNameHTTPS && isRevisionPort(sibling):
			plain = sibling
		case tls && isRevisionPort(port) && sibling.Name == networking.ServicePortNameHTTPS:
			secure = sibling
		}
	}
	chosen := secure
	if !tls && port.TargetPort.IntVal == revisionTLSPort {
		chosen = plain
	}
	c := connection{port: chosen.Port, portName: chosen.Name, protocol: proxy.HTTP1, tls: tls}
	if speaksHTTP2(plain) || speaksHTTP2(port) {
		c.protocol = proxy.HTTP2
	}
	return c
}

// HasEndpoints reports whether the backend's cluster needs a load assignment. One found by DNS does not, nor the gateway itself.
func (b Backend) HasEndpoints() bool { return b.externalName == "" && !b.IsGateway() }

// EndpointsName is the name of the backend's load assignment. When system-internal-tls is switched, a cluster keeps its
// name and its endpoints move to another port. Under one name, the old cluster would get them while it still serves.
func (b Backend) EndpointsName() string {
	if b.tls && b.Name == b.Service.String() {
		return b.Name + "/tls"
	}
	return b.Name
}

// OfEndpoints is the reverse of EndpointsName, for a gateway whose routes name a backend that no translation has.
func OfEndpoints(name string, find func(types.NamespacedName) *corev1.Service, cfg *config.Config) (Backend, bool) {
	parts := strings.Split(name, "/")
	if len(parts) < 2 {
		return Backend{}, false
	}
	service := find(types.NamespacedName{Namespace: parts[0], Name: parts[1]})
	if service == nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return Backend{}, false
	}
	for _, port := range tcpPorts(service) {
		for _, tls := range []bool{false, true} {
			b := newBackend(service, cfg)
			b.connection = connectionTo(service, port, tls)
			b, _ = b.named(service, tls)
			if b.EndpointsName() == name {
				return b, true
			}
			for _, b.protocol = range []proxy.Protocol{proxy.HTTP1, proxy.HTTP2} {
				b.Name = b.longName()
				for _, candidate := range []Backend{b, b.Balancing(true)} {
					if candidate.Name == name {
						return candidate, true
					}
				}
			}
		}
	}
	return Backend{}, false
}

// Endpoints returns the backend's ready addresses, sorted, from its Service's slices, or why there are none.
// If none is ready it takes those that still serve while they terminate, as kube-proxy does.
func (b Backend) Endpoints(all []*discoveryv1.EndpointSlice) ([]netip.AddrPort, *problem.Problem) {
	// A dual-stack Service lists each pod once for each family, and only the primary one is used.
	inFamily := func(slice *discoveryv1.EndpointSlice) bool { return string(slice.AddressType) == string(b.family) }
	oneFamily := slices.ContainsFunc(all, inFamily)

	var endpoints, terminating []netip.AddrPort
	for _, slice := range all {
		if !oneFamily || inFamily(slice) {
			endpoints = append(endpoints, b.onPort(slice, endpointslice.ReadyAddresses(slice))...)
			terminating = append(terminating, b.onPort(slice, endpointslice.TerminatingAddresses(slice))...)
		}
	}
	if len(endpoints) == 0 {
		endpoints = terminating
	}
	listed := len(endpoints)
	endpoints = slices.DeleteFunc(endpoints, func(endpoint netip.AddrPort) bool {
		return endpoint.Port() == b.adminPort && isOwnMachine(endpoint.Addr().String())
	})
	switch {
	case listed == 0:
		return nil, problem.New(problem.NoReadyEndpoints, "Service %q has no ready endpoints for port %d", b.Service, b.port)
	case len(endpoints) == 0:
		return nil, problem.New(problem.ForbiddenBackend, "the endpoints of Service %q are Envoy's admin port", b.Service)
	}
	slices.SortFunc(endpoints, netip.AddrPort.Compare)
	return slices.Compact(endpoints), nil
}

func (b Backend) onPort(slice *discoveryv1.EndpointSlice, addresses []netip.Addr) []netip.AddrPort {
	i := slices.IndexFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool {
		return ptr.Deref(port.Name, "") == b.portName && validPort(ptr.Deref(port.Port, 0))
	})
	if i < 0 {
		return nil
	}
	var endpoints []netip.AddrPort
	for _, address := range addresses {
		endpoints = append(endpoints, netip.AddrPortFrom(address, uint16(*slice.Ports[i].Port)))
	}
	return endpoints
}

func primaryFamily(service *corev1.Service) corev1.IPFamily {
	if len(service.Spec.IPFamilies) == 0 {
		return ""
	}
	return service.Spec.IPFamilies[0]
}
