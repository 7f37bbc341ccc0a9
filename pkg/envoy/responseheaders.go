package envoy

import (
	"maps"
	"slices"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/kourier/kourier/internal/wire"
)

const hstsHeader, overHTTPSFilterName = "strict-transport-security", "over_https"

// ResponseEdits are changes to the headers of a host's responses. Names are in lower case.
type ResponseEdits struct {
	// Set has literal values, which replace the application's. Those of set-cookie are added to them instead.
	Set map[string][]string
	// Remove has no name that Set has.
	Remove []string
}

// WithResponseEdits changes the headers of responses. Strict-Transport-Security is set only over HTTPS, as RFC 6797 asks.
func WithResponseEdits(edits ResponseEdits) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		host.ResponseHeadersToRemove = append(host.ResponseHeadersToRemove, edits.Remove...)
		for _, name := range slices.Sorted(maps.Keys(edits.Set)) {
			if name == hstsHeader {
				mutations := &mutationv3.Mutations{ResponseMutations: []*mutationrulesv3.HeaderMutation{wire.Setting(edits.setting(name)[0])}}
				configureFilter(host, overHTTPSFilterName, &mutationv3.HeaderMutationPerRoute{Mutations: mutations})
			} else {
				host.ResponseHeadersToAdd = append(host.ResponseHeadersToAdd, edits.setting(name)...)
			}
		}
	}
}

func (e ResponseEdits) setting(name string) (options []*corev3.HeaderValueOption) {
	for i, value := range e.Set[name] {
		if i == 0 && name != "set-cookie" {
			options = append(options, wire.SetLiteral(name, value))
		} else {
			options = append(options, wire.AddLiteral(name, value))
		}
	}
	return options
}

// overHTTPSFilter sets a host's headers only for a client on HTTPS. All listeners share the tables, where a header can have no condition.
func (l Listener) overHTTPSFilter() *hcmv3.HttpFilter {
	overHTTPS := wire.RequestHeaderMatches(RoleHeader, &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Suffix{Suffix: "/https"}})
	if l.BehindBalancer { // As in forwardedOverHTTPS.
		overHTTPS = wire.RequestHeaderMatches("x-forwarded-proto", &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Prefix{Prefix: "https"}, IgnoreCase: true})
	}
	return wire.HTTPFilter(overHTTPSFilterName, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: wire.Extension(overHTTPSFilterName, &mutationv3.HeaderMutation{}), XdsMatcher: wire.SkipWhen(wire.Negated(overHTTPS)),
	})
}
