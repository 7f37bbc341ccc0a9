package envoy

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

// WithAuthorizer says whether there is an authorizer, and comes after the options below. Listeners always have its filters,
// and each host turns them on for itself. So a host gets a new authorizer in the same change as its exemption from it.
//
// A filter that is disabled still runs for a request that finds its host at the second try. It then goes by the table's exemption.
func WithAuthorizer(exists bool) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		if !exists {
			configureFilter(host, wire.AuthorizationFilter, &routev3.FilterConfig{Disabled: true})
			return
		}
		if host.GetTypedPerFilterConfig()[wire.AuthorizationFilter] == nil {
			WithAuthorization(nil)(host)
		}
		enableFilter(host, wire.IdentityFilter)
		enableFilter(host, wire.SessionCookieFilter)
	}
}

// WithAuthorization has the authorizer asked. One that speaks gRPC is sent these context extensions.
func WithAuthorization(extensions map[string]string) VirtualHostOption {
	return withFilter(wire.AuthorizationFilter, &authzv3.ExtAuthzPerRoute{
		Override: &authzv3.ExtAuthzPerRoute_CheckSettings{CheckSettings: &authzv3.CheckSettings{ContextExtensions: extensions}},
	})
}

// WithAuthorizationBody makes room for the part of a body that the authorizer sees. Envoy answers 413 if that is more
// than the connection's buffer. It comes after the option for retries, which sets the same limit.
func WithAuthorizationBody(size uint32) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		host.RequestBodyBufferLimit = wrapperspb.UInt64(max(host.GetRequestBodyBufferLimit().GetValue(), uint64(size)))
	}
}

// WithoutAuthorization exempts a virtual host from the authorizer.
func WithoutAuthorization() VirtualHostOption {
	return withFilter(wire.AuthorizationFilter, wire.Exemption())
}

// WithoutRouteAuthorization exempts one route from the authorizer.
func WithoutRouteAuthorization() RouteOption {
	return func(route *routev3.Route) {
		route.TypedPerFilterConfig = map[string]*anypb.Any{wire.AuthorizationFilter: wire.Pack(wire.Exemption())}
	}
}
