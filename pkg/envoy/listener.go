package envoy

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	proxyprotocolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
)

// ListenerOption adds one feature to a listener.
type ListenerOption func(*listenerv3.Listener)

// NewListener returns a listener on one port of at least one address.
func NewListener(addresses []netip.Addr, port uint16, manager *hcmv3.HttpConnectionManager, opts ...ListenerOption) *listenerv3.Listener {
	listener := &listenerv3.Listener{
		Name:    fmt.Sprintf("listener_%d", port),
		Address: socketAddress(addresses[0].String(), port),
		FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
			Name:       "envoy.filters.network.http_connection_manager",
			ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(manager)},
		}}}},
	}
	for _, address := range addresses[1:] {
		listener.AdditionalAddresses = append(listener.AdditionalAddresses,
			&listenerv3.AdditionalAddress{Address: socketAddress(address.String(), port)})
	}
	for _, opt := range opts {
		opt(listener)
	}
	return listener
}

// WithProxyProtocol requires a PROXY header before anything else on a connection.
func WithProxyProtocol() ListenerOption {
	return func(listener *listenerv3.Listener) {
		listener.ListenerFilters = slices.Insert(listener.ListenerFilters, 0,
			listenerFilter("envoy.filters.listener.proxy_protocol", &proxyprotocolv3.ProxyProtocol{}))
	}
}

// Certificates chooses a secret by the server name that a client asks for.
type Certificates struct {
	// ByName maps lower-case names, and wildcards such as *.example.com, to secrets.
	ByName map[string]string
	// Default is the secret for all other clients, who are turned away if it is empty.
	Default      string
	CipherSuites []string
}

// WithTLS terminates TLS. Envoy drains the connections of a filter chain that changes, so each secret
// has a chain that never does, and only the matcher knows the names.
func WithTLS(certificates Certificates) ListenerOption {
	return func(listener *listenerv3.Listener) {
		listener.ListenerFilters = append(listener.ListenerFilters,
			listenerFilter("envoy.filters.listener.tls_inspector", &inspectorv3.TlsInspector{}))

		secrets := slices.Collect(maps.Values(certificates.ByName))
		if certificates.Default != "" {
			secrets = append(secrets, certificates.Default)
		}
		slices.Sort(secrets)
		listener.FilterChainMatcher = certificates.matcher()

		// A listener must have a chain, and would drain if it were replaced when the first certificate comes.
		// The matcher never chooses this one.
		placeholder := listener.FilterChains[0]
		placeholder.Name = "none"
		for _, secret := range slices.Compact(secrets) {
			listener.FilterChains = append(listener.FilterChains, &listenerv3.FilterChain{
				Name: secret, Filters: placeholder.Filters, TransportSocket: serverTLS(secret, certificates.CipherSuites),
			})
		}
	}
}

func listenerFilter(name string, config proto.Message) *listenerv3.ListenerFilter {
	return &listenerv3.ListenerFilter{Name: name, ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: pack(config)}}
}
