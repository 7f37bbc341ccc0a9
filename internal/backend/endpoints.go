package backend

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/endpointslice"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/config"
)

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
			for _, candidate := range []Backend{b, b.Speaking(true, false)} {
				if candidate.EndpointsName() == name {
					return candidate, true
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
