// Package endpointslice reads EndpointSlices.
package endpointslice

import (
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// ReadyAddresses returns the IP address of each ready endpoint. Kubernetes gives meaning only to an endpoint's first.
func ReadyAddresses(slices ...*discoveryv1.EndpointSlice) []netip.Addr {
	var addresses []netip.Addr
	for _, slice := range slices {
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) == 0 || !ptr.Deref(endpoint.Conditions.Ready, true) {
				continue
			}
			if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && address.Zone() == "" {
				addresses = append(addresses, address.Unmap())
			}
		}
	}
	return addresses
}
