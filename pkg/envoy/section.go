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
	// Counter names the count of WithRateLimit among the options. Sections with the same one share it.
	Counter string
}

// WithSections appends the sections' routes, and gives each route the filters' settings, the changes to headers and
// the retries that its section's options would give a virtual host. What a route has set for itself stays.
// What the sections share goes on the virtual host instead, since a gateway builds each copy of a setting anew.
func WithSections(sections ...Section) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		if len(sections) == 0 {
			return
		}
		var limits sharedRateLimits
		parts := make([]*routev3.VirtualHost, len(sections))
		for i, section := range sections {
			part := NewVirtualHost(host.GetName(), nil, section.Routes, section.Options...)
			part.RateLimits = limits.take(part, section.Counter)
			parts[i] = part
		}
		if limits.config != nil {
			configureFilter(host, rateLimitFilterName, limits.config)
		}
		shareFilters(host, parts)
		shareLimits(host, parts)
		shareTheRest(host, parts)
		for _, part := range parts {
			for _, route := range part.GetRoutes() {
				host.Routes = append(host.Routes, withSettingsOf(part, route))
			}
		}
	}
}

// shareFilters moves a filter's most common setting from the parts to the host, if every part has some setting.
// The other parts keep theirs, which override it. One that had none could not turn the filter off again; see WithOpenAccess.
func shareFilters(host *routev3.VirtualHost, parts []*routev3.VirtualHost) {
	for filter := range parts[0].GetTypedPerFilterConfig() {
		if slices.ContainsFunc(parts, func(part *routev3.VirtualHost) bool { return part.GetTypedPerFilterConfig()[filter] == nil }) {
			continue
		}
		var common *anypb.Any
		routesWith := map[string]int{}
		for _, part := range parts {
			setting := part.GetTypedPerFilterConfig()[filter]
			routesWith[string(setting.GetValue())] += len(part.GetRoutes())
			if common == nil || routesWith[string(setting.GetValue())] > routesWith[string(common.GetValue())] {
				common = setting
			}
		}
		setFilter(host, filter, common)
		for _, part := range parts {
			if proto.Equal(part.GetTypedPerFilterConfig()[filter], common) {
				delete(part.TypedPerFilterConfig, filter)
			}
		}
	}
}

// shareTheRest moves the retries, the changes to headers and the counting of rate limits to the host, if all parts agree on them.
func shareTheRest(host *routev3.VirtualHost, parts []*routev3.VirtualHost) {
	restOf := func(part *routev3.VirtualHost) *routev3.VirtualHost {
		return &routev3.VirtualHost{
			RetryPolicy: part.GetRetryPolicy(), RequestBodyBufferLimit: part.GetRequestBodyBufferLimit(), RateLimits: part.GetRateLimits(),
			ResponseHeadersToAdd: part.GetResponseHeadersToAdd(), ResponseHeadersToRemove: part.GetResponseHeadersToRemove(),
			RequestHeadersToRemove: part.GetRequestHeadersToRemove(),
		}
	}
	shared := restOf(parts[0])
	if slices.ContainsFunc(parts, func(part *routev3.VirtualHost) bool { return !proto.Equal(restOf(part), shared) }) {
		return
	}
	proto.Merge(host, shared)
	for i, part := range parts {
		parts[i] = &routev3.VirtualHost{Routes: part.GetRoutes(), TypedPerFilterConfig: part.GetTypedPerFilterConfig(), Metadata: part.GetMetadata()}
	}
}

// withSettingsOf returns a copy of a route that has what is left in its part.
func withSettingsOf(part *routev3.VirtualHost, original *routev3.Route) *routev3.Route {
	route := proto.CloneOf(original)
	route.TypedPerFilterConfig = map[string]*anypb.Any{}
	maps.Copy(route.TypedPerFilterConfig, part.GetTypedPerFilterConfig())
	maps.Copy(route.TypedPerFilterConfig, original.GetTypedPerFilterConfig())
	copyLimits(part, route)
	route.RequestHeadersToRemove = append(route.RequestHeadersToRemove, part.GetRequestHeadersToRemove()...)
	route.ResponseHeadersToRemove = append(route.ResponseHeadersToRemove, part.GetResponseHeadersToRemove()...)
	route.ResponseHeadersToAdd = append(route.ResponseHeadersToAdd, part.GetResponseHeadersToAdd()...)
	if action := route.GetRoute(); action != nil {
		action.RetryPolicy, action.RateLimits = cmp.Or(action.GetRetryPolicy(), part.GetRetryPolicy()), part.GetRateLimits()
		route.RequestBodyBufferLimit = part.GetRequestBodyBufferLimit()
	}
	return route
}
