package envoy

import (
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
)

const grpcWebFilterName = "grpc_web"

// WithGRPCWeb turns browsers' gRPC-Web calls into gRPC for the backend.
func WithGRPCWeb() VirtualHostOption {
	return withFilter(grpcWebFilterName, &matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: &xdsmatcherv3.Matcher{}})
}
