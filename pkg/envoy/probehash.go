package envoy

import (
	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	knativeheader "knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/probe"
)

// Knative's probes ask which version of an Ingress a gateway has, by sending "override" in place of its hash. A route for
// them beside each path would be half of all routes. So a host only holds its hash, and a filter on the listener hands it out.
const (
	hashKey = "hash"

	overrideFilterName, probeHashFilterName = "hash_override", "probe_hash"
)

// WithProbeHash gives a host the hash that its probes are answered with.
func WithProbeHash(hash string) VirtualHostOption {
	return func(host *routev3.VirtualHost) { setMetadata(host, hashKey, hash) }
}

// settingHash puts the hash on the request, for the activator and the queue-proxy to echo. It sets
// the answer as well, so that an application need know nothing of probes.
func settingHash() *mutationv3.HeaderMutation {
	set := []*mutationrulesv3.HeaderMutation{{Action: &mutationrulesv3.HeaderMutation_Append{
		Append: setFormatted(probe.HashHeader, hostMetadata(hashKey)),
	}}}
	return &mutationv3.HeaderMutation{Mutations: &mutationv3.Mutations{RequestMutations: set, ResponseMutations: set}}
}

// probeHashFilter is for the probe ports. It is an upstream filter, so it sees only a backend's answers and none of the gateway's own.
func probeHashFilter() *hcmv3.HttpFilter { return httpFilter(probeHashFilterName, settingHash()) }

// overrideFilter is for the traffic ports, where other Knative components send their probes.
// Even unused it costs a request 3% more CPU, so scoped tables turn it off; see scopeFormat.
func overrideFilter() *hcmv3.HttpFilter {
	asksForHash := valueMatches(
		&xdscorev3.TypedExtensionConfig{Name: hashKey, TypedConfig: pack(&matcherv3.HttpRequestHeaderMatchInput{HeaderName: probe.HashHeader})},
		&xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: knativeheader.HashValueOverride}})
	return httpFilter(overrideFilterName, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: extension(overrideFilterName, settingHash()),
		XdsMatcher:      unless(asksForHash, onMatch("skip", &actionv3.SkipFilter{})),
	})
}
