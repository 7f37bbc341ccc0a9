// Package kube reads what several packages need from Kubernetes objects.
package kube

import (
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// NameOf returns an object's namespace and name.
func NameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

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
