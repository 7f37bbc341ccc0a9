package generator

import (
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/endpointslice"
)

// HasEndpoints reports whether the backend's cluster needs a load assignment. One found by DNS does not, nor the gateway itself.
func (b Backend) HasEndpoints() bool { return b.externalName == "" && !b.IsGateway() }

// Endpoints returns the backend's ready addresses, sorted, from its Service's slices, or why there are none.
func (b Backend) Endpoints(all []*discoveryv1.EndpointSlice) ([]netip.AddrPort, *Problem) {
	// A dual-stack Service lists each pod once for each family, and only the primary one is used.
	inFamily := func(slice *discoveryv1.EndpointSlice) bool { return string(slice.AddressType) == string(b.family) }
	oneFamily := slices.ContainsFunc(all, inFamily)

	var endpoints []netip.AddrPort
	for _, slice := range all {
		if !oneFamily || inFamily(slice) {
			endpoints = append(endpoints, b.readyIn(slice)...)
		}
	}
	listed := len(endpoints)
	endpoints = slices.DeleteFunc(endpoints, func(endpoint netip.AddrPort) bool {
		return endpoint.Port() == b.adminPort && isOwnMachine(endpoint.Addr().String())
	})
	switch {
	case listed == 0:
		return nil, problemf(NoReadyEndpoints, "Service %q has no ready endpoints for port %d", b.Service, b.port)
	case len(endpoints) == 0:
		return nil, problemf(ForbiddenBackend, "the endpoints of Service %q are Envoy's admin port", b.Service)
	}
	slices.SortFunc(endpoints, netip.AddrPort.Compare)
	return slices.Compact(endpoints), nil
}

func (b Backend) readyIn(slice *discoveryv1.EndpointSlice) []netip.AddrPort {
	i := slices.IndexFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool {
		return ptr.Deref(port.Name, "") == b.portName && validPort(ptr.Deref(port.Port, 0))
	})
	if i < 0 {
		return nil
	}
	var ready []netip.AddrPort
	for _, address := range endpointslice.ReadyAddresses(slice) {
		ready = append(ready, netip.AddrPortFrom(address, uint16(*slice.Ports[i].Port)))
	}
	return ready
}
