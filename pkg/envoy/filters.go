package envoy

import (
	"slices"

	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/composite/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/kourier/kourier/internal/wire"
)

// PolicyFilters returns the filters behind the options of virtual hosts, in the order in which they run. The token filter, which may be
// nil, depends on the issuers. Preflights carry no credentials, and those who are refused must not use up a host's rate limit.
//
// Listeners have them even while no host uses them, because a change to a listener drains its
// connections. Every table turns them off, so a request pays for one only if its host configures it.
func PolicyFilters(tier Tier, token *hcmv3.HttpFilter) []*hcmv3.HttpFilter {
	return slices.DeleteFunc([]*hcmv3.HttpFilter{
		wire.HTTPFilter(varyFilterName, &mutationv3.HeaderMutation{}),
		compressionFilter(tier == Scoped),
		wire.HTTPFilter(corsFilterName, &corsv3.Cors{}),
		wire.HTTPFilter(sourceFilterName, &rbacfilterv3.RBAC{}),
		wire.HTTPFilter(clientRateLimitFilterName, &ratelimitv3.LocalRateLimit{StatPrefix: clientRateLimitFilterName}),
		token,
		wire.HTTPFilter(claimsFilterName, &rbacfilterv3.RBAC{}),
		wire.HTTPFilter(rateLimitFilterName, &ratelimitv3.LocalRateLimit{StatPrefix: rateLimitFilterName}),
		wire.HTTPFilter(declaredBodyFilterName, &faultv3.HTTPFault{}),
		wire.HTTPFilter(countedBodyFilterName, &matchingv3.ExtensionWithMatcher{ExtensionConfig: wire.Extension(countedBodyFilterName, &compositev3.Composite{})}),
		grpcWebFilter(),
	}, func(filter *hcmv3.HttpFilter) bool { return filter == nil })
}
