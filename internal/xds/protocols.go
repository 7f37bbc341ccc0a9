package xds

import (
	"cmp"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
)

// request is a gateway's message, in either protocol.
type request struct {
	kind Kind
	// nonce names the response that this answers, and complaint is why that was rejected, if it was.
	nonce     string
	rejected  bool
	complaint string
	// names is all that the gateway wants in state of the world, and what it wants in addition in delta.
	names []string
	// Only delta has these. versions is what the gateway kept from an earlier stream.
	unsubscribe []string
	versions    map[string]string
	// version is set if a state-of-the-world gateway has resources of this kind, though it cannot say which.
	version string
}

// response is our message, in either protocol.
type response struct {
	kind      Kind
	nonce     string
	resources []*Resource
	removals  []string
	// version replaces the usual one of a state-of-the-world response.
	version string
}

// message is what the requests of both protocols have.
type message interface {
	GetNode() *corev3.Node
	GetTypeUrl() string
	GetResponseNonce() string
	GetErrorDetail() *status.Status
}

// newRequest returns a request whose kind is kindCount if the type is not served.
func newRequest(m message) request {
	req := request{nonce: m.GetResponseNonce(), rejected: m.GetErrorDetail() != nil, complaint: m.GetErrorDetail().GetMessage()}
	for req.kind < kindCount && kinds[req.kind].typeURL != m.GetTypeUrl() {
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
		out := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: kinds[r.kind].typeURL, Nonce: r.nonce, RemovedResources: r.removals}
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
		req.names, req.version = in.GetResourceNames(), in.GetVersionInfo()
		return req, in.GetNode(), err
	}
	return s.serve(rpc.Context(), false, receive, func(r response) error {
		out := &discoveryv3.DiscoveryResponse{TypeUrl: kinds[r.kind].typeURL, Nonce: r.nonce, VersionInfo: cmp.Or(r.version, responseVersion(r.resources))}
		for _, resource := range r.resources {
			out.Resources = append(out.Resources, resource.Any())
		}
		return rpc.Send(out)
	})
}
