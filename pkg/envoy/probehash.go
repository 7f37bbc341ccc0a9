package envoy

import (
	"slices"
	"strings"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	knativeheader "knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/probe"
)

// Knative's probes ask which version of an Ingress a gateway has, by sending "override" in place of its hash. A route for
// them beside each path would be half of all routes. So a host only holds its hash, and a filter on the listener hands it out.
const (
	// The filter also sets the hash on a host's 404. So a cluster-local host keeps its hash under a key that
	// the public ports do not read; otherwise that 404 would reveal the host.
	publicHashKey, localHashKey = "hash", "local_hash"

	overrideFilterName, probeHashFilterName = "hash_override", "probe_hash"
)

// WithProbeHash gives a host the hash that its probes are answered with. The public ports give it out only for AllTraffic.
func WithProbeHash(audience Audience, hash string) VirtualHostOption {
	key := localHashKey
	if audience == AllTraffic {
		key = publicHashKey
	}
	return func(host *routev3.VirtualHost) { setMetadata(host, key, hash) }
}

// settingHash puts the hash on the request, for the activator and the queue-proxy to echo. It sets
// the answer as well, so that an application need know nothing of probes.
func settingHash(role Role) *mutationv3.HeaderMutation {
	format := hostMetadata(publicHashKey)
	if !strings.HasPrefix(string(role), publicPrefix) {
		format += hostMetadata(localHashKey) // A host has one of the two.
	}
	set := []*mutationrulesv3.HeaderMutation{{Action: &mutationrulesv3.HeaderMutation_Append{
		Append: setFormatted(probe.HashHeader, format),
	}}}
	return &mutationv3.HeaderMutation{Mutations: &mutationv3.Mutations{RequestMutations: set, ResponseMutations: set}}
}

// probeHashFilter is for the probe ports. It is an upstream filter, so it sees only a backend's answers and none of the gateway's own.
func probeHashFilter() *hcmv3.HttpFilter {
	return httpFilter(probeHashFilterName, settingHash(Probing))
}

// addOverrideFilter is for the traffic ports, where other Knative components send their probes.
// Even unused it costs a request 3% more CPU, so scoped tables turn it off; see scopeFormat.
func addOverrideFilter(manager *hcmv3.HttpConnectionManager, role Role) {
	asksForHash := requestHeaderMatches(probe.HashHeader,
		&xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: knativeheader.HashValueOverride}})
	filter := httpFilter(overrideFilterName, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: extension(overrideFilterName, settingHash(role)),
		XdsMatcher:      skipWhen(negated(asksForHash)),
	})
	// A filter that sees an answer but not its request is not skipped. So this one comes before the policies and the
	// authorizer, which therefore sees the hash too. It is first of all, unless findTable has to find the host for it.
	position := 1 + slices.IndexFunc(manager.HttpFilters, func(f *hcmv3.HttpFilter) bool { return f.GetName() == metadataNamespace })
	manager.HttpFilters = slices.Insert(manager.HttpFilters, position, filter)
}
