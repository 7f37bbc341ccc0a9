// Package endpointslice reads EndpointSlices.
package endpointslice

import (
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// Addresses returns the IP address of each endpoint, whatever its conditions.
func Addresses(slices ...*discoveryv1.EndpointSlice) []netip.Addr {
	return addressesWhere(slices, func(discoveryv1.EndpointConditions) bool { return true })
}

// ReadyAddresses returns the IP address of each ready endpoint.
func ReadyAddresses(slices ...*discoveryv1.EndpointSlice) []netip.Addr {
	return addressesWhere(slices, func(c discoveryv1.EndpointConditions) bool { return ptr.Deref(c.Ready, true) })
}

// TerminatingAddresses returns the IP address of each endpoint that is being deleted, and still passes its readiness probe.
func TerminatingAddresses(slices ...*discoveryv1.EndpointSlice) []netip.Addr {
	return addressesWhere(slices, func(c discoveryv1.EndpointConditions) bool {
		return ptr.Deref(c.Terminating, false) && ptr.Deref(c.Serving, true)
	})
}

// addressesWhere takes only an endpoint's first address. Kubernetes gives no meaning to the others.
func addressesWhere(slices []*discoveryv1.EndpointSlice, wanted func(discoveryv1.EndpointConditions) bool) []netip.Addr {
	var addresses []netip.Addr
	for _, slice := range slices {
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) == 0 || !wanted(endpoint.Conditions) {
				continue
			}
			if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && address.Zone() == "" {
				addresses = append(addresses, address.Unmap())
			}
		}
	}
	return addresses
}
