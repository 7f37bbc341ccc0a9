package envoy

import (
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const sourceFilterName = "source_ranges"

// WithSourceRanges answers 403 unless the client's address is in some range of every list.
func WithSourceRanges(lists ...[]netip.Prefix) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		// Unless the listener vouches for it, what Envoy calls the remote address is whatever the client wrote in X-Forwarded-For.
		proxied := sentWith(proxiedRole())
		forwarded := []*rbacv3.Principal{proxied}
		direct := []*rbacv3.Principal{{Identifier: &rbacv3.Principal_NotId{NotId: proxied}}}
		for _, list := range lists {
			var remote, peer []*rbacv3.Principal
			for _, prefix := range list {
				peer = append(peer, &rbacv3.Principal{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: cidrOf(prefix)}})
				remote = append(remote, forwardedFrom(prefix))
				if prefix.Addr().Is4() { // A proxy with an IPv6 socket may write ::ffff:192.0.2.1.
					remote = append(remote, forwardedFrom(netip.PrefixFrom(netip.AddrFrom16(prefix.Addr().As16()), 96+prefix.Bits())))
				}
			}
			forwarded, direct = append(forwarded, anyOf(remote...)), append(direct, anyOf(peer...))
		}
		configureFilter(host, sourceFilterName, admitting(anyOf(allOf(forwarded...), allOf(direct...))))
	}
}

func forwardedFrom(prefix netip.Prefix) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_RemoteIp{RemoteIp: cidrOf(prefix)}}
}

func cidrOf(prefix netip.Prefix) *corev3.CidrRange {
	return &corev3.CidrRange{AddressPrefix: prefix.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(prefix.Bits()))}
}

// WithRefusal answers every request with 403. It takes the place of WithSourceRanges.
func WithRefusal() VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		configureFilter(host, sourceFilterName, &rbacfilterv3.RBACPerRoute{Rbac: &rbacfilterv3.RBAC{Rules: &rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW}}})
	}
}

// WithOpenAccess exempts one route from its host's source ranges, refusal, token, rate limits and authorizer.
func WithOpenAccess() RouteOption {
	// Each filter gets a setting of its own. Marking it as disabled would do nothing for a route
	// that is found only at the second try, when the request's filters have been chosen.
	return func(route *routev3.Route) {
		route.TypedPerFilterConfig = map[string]*anypb.Any{
			sourceFilterName:          pack(&rbacfilterv3.RBACPerRoute{}),
			clientRateLimitFilterName: pack(noRateLimit()),
			tokenFilterName:           pack(&jwtv3.PerRouteConfig{RequirementSpecifier: &jwtv3.PerRouteConfig_Disabled{Disabled: true}}),
			claimsFilterName:          pack(&rbacfilterv3.RBACPerRoute{}),
			rateLimitFilterName:       pack(noRateLimit()),
			authorizationFilterName:   pack(exemption()),
		}
	}
}

// accessFilter admits every request that no host's setting refuses.
func accessFilter(name string) *hcmv3.HttpFilter { return httpFilter(name, &rbacfilterv3.RBAC{}) }

func admitting(who *rbacv3.Principal) *rbacfilterv3.RBACPerRoute {
	return &rbacfilterv3.RBACPerRoute{Rbac: &rbacfilterv3.RBAC{Rules: &rbacv3.RBAC{
		Action: rbacv3.RBAC_ALLOW,
		Policies: map[string]*rbacv3.Policy{"admitted": {
			Permissions: []*rbacv3.Permission{{Rule: &rbacv3.Permission_Any{Any: true}}},
			Principals:  []*rbacv3.Principal{who},
		}},
	}}}
}

func anyOf(principals ...*rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: principals}}}
}

func allOf(principals ...*rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: principals}}}
}

func sentWith(matcher *routev3.HeaderMatcher) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Header{Header: matcher}}
}
