package envoy

import (
	"slices"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/composite/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	grpcwebv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/grpc_web/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/internal/wire"
)

// Listener is what the filters of one listener depend on.
type Listener struct {
	Tier Tier
	Role Role
	// BehindBalancer means that X-Forwarded-Proto, and not the port, says whether a request came over HTTPS.
	BehindBalancer bool
}

// PolicyFilters returns the filters behind the options of virtual hosts, in the order in which they run. The token
// filter depends on the issuers. Preflights carry no credentials, and those who are refused must not use up a host's rate limit.
//
// Listeners have them even while no host uses them, because a change to a listener drains its
// connections. Every table turns them off, so a request pays for one only if its host configures it.
func (l Listener) PolicyFilters(token *hcmv3.HttpFilter) []*hcmv3.HttpFilter {
	return slices.Concat([]*hcmv3.HttpFilter{
		wire.HTTPFilter(varyFilterName, &mutationv3.HeaderMutation{}),
		skippedFilter(privateFilterName, &mutationv3.HeaderMutation{Mutations: NotForSharedCaches()}),
		l.overHTTPSFilter(),
		ownAnswersFilter(),
		compressionFilter(l.Tier == Scoped),
		wire.HTTPFilter(corsFilterName, &corsv3.Cors{}),
		wire.HTTPFilter(sourceFilterName, &rbacfilterv3.RBAC{}),
	}, clientLimits.filters(l.Role), []*hcmv3.HttpFilter{
		token,
		wire.HTTPFilter(claimsFilterName, &rbacfilterv3.RBAC{}),
	}, hostLimits.filters(l.Role), []*hcmv3.HttpFilter{
		wire.HTTPFilter(rateLimitFilterName, &ratelimitv3.LocalRateLimit{StatPrefix: rateLimitFilterName}),
		wire.HTTPFilter(declaredBodyFilterName, &faultv3.HTTPFault{}),
		wire.HTTPFilter(countedBodyFilterName, &matchingv3.ExtensionWithMatcher{ExtensionConfig: wire.Extension(countedBodyFilterName, &compositev3.Composite{})}),
		skippedFilter(grpcWebFilterName, &grpcwebv3.GrpcWeb{}),
	})
}

// skippedFilter is skipped unless the host replaces its matcher. A filter that is merely disabled cannot
// be enabled by a host that the Lua filter finds, since the chain is built before that.
func skippedFilter(name string, filter proto.Message) *hcmv3.HttpFilter {
	return wire.HTTPFilter(name, &matchingv3.ExtensionWithMatcher{ExtensionConfig: wire.Extension(name, filter), XdsMatcher: alwaysSkip()})
}

func alwaysSkip() *xdsmatcherv3.Matcher {
	return &xdsmatcherv3.Matcher{OnNoMatch: wire.OnMatch("skip", &actionv3.SkipFilter{})}
}

// neverSkip is the setting that turns on a skippedFilter.
func neverSkip() *matchingv3.ExtensionWithMatcherPerRoute {
	return &matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: &xdsmatcherv3.Matcher{}}
}
