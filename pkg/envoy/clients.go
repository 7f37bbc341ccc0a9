package envoy

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// WithOrdinaryClients accepts what HTTP allows and Envoy by default refuses or drops.
// An HTTP/1.0 request that names no host is for defaultHost.
func WithOrdinaryClients(defaultHost string) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.StripTrailingHostDot = true
		manager.HttpProtocolOptions = &corev3.Http1ProtocolOptions{
			AcceptHttp_10:         true,
			DefaultHostForHttp_10: defaultHost,
			AllowCustomMethods:    true,
			EnableTrailers:        true,
			// An upgrade is only an offer, so one to anything but websocket is declined rather than answered 403.
			// Envoy's expressions have no negation; this one tells them apart by the first letters.
			IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{matching(`(?i)(websocket.|web[^s]|we[^b]|w[^e]|[^w]).*`)},
		}
	}
}

// WithSharedConnections is for a listener whose peers are proxies. One client's malformed request
// then ends only its own HTTP/2 stream, and not the connection that others share.
func WithSharedConnections() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		allocated(&manager.Http2ProtocolOptions).OverrideStreamErrorOnInvalidHttpMessage = wrapperspb.Bool(true)
	}
}

// WithSchemeFromProxyPort sets X-Forwarded-Proto to https if the PROXY header says that the client
// dialled port 443, so the balancer has ended TLS. Envoy 1.36 and 1.37 ignore it.
func WithSchemeFromProxyPort() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.ForwardProtoConfig = &hcmv3.ForwardProtoConfig{HttpsDestinationPorts: []uint32{httpsPort}}
	}
}

// WithTrailers passes trailers to and from a cluster over HTTP/1.1 too. It comes after the choice of protocol.
func WithTrailers() ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		editProtocol(cluster, func(options *httpv3.HttpProtocolOptions) {
			if http1 := http1Of(options); http1 != nil {
				http1.EnableTrailers = true
			}
		})
	}
}
