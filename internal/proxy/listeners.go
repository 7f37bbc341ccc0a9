package proxy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	proxyprotocolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Certificates chooses a secret by the server name that a client asks for.
type Certificates struct {
	// ByName maps lower-case names, and wildcards such as *.example.com, to secrets.
	ByName map[string]string
	// Default is the secret for all other clients, who are turned away if it is empty.
	Default string

	leftOut bool
}

// LeftOut asks for a listener with neither chains for these nor a matcher, so that the caller can add its own; see Chains.
func (c Certificates) LeftOut() Certificates {
	return Certificates{Default: anyOneOf(c).Default, leftOut: true}
}

// entrance is what sets one listener apart from the others.
type entrance struct {
	port  uint16
	role  envoy.Role
	space envoy.Space
	// certificates is nil for plaintext.
	certificates *Certificates
}

func (e entrance) name() string {
	if e.space != envoy.SharedSpace {
		return GatewayPort{Target: e.port}.ListenerName()
	}
	return fmt.Sprint("listener_", e.port)
}

func withoutMergedHosts(cfg config.Config) *config.Config {
	cfg.GatewayAPI, cfg.KubernetesIngresses = false, false
	return &cfg
}

// Listeners returns a gateway's listeners, for its tier, apart from those of each GatewayPort.
func Listeners(cfg *config.Config, public, local Certificates, tier envoy.Tier) []*listenerv3.Listener {
	if tier == envoy.Plain136 {
		cfg = withRoomForAuthorizer(*cfg)
	}
	if tier != envoy.Scoped { // Such a gateway gets nothing of the Gateway API, or of Kubernetes' Ingresses.
		cfg = withoutMergedHosts(*cfg)
	}
	return []*listenerv3.Listener{
		newListener(cfg, tier, entrance{port: cfg.Ports.Public, role: envoy.PublicHTTP}),
		newListener(cfg, tier, entrance{port: cfg.Ports.Local, role: envoy.LocalHTTP}),
		newListener(cfg, tier, entrance{port: cfg.Ports.Probe, role: envoy.Probing}),
		newListener(cfg, tier, entrance{port: cfg.Ports.PublicTLS, role: envoy.PublicHTTPS, certificates: &public}),
		newListener(cfg, tier, entrance{port: cfg.Ports.LocalTLS, role: envoy.LocalHTTPS, certificates: &local}),
		newListener(cfg, tier, entrance{port: cfg.Ports.ProbeTLS, role: envoy.Probing, certificates: new(anyOneOf(public))}),
		counterListener(cfg.CounterSocket),
	}
}

// anyOneOf leaves one certificate for all names. A chain for each would double what certificates cost a gateway, for nothing:
// Knative's probes verify none, and ours check them on the ports that clients use.
func anyOneOf(all Certificates) Certificates {
	one := Certificates{Default: all.Default}
	if all.Default == "" {
		for _, secret := range all.ByName {
			one.Default = min(cmp.Or(one.Default, secret), secret)
		}
	}
	return one
}

// withRoomForAuthorizer makes a client's buffers as large as the part of a body that the authorizer sees. Envoy 1.36 gives the
// room that envoy.WithAuthorizationBody asks for only to the router, and would answer 413 before the request got there.
func withRoomForAuthorizer(cfg config.Config) *config.Config {
	if cfg.Authorization.Enabled() {
		cfg.Limits.ConnectionBufferBytes = max(cfg.Limits.ConnectionBufferBytes, cfg.Authorization.MaxBodyBytes)
		cfg.Limits.HTTP2WindowBytes = max(cfg.Limits.HTTP2WindowBytes, cfg.Authorization.MaxBodyBytes)
	}
	return &cfg
}

func newListener(cfg *config.Config, tier envoy.Tier, at entrance) *listenerv3.Listener {
	listener, certificates := bareListener(cfg, tier, at), at.certificates
	var generation Generation
	if tier == envoy.Scoped {
		lasting := bareListener(lastingSettings(*cfg), tier, at)
		if certificates != nil {
			addChains(lasting, Certificates{Default: "any"}, cfg, "")
		}
		generation = newGeneration(lasting, packedManager(listener))
	}
	switch {
	case certificates != nil:
		addChains(listener, *certificates, cfg, generation)
	case generation != "":
		chain := &listenerv3.FilterChain{Name: generation.chain("all"), Filters: generation.filters(listener)}
		listener.FilterChains[0].Name = generation.chain(placeholderChain)
		listener.FilterChains, listener.FilterChainMatcher = append(listener.FilterChains, chain), &xdsmatcherv3.Matcher{OnNoMatch: useChain(chain.GetName())}
	}
	return listener
}

// placeholderChain names the first of several chains, which the matcher never chooses. A listener must
// have a chain, and would drain if it were replaced when the first certificate comes.
const placeholderChain = "none"

// bareListener has one filter chain, with the connection manager.
func bareListener(cfg *config.Config, tier envoy.Tier, at entrance) *listenerv3.Listener {
	port, role := at.port, at.role
	listener := &listenerv3.Listener{
		Name:                          at.name(),
		Address:                       socketAddress(cfg.ListenAddresses[0].String(), port),
		FilterChains:                  chainOf(newManager(cfg, tier, at)),
		PerConnectionBufferLimitBytes: numberUnlessZero(cfg.Limits.ConnectionBufferBytes),
		ListenerFiltersTimeout:        durationUnlessZero(cfg.Limits.RequestHeadersTimeout),
		// Envoy frees a refused request only at the end of a turn of its loop, so a turn must not take in a whole flood.
		MaxConnectionsToAcceptPerSocketEvent: wrapperspb.UInt32(4),
		// A flood from outside must not keep the cluster's own callers, or probes of routes, from connecting.
		IgnoreGlobalConnLimit: !role.IsPublic(),
	}
	for _, address := range cfg.ListenAddresses[1:] {
		listener.AdditionalAddresses = append(listener.AdditionalAddresses, &listenerv3.AdditionalAddress{Address: socketAddress(address.String(), port)})
	}
	if role != envoy.Probing { // This finds a client that has vanished, and keeps a load balancer from forgetting one that has not.
		listener.TcpKeepalive = keepalive(60, 15, 8)
	}
	if role != envoy.Probing && !cfg.OtherKernel { // Each connection inherits it.
		listener.SocketOptions = []*corev3.SocketOption{boundUnsent()}
	}

	addFilter := func(name string, filter proto.Message) {
		listener.ListenerFilters = append(listener.ListenerFilters, &listenerv3.ListenerFilter{
			Name: "envoy.filters.listener." + name, ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: wire.Pack(filter)},
		})
	}
	if cfg.ProxyProtocol && role.IsPublic() {
		addFilter("proxy_protocol", &proxyprotocolv3.ProxyProtocol{})
	}
	// A request's timeout begins only with its first byte. The inspector waits for that, under the filters' timeout, so the public
	// plaintext port has it too, and it passes whatever is not TLS. Envoy's inspector of HTTP is not hardened against hostile clients.
	// Callers in the cluster may keep a connection that they have not used yet.
	if at.certificates != nil || role.IsPublic() {
		addFilter("tls_inspector", &tlsinspectorv3.TlsInspector{})
	}
	return listener
}

func chainOf(manager *hcmv3.HttpConnectionManager) []*listenerv3.FilterChain {
	return []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
		Name: "envoy.filters.network.http_connection_manager", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: wire.Pack(manager)},
	}}}}
}

// addChains terminates TLS. Envoy drains the connections of a filter chain that changes, so each secret
// has a chain that never does, and only the matcher knows the names.
func addChains(listener *listenerv3.Listener, certificates Certificates, cfg *config.Config, generation Generation) {
	listener.FilterChains[0].Name = generation.chain(placeholderChain)
	if certificates.leftOut {
		return
	}
	chains, secrets := ChainsOf(listener, cfg), slices.Collect(maps.Values(certificates.ByName))
	var otherwise *xdsmatcherv3.Matcher_OnMatch
	if certificates.Default != "" {
		secrets, otherwise = append(secrets, certificates.Default), chains.Use(certificates.Default)
	}
	slices.Sort(secrets)
	listener.FilterChainMatcher = chains.Matcher(certificates.ByName, otherwise)
	for _, secret := range slices.Compact(secrets) {
		listener.FilterChains = append(listener.FilterChains, chains.New(secret, secret))
	}
}
