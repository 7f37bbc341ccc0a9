package envoy

import (
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
)

// NewLoadAssignment returns the endpoints of a cluster.
func NewLoadAssignment(cluster string, endpoints []netip.AddrPort) *endpointv3.ClusterLoadAssignment {
	addresses := make([]*corev3.Address, len(endpoints))
	for i, endpoint := range endpoints {
		addresses[i] = socketAddress(endpoint.Addr().String(), endpoint.Port())
	}
	return loadAssignment(cluster, addresses...)
}

func loadAssignment(cluster string, addresses ...*corev3.Address) *endpointv3.ClusterLoadAssignment {
	locality := &endpointv3.LocalityLbEndpoints{}
	for _, address := range addresses {
		locality.LbEndpoints = append(locality.LbEndpoints, &endpointv3.LbEndpoint{
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}},
		})
	}
	return &endpointv3.ClusterLoadAssignment{ClusterName: cluster, Endpoints: []*endpointv3.LocalityLbEndpoints{locality}}
}
