package xds

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
)

// message is what the requests of both protocols have.
type message interface {
	GetNode() *corev3.Node
	GetTypeUrl() string
	GetResponseNonce() string
	GetErrorDetail() *status.Status
}

// newRequest returns a request whose kind is out of range if the type is not served.
func newRequest(m message) request {
	req := request{nonce: m.GetResponseNonce(), rejected: m.GetErrorDetail() != nil, complaint: m.GetErrorDetail().GetMessage()}
	for req.kind < kinds && req.kind.TypeURL() != m.GetTypeUrl() {
		req.kind++
	}
	return req
}

// DeltaAggregatedResources serves a gateway by the delta protocol.
func (s *Server) DeltaAggregatedResources(rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	receive := func() (request, *corev3.Node, error) {
		in, err := rpc.Recv()
		req := newRequest(in)
		req.names, req.unsubscribe, req.versions = in.GetResourceNamesSubscribe(), in.GetResourceNamesUnsubscribe(), in.GetInitialResourceVersions()
		return req, in.GetNode(), err
	}
	return s.serve(rpc.Context(), true, receive, func(r response) error {
		out := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: r.kind.TypeURL(), Nonce: r.nonce, RemovedResources: r.removals}
		for _, resource := range r.resources {
			out.Resources = append(out.Resources, &discoveryv3.Resource{Name: resource.Name, Version: resource.Version, Resource: resource.Any()})
		}
		return rpc.Send(out)
	})
}

// StreamAggregatedResources serves a gateway by the state-of-the-world protocol.
func (s *Server) StreamAggregatedResources(rpc discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	receive := func() (request, *corev3.Node, error) {
		in, err := rpc.Recv()
		req := newRequest(in)
		req.names, req.resumed = in.GetResourceNames(), in.GetVersionInfo() != ""
		return req, in.GetNode(), err
	}
	return s.serve(rpc.Context(), false, receive, func(r response) error {
		out := &discoveryv3.DiscoveryResponse{TypeUrl: r.kind.TypeURL(), Nonce: r.nonce, VersionInfo: versionOf(r.resources)}
		for _, resource := range r.resources {
			out.Resources = append(out.Resources, resource.Any())
		}
		return rpc.Send(out)
	})
}
