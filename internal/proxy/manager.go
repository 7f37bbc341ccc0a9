package proxy

import (
	"net/http"
	"regexp"
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	healthv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/health_check/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	codecv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/upstream_codec/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// unnamedHost is the host of an HTTP/1.0 request that has none. In practice only the wildcard * serves it.
const unnamedHost = "unnamed.invalid"

// newManager returns the HTTP side of a listener. Filters run in the order in which they are added.
func newManager(cfg *config.Config, tier envoy.Tier, at entrance) *hcmv3.HttpConnectionManager {
	limits, role := cfg.Limits, at.role
	// internal_address_config stays unset: it would let clients ask for retries with x-envoy-* headers.
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:            "ingress_http",
		StreamIdleTimeout:     durationpb.New(0),
		RouteSpecifier:        &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: PlainTable, ConfigSource: awaitedFromADS()}},
		RequestHeadersTimeout: durationUnlessZero(limits.RequestHeadersTimeout),
		MaxRequestHeadersKb:   numberUnlessZero(inKiB(limits.HeaderBytes)),
		Http2ProtocolOptions:  http2Limits(limits.HTTP2WindowBytes, limits.HeaderBytes),
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
			MaxHeadersCount: wrapperspb.UInt32(maxHeaderCount), IdleTimeout: durationUnlessZero(limits.ConnectionIdleTimeout),
		},
	}
	if role != envoy.Probing { // This looks at every header, so it comes before the gateway adds its own.
		removeForgeries(manager, cfg, role)
	}
	setEarly(manager, envoy.RoleHeader, roleFormat(role, cfg))
	if at.space != envoy.SharedSpace && at.certificates != nil {
		removeEarly(manager, envoy.ServerNameHeader) // A client that gives no name would otherwise keep its own value.
		setEarly(manager, envoy.ServerNameHeader, "%REQUESTED_SERVER_NAME%")
	}
	if role == envoy.LocalHTTP {
		answerHealthChecks(manager, wire.Exactly(probe.HealthHost))
	} else if role.IsPublic() { // A balancer names the pod or the node by its address, or over HTTP/1.0 not at all.
		answerHealthChecks(manager, wire.Matching(`[\d.:]+|\[[!-~]*|`+regexp.QuoteMeta(unnamedHost)))
	}
	if tier == envoy.Scoped {
		useScopedRoutes(manager, cfg, at.space)
	}

	// The probe listeners get no policies, authorizer or log. Nor do they retry a proxy's error: probes are repeated anyway.
	upstream := probeHashFilter()
	if role == envoy.Probing {
		manager.ServerName = tier.ServerName()
		admitOnlyProbes(manager)
	} else {
		upstream = envoy.ProxyErrorFilter(tier)
		acceptClients(manager, cfg, role)
		identifyClient(manager, cfg, role)
		addPolicies(manager, cfg, tier, role)
		observe(manager, cfg, tier, role)
	}
	router := &routerv3.Router{UpstreamHttpFilters: []*hcmv3.HttpFilter{upstream, wire.HTTPFilter("envoy.filters.http.upstream_codec", &codecv3.UpstreamCodec{})}}
	manager.HttpFilters = append(manager.HttpFilters, wire.HTTPFilter("envoy.filters.http.router", router))
	return manager
}

// roleFormat lets a probe name a space. Its first lookup misses anyway, and the second goes by the role.
func roleFormat(role envoy.Role, cfg *config.Config) string {
	if role == envoy.Probing && cfg.GatewayAPI {
		return string(role.InSpace("%REQ(" + envoy.SpaceHeader + ")%"))
	}
	return string(withClientSource(role, cfg))
}

const healthFilterName = "envoy.filters.http.health_check"

// answerHealthChecks has the worker threads answer /ready on some hosts: 200, or 503 once the gateway is draining.
func answerHealthChecks(manager *hcmv3.HttpConnectionManager, hosts *matcherv3.StringMatcher) {
	manager.HttpFilters = append(manager.HttpFilters, wire.HTTPFilter(healthFilterName, &healthv3.HealthCheck{
		PassThroughMode: wrapperspb.Bool(false),
		Headers:         []*routev3.HeaderMatcher{wire.Header(":path", wire.Exactly("/ready")), wire.Header(":authority", hosts)},
	}))
}

// acceptClients takes what HTTP allows and Envoy by default refuses or drops.
func acceptClients(manager *hcmv3.HttpConnectionManager, cfg *config.Config, role envoy.Role) {
	manager.StripTrailingHostDot = true
	manager.UpgradeConfigs = []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}}
	manager.HttpProtocolOptions = &corev3.Http1ProtocolOptions{
		AcceptHttp_10: true, DefaultHostForHttp_10: unnamedHost, AllowCustomMethods: true, EnableTrailers: true,
		// An upgrade is only an offer, so one to anything but websocket is declined rather than answered 403.
		// Envoy's expressions have no negation; this one tells them apart by the first letters.
		IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{wire.Matching(`(?i)(websocket.|web[^s]|we[^b]|w[^e]|[^w]).*`)},
	}
	if role == envoy.LocalHTTP { // A health checker may send GET /ready with no host, and a second hop's websocket may be HTTP/2.
		manager.HttpProtocolOptions.DefaultHostForHttp_10, manager.Http2ProtocolOptions.AllowConnect = probe.HealthHost, true
	}
	if role.IsPublic() {
		manager.Http2ProtocolOptions.MaxConcurrentStreams = numberUnlessZero(cfg.Limits.HTTP2Streams)
	}
	// Many clients share a second hop's connection, or a balancer's. One malformed request must end only its own stream.
	if role == envoy.LocalHTTP || cfg.TrustedHops > 0 {
		manager.Http2ProtocolOptions.OverrideStreamErrorOnInvalidHttpMessage = wrapperspb.Bool(true)
	}
	if manager.StreamIdleTimeout = durationpb.New(cfg.StreamIdleTimeout); cfg.StreamIdleTimeout == 0 {
		// A gateway that is out of memory shortens its timeouts, to be rid of streams that nobody reads, and it cannot shorten one that is off.
		// Only the second runs once a whole response waits in the gateway for an HTTP/2 client to take it.
		manager.StreamIdleTimeout, manager.StreamFlushTimeout = durationpb.New(365*24*time.Hour), durationpb.New(5*time.Minute)
	}
	if cfg.NormalizePaths { // The application gets that path too. An escaped slash stays as it is.
		manager.NormalizePath, manager.MergeSlashes = wrapperspb.Bool(true), cfg.MergeSlashes
	}
	if cfg.HideServerHeader {
		manager.ServerHeaderTransformation = hcmv3.HttpConnectionManager_PASS_THROUGH
	}
}

func addPolicies(manager *hcmv3.HttpConnectionManager, cfg *config.Config, tier envoy.Tier, role envoy.Role) {
	// A filter that sees an answer but not its request is not skipped. So the one for the hash comes before the policies and
	// the authorizer, which therefore sees the hash too. It is first of all, unless findTable has to find the host for it.
	position := 0
	if tier == envoy.Scoped {
		position = len(manager.HttpFilters)
	}
	manager.HttpFilters = slices.Insert(manager.HttpFilters, position, overrideFilter(role))

	listener := envoy.Listener{Tier: tier, Role: withClientSource(role, cfg), BehindBalancer: cfg.BehindBalancer()}
	manager.HttpFilters = append(manager.HttpFilters, listener.PolicyFilters(discovered(TokenFilter(nil)))...)
	manager.LocalReplyConfig = localReplies(cfg.MergesHosts())
	if cfg.NormalizePaths { // Of the filters that can refuse a request, this one costs the others least.
		hasDot := wire.Header(":path", &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Contains{Contains: "."}}) // That spares many the expression.
		hidesDots := wire.Header(":path", wire.Matching(urlpath.HiddenDots(`\C*`)))
		manager.HttpFilters = append(manager.HttpFilters, wire.HTTPFilter("hidden_dots", wire.Aborting(http.StatusBadRequest, hasDot, hidesDots)))
	}
	// The authorizer comes after the policies, since preflights carry no credentials.
	var none config.Authorization
	manager.HttpFilters = append(manager.HttpFilters, discovered(identityFilter(none)), discovered(authorizerFilter(none)), sessionCookieFilter())
}

// discovered stands for a filter that gateways are sent by itself, with the name and the type of this one.
// A new version of it then applies to the next request of every connection, and drains none.
func discovered(like *corev3.TypedExtensionConfig) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: like.GetName(), ConfigType: &hcmv3.HttpFilter_ConfigDiscovery{ConfigDiscovery: extensionSource(like.GetTypedConfig())}}
}

func extensionSource(like *anypb.Any) *corev3.ExtensionConfigSource {
	return &corev3.ExtensionConfigSource{TypeUrls: []string{like.GetTypeUrl()}, ConfigSource: awaitedFromADS()}
}

func observe(manager *hcmv3.HttpConnectionManager, cfg *config.Config, tier envoy.Tier, role envoy.Role) {
	owner := ownerFormat(cfg)
	if cfg.AccessLog.Enabled {
		removeEarly(manager, originalHostHeader)
		manager.AccessLog = append(manager.AccessLog, accessLog(cfg.AccessLog, role, owner))
	}
	if cfg.CountFailures && tier == envoy.Scoped {
		manager.AccessLog = append(manager.AccessLog, failureCounters(owner)...)
	}
	if cfg.Tracing.Host != "" {
		manager.Tracing = tracingTo(cfg.Tracing)
	}
}
