package envoy

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	"google.golang.org/protobuf/types/known/anypb"
)

// What Envoy 1.40 keeps, in bytes, for the parts of a virtual host. BenchmarkEstimates compares their sums with a real gateway.
const (
	hostMemory, routeMemory, splitMemory = 3 << 10, 1 << 10, 1 << 10
	expressionMemory                     = 2 << 10
	headerMemory                         = 256
	// Rules on claims are small on the wire, and deeply nested.
	morePerClaimByte     = 6
	memoryPerEncodedByte = 12
)

func memoryOf(host *routev3.VirtualHost, encodedBytes int) int64 {
	memory := hostMemory + encodedBytes*memoryPerEncodedByte + filterMemory(host.GetTypedPerFilterConfig()) + headerMemory*len(host.GetResponseHeadersToAdd())
	for _, route := range host.GetRoutes() {
		memory += routeMemory + filterMemory(route.GetTypedPerFilterConfig()) + headerMemory*len(route.GetResponseHeadersToAdd()) +
			splitMemory*len(route.GetRoute().GetWeightedClusters().GetClusters())
		for _, header := range route.GetMatch().GetHeaders() {
			if header.GetStringMatch().GetSafeRegex() != nil {
				memory += expressionMemory
			}
		}
	}
	return int64(memory)
}

func filterMemory(filters map[string]*anypb.Any) int {
	return expressionMemory*wildcardOrigins(filters) + morePerClaimByte*len(filters[claimsFilterName].GetValue())
}

// wildcardOrigins counts the regular expressions among some filters' settings.
func wildcardOrigins(filters map[string]*anypb.Any) (count int) {
	if filters[corsFilterName] == nil {
		return 0
	}
	var policy corsv3.CorsPolicy
	_ = filters[corsFilterName].UnmarshalTo(&policy) // WithCORS packed it.
	for _, origin := range policy.GetAllowOriginStringMatch() {
		if origin.GetSafeRegex() != nil {
			count++
		}
	}
	if filters[ownAnswersFilterName] != nil {
		return 2 * count
	}
	return count
}
