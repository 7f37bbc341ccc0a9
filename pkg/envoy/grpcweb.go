package envoy

import (
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	grpcwebv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/grpc_web/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/kourier/kourier/internal/wire"
)

const grpcWebFilterName = "grpc_web"

// WithGRPCWeb turns browsers' gRPC-Web calls into gRPC for the backend.
func WithGRPCWeb() VirtualHostOption {
	return withFilter(grpcWebFilterName, &matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: &xdsmatcherv3.Matcher{}})
}

// grpcWebFilter is skipped unless the host replaces its matcher. A filter that is merely disabled cannot
// be enabled by a host that the Lua filter finds, since the chain is built before that.
func grpcWebFilter() *hcmv3.HttpFilter {
	return wire.HTTPFilter(grpcWebFilterName, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: wire.Extension(grpcWebFilterName, &grpcwebv3.GrpcWeb{}),
		XdsMatcher:      &xdsmatcherv3.Matcher{OnNoMatch: wire.OnMatch("skip", &actionv3.SkipFilter{})},
	})
}
