package proxy

import (
	"maps"
	"net/http"
	"slices"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
	knativeheader "knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/envoy"
)

const overrideFilterName, probeHashFilterName = "hash_override", "probe_hash"

// admitOnlyProbes answers 404 to all other requests, and marks every answer that the gateway makes up itself with its cause.
func admitOnlyProbes(manager *hcmv3.HttpConnectionManager) {
	var conditions []*rbacv3.Principal
	required := probe.Headers()
	for _, name := range slices.Sorted(maps.Keys(required)) {
		conditions = append(conditions, wire.SentWith(wire.Header(name, wire.Exactly(required[name]))))
	}
	onlyProbes := wire.Requirement{Rule: "only-probes", Who: wire.AllOf(conditions...)}
	manager.HttpFilters = append(manager.HttpFilters, wire.HTTPFilter("only_probes", wire.Requiring(onlyProbes).GetRbac()))
	manager.LocalReplyConfig = &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter: answered(http.StatusForbidden), StatusCode: wrapperspb.UInt32(http.StatusNotFound), Body: wire.Inline("only probes are served here"),
	}, {
		Filter:       &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_NotHealthCheckFilter{}},
		HeadersToAdd: []*corev3.HeaderValueOption{wire.SetFormatted(probe.HashHeader, probe.LocalReplyPrefix+"%RESPONSE_CODE_DETAILS%")},
	}}}
}

// settingHash puts the hash on the request, for the activator and the queue-proxy to echo. It sets
// the answer as well, so that an application need know nothing of probes.
func settingHash(role envoy.Role) *mutationv3.HeaderMutation {
	format := wire.HostMetadata(wire.PublicHashKey)
	if !role.IsPublic() {
		format += wire.HostMetadata(wire.LocalHashKey) // A host has one of the two.
	}
	set := []*mutationrulesv3.HeaderMutation{wire.Setting(wire.SetFormatted(probe.HashHeader, format))}
	return &mutationv3.HeaderMutation{Mutations: &mutationv3.Mutations{RequestMutations: set, ResponseMutations: set}}
}

// probeHashFilter is for the probe ports. It is an upstream filter, so it sees only a backend's answers and none of the gateway's own.
func probeHashFilter() *hcmv3.HttpFilter {
	return wire.HTTPFilter(probeHashFilterName, settingHash(envoy.Probing))
}

// overrideFilter is for the traffic ports, where other Knative components send K-Network-Hash: override to ask which version
// of an Ingress a gateway has. Even unused it costs a request 3% more CPU, so scoped tables turn it off; see scopeFormat.
func overrideFilter(role envoy.Role) *hcmv3.HttpFilter {
	asksForHash := wire.RequestHeaderMatches(probe.HashHeader,
		&xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: knativeheader.HashValueOverride}})
	return wire.HTTPFilter(overrideFilterName, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: wire.Extension(overrideFilterName, settingHash(role)),
		XdsMatcher:      wire.SkipWhen(wire.Negated(asksForHash)),
	})
}
