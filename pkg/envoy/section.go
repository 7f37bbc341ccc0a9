package envoy

import (
	"cmp"
	"maps"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// Section is some of a virtual host's routes, with options that its other routes need not have.
type Section struct {
	Routes  []*routev3.Route
	Options []VirtualHostOption
	// Counter names the count of a rate limit among the options. Sections with the same one share it.
	Counter string
}

// WithSections appends the sections' routes, and gives each route the filters' settings, the response headers and
// the retries that its section's options would give a virtual host. What a route has set for itself stays.
func WithSections(sections ...Section) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		var limits sharedRateLimits
		for _, section := range sections {
			alone := NewVirtualHost("", nil, section.Routes, section.Options...)
			counted := slices.Concat(limits.take(alone, section.Counter), alone.GetRateLimits())
			if perClient := takeRateLimit(alone, clientRateLimitFilterName); perClient != nil {
				addClientLimits(host, perClient)
			}
			for _, original := range alone.GetRoutes() {
				route := proto.CloneOf(original)
				route.TypedPerFilterConfig = map[string]*anypb.Any{}
				maps.Copy(route.TypedPerFilterConfig, alone.GetTypedPerFilterConfig())
				maps.Copy(route.TypedPerFilterConfig, original.GetTypedPerFilterConfig())
				route.ResponseHeadersToRemove = append(route.ResponseHeadersToRemove, alone.GetResponseHeadersToRemove()...)
				route.ResponseHeadersToAdd = append(route.ResponseHeadersToAdd, alone.GetResponseHeadersToAdd()...)
				if action := route.GetRoute(); action != nil {
					action.RetryPolicy, action.RateLimits = cmp.Or(action.GetRetryPolicy(), alone.GetRetryPolicy()), counted
					route.RequestBodyBufferLimit = alone.GetRequestBodyBufferLimit()
				}
				host.Routes = append(host.Routes, route)
			}
		}
		if limits.config != nil {
			configureFilter(host, rateLimitFilterName, limits.config)
		}
	}
}
