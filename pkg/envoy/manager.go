package envoy

import (
	"time"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	healthv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/health_check/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	codecv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/upstream_codec/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// ManagerOption adds one feature to a connection manager. Filters run in the order of their options.
type ManagerOption func(*hcmv3.HttpConnectionManager)

// NewConnectionManager returns the HTTP side of a listener, routing by the plain table.
func NewConnectionManager(role Role, opts ...ManagerOption) *hcmv3.HttpConnectionManager {
	// internal_address_config stays unset: it would let clients ask for retries with x-envoy-* headers.
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:        "ingress_http",
		StreamIdleTimeout: durationpb.New(0),
		RouteSpecifier:    &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: PlainTable, ConfigSource: awaitedFromADS()}},
	}
	setEarly(manager, RoleHeader, string(role))
	for _, opt := range opts {
		opt(manager)
	}
	var upstream *hcmv3.HttpFilter
	if role == Probing {
		admitOnlyProbes(manager)
		upstream = probeHashFilter()
	} else {
		addOverrideFilter(manager, role)
		// This one is there even while no host uses it, because a change to a listener drains its connections.
		// Probes do without: they are repeated anyway, and should not wait.
		upstream = proxyErrorFilter(manager.GetScopedRoutes() != nil)
	}
	router := &routerv3.Router{UpstreamHttpFilters: []*hcmv3.HttpFilter{upstream, httpFilter("envoy.filters.http.upstream_codec", &codecv3.UpstreamCodec{})}}
	manager.HttpFilters = append(manager.HttpFilters, httpFilter("envoy.filters.http.router", router))
	return manager
}

// policyFilters are the filters behind the options of virtual hosts, in the order in which they run.
// Every table turns them off, so a request pays for one only if its host configures it.
// Preflights carry no credentials, and those who are refused must not use up a host's rate limit.
var policyFilters = []*hcmv3.HttpFilter{
	varyFilter(),
	compressionFilter(false),
	corsFilter(),
	accessFilter(sourceFilterName),
	rateLimitFilter(clientRateLimitFilterName),
	accessFilter(claimsFilterName), // WithIssuers puts the token filter before it.
	rateLimitFilter(rateLimitFilterName),
	declaredBodyFilter(),
	countedBodyFilter(),
	grpcWebFilter(),
}

// WithHostPolicies installs the filters behind options such as WithCORS and WithRateLimit. They are
// there even while no host uses them, because a change to a listener drains its connections.
func WithHostPolicies() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		for _, filter := range policyFilters {
			if filter.GetName() == compressionFilterName {
				filter = compressionFilter(manager.GetScopedRoutes() != nil)
			}
			manager.HttpFilters = append(manager.HttpFilters, proto.CloneOf(filter))
		}
		allocated(&manager.LocalReplyConfig).Mappers = append(manager.GetLocalReplyConfig().GetMappers(), declaredBodyReply())
	}
}

// WithWebsockets allows upgrades, and with overHTTP2 their extended CONNECT form too.
func WithWebsockets(overHTTP2 bool) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.UpgradeConfigs = []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}}
		allocated(&manager.Http2ProtocolOptions).AllowConnect = overHTTP2
	}
}

// WithHealthCheck answers one URL from the worker threads: 200, or 503 once the gateway is draining.
func WithHealthCheck(host, path string) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.HttpFilters = append(manager.HttpFilters, httpFilter("envoy.filters.http.health_check", &healthv3.HealthCheck{
			PassThroughMode: wrapperspb.Bool(false),
			Headers:         []*routev3.HeaderMatcher{header(":path", exactly(path)), header(":authority", exactly(host))},
		}))
	}
}

// WithClientAddress says where the client's address is found: in the connection, or so many hops into X-Forwarded-For.
func WithClientAddress(useRemote bool, trustedHops uint32) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.UseRemoteAddress = wrapperspb.Bool(useRemote)
		manager.XffNumTrustedHops = trustedHops
	}
}

// WithStreamIdleTimeout ends requests that are silent for so long. Zero never does.
func WithStreamIdleTimeout(timeout time.Duration) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) { manager.StreamIdleTimeout = durationpb.New(timeout) }
}

// WithoutServerHeader leaves the server header as the application sent it.
func WithoutServerHeader() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.ServerHeaderTransformation = hcmv3.HttpConnectionManager_PASS_THROUGH
	}
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: pack(config)}}
}

func setEarly(manager *hcmv3.HttpConnectionManager, name, format string) {
	mutateEarly(manager, &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_Append{Append: setFormatted(name, format)}})
}

func removeEarly(manager *hcmv3.HttpConnectionManager, name string) {
	mutateEarly(manager, &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_Remove{Remove: name}})
}

// mutateEarly changes a request's headers before it is routed.
func mutateEarly(manager *hcmv3.HttpConnectionManager, mutation *mutationrulesv3.HeaderMutation) {
	manager.EarlyHeaderMutationExtensions = append(manager.EarlyHeaderMutationExtensions,
		extension("envoy.http.early_header_mutation.header_mutation", &mutationv3.HeaderMutation{Mutations: []*mutationrulesv3.HeaderMutation{mutation}}))
}
