package envoy

import (
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
)

// isFor reports whether a route was made for one of these audiences.
func isFor(route *routev3.Route, audiences ...Audience) bool {
	return slices.ContainsFunc(route.GetMatch().GetHeaders(), func(matcher *routev3.HeaderMatcher) bool {
		return matcher.GetName() == RoleHeader &&
			slices.ContainsFunc(audiences, func(a Audience) bool { return proto.Equal(matcher.GetStringMatch(), a.roles()) })
	})
}

// variantOf returns a copy of a route for those of its requests that meet further conditions. It goes before the route.
func variantOf(route *routev3.Route, conditions ...*routev3.HeaderMatcher) *routev3.Route {
	variant := proto.CloneOf(route)
	variant.Match.Headers = append(variant.Match.Headers, conditions...)
	return variant
}
