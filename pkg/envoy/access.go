package envoy

import (
	"net/netip"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

const sourceFilterName = "source_ranges"

// WithSourceRanges answers 403 unless the client's address is in some range of every list.
// On a listener whose role is Hidden, the ranges that MayHoldNodes admit nobody.
func WithSourceRanges(lists ...[]netip.Prefix) VirtualHostOption {
	// Unless the listener vouches for it, what Envoy calls the remote address is whatever the client wrote in X-Forwarded-For.
	proxied := wire.SentWith(proxiedRole())
	forwarded := []*rbacv3.Principal{proxied}
	direct := []*rbacv3.Principal{wire.AllBut(proxied)}
	for _, list := range lists {
		var remote, peer, privatePeer []*rbacv3.Principal
		for _, prefix := range list {
			if connected := (&rbacv3.Principal{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: cidrOf(prefix)}}); MayHoldNodes(prefix) {
				privatePeer = append(privatePeer, connected)
			} else {
				peer = append(peer, connected)
			}
			remote = append(remote, forwardedFrom(prefix))
			if prefix.Addr().Is4() { // A proxy with an IPv6 socket may write ::ffff:192.0.2.1.
				remote = append(remote, forwardedFrom(netip.PrefixFrom(netip.AddrFrom16(prefix.Addr().As16()), 96+prefix.Bits())))
			}
		}
		if privatePeer != nil {
			hidden := wire.SentWith(wire.Header(RoleHeader, wire.StartingWith(hiddenPrefix)))
			peer = append(peer, wire.AllOf(wire.AllBut(hidden), wire.AnyOf(privatePeer...)))
		}
		forwarded, direct = append(forwarded, wire.AnyOf(remote...)), append(direct, wire.AnyOf(peer...))
	}
	admitted := wire.AnyOf(wire.AllOf(forwarded...), wire.AllOf(direct...))
	return withFilter(sourceFilterName, wire.Requiring(wire.Requirement{Rule: wire.SourceRanges, Who: admitted}))
}

// privateRanges are where nodes and pods have their addresses: those of RFC 1918, shared address space, link-local and unique local.
var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("fc00::/7"),
}

// MayHoldNodes reports whether a range that is meant to keep someone out has private addresses in it.
func MayHoldNodes(prefix netip.Prefix) bool {
	return prefix.Bits() > 0 && slices.ContainsFunc(privateRanges, prefix.Overlaps)
}

func forwardedFrom(prefix netip.Prefix) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_RemoteIp{RemoteIp: cidrOf(prefix)}}
}

func cidrOf(prefix netip.Prefix) *corev3.CidrRange {
	return &corev3.CidrRange{AddressPrefix: prefix.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(prefix.Bits()))}
}

// WithRefusal answers every request with 403. It takes the place of WithSourceRanges.
func WithRefusal() VirtualHostOption {
	nobody := wire.AllBut(&rbacv3.Principal{Identifier: &rbacv3.Principal_Any{Any: true}})
	return withFilter(sourceFilterName, wire.Requiring(wire.Requirement{Rule: wire.Closed, Who: nobody}))
}

// WithOpenAccess exempts one route from its host's source ranges, refusal, token, rate limits and authorizer.
func WithOpenAccess() RouteOption {
	// Each filter gets a setting of its own. Marking it as disabled would do nothing for a route
	// that is found only at the second try, when the request's filters have been chosen.
	return func(route *routev3.Route) {
		route.TypedPerFilterConfig = map[string]*anypb.Any{
			sourceFilterName:            wire.Pack(&rbacfilterv3.RBACPerRoute{}),
			clientLimits.askingFilter(): wire.Pack(&matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: alwaysSkip()}),
			hostLimits.askingFilter():   wire.Pack(&matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: alwaysSkip()}),
			wire.TokenFilter:            wire.Pack(&jwtv3.PerRouteConfig{RequirementSpecifier: &jwtv3.PerRouteConfig_Disabled{Disabled: true}}),
			claimsFilterName:            wire.Pack(&rbacfilterv3.RBACPerRoute{}),
			rateLimitFilterName:         wire.Pack(noRateLimit()),
			wire.AuthorizationFilter:    wire.Pack(wire.Exemption()),
		}
	}
}
