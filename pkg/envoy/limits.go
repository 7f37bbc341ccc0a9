package envoy

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// maxHeaderCount replaces Envoy's 100, which cookies and tracing headers can pass. Limits.HeaderBytes bounds the memory.
const maxHeaderCount = 1000

// Limits bound what one connection or request can make the gateway keep. A zero leaves Envoy's default.
type Limits struct {
	// BufferBytes is how much may wait on a connection for a peer that does not read.
	BufferBytes uint32
	// WindowBytes is the same for an HTTP/2 stream, and also how much its sender may have in flight.
	WindowBytes uint32
	// HeaderBytes is for all the headers of a request or a response. It is rounded up to a KiB.
	HeaderBytes uint32
	// HeadersTimeout is how long a client may take over a PROXY header, a TLS handshake or a request's headers.
	HeadersTimeout time.Duration
	// IdleTimeout closes a connection that has no request.
	IdleTimeout time.Duration
}

// WithRequestLimits applies limits to clients' requests.
func WithRequestLimits(limits Limits) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.RequestHeadersTimeout = durationUnlessZero(limits.HeadersTimeout)
		manager.MaxRequestHeadersKb = limits.headerKiB()
		common := allocated(&manager.CommonHttpProtocolOptions)
		common.MaxHeadersCount, common.IdleTimeout = wrapperspb.UInt32(maxHeaderCount), durationUnlessZero(limits.IdleTimeout)
		limits.applyToHTTP2(allocated(&manager.Http2ProtocolOptions))
	}
}

// WithMaxStreams limits the requests that one HTTP/2 connection may have open. Zero leaves Envoy's 1,024.
func WithMaxStreams(streams uint32) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		allocated(&manager.Http2ProtocolOptions).MaxConcurrentStreams = numberUnlessZero(streams)
	}
}

// WithConnectionLimits applies limits to clients' connections. It comes after WithTLS.
func WithConnectionLimits(limits Limits) ListenerOption {
	return func(listener *listenerv3.Listener) {
		listener.PerConnectionBufferLimitBytes = numberUnlessZero(limits.BufferBytes)
		// Envoy frees a refused request only at the end of a turn of its loop, so a turn must not take in a whole flood.
		listener.MaxConnectionsToAcceptPerSocketEvent = wrapperspb.UInt32(4)
		listener.ListenerFiltersTimeout = durationUnlessZero(limits.HeadersTimeout)
		for _, chain := range listener.FilterChains {
			if chain.TransportSocket != nil {
				chain.TransportSocketConnectTimeout = durationUnlessZero(limits.HeadersTimeout)
			}
		}
	}
}

// WithoutConnectionLimit keeps a listener open when others have used up the bootstrap's limit on connections.
func WithoutConnectionLimit() ListenerOption {
	return func(listener *listenerv3.Listener) { listener.IgnoreGlobalConnLimit = true }
}

// WithResponseLimits applies limits to a cluster's connections and responses. It comes after the choice of protocol.
func WithResponseLimits(limits Limits) ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		cluster.PerConnectionBufferLimitBytes = numberUnlessZero(limits.BufferBytes)
		editProtocol(cluster, func(options *httpv3.HttpProtocolOptions) {
			options.CommonHttpProtocolOptions = &corev3.HttpProtocolOptions{
				MaxHeadersCount: wrapperspb.UInt32(maxHeaderCount), MaxResponseHeadersKb: limits.headerKiB(), IdleTimeout: durationUnlessZero(limits.IdleTimeout),
			}
			if http2 := http2Of(options); http2 != nil {
				limits.applyToHTTP2(http2)
				// Clients share this connection. With a smaller window, a few who do not read would stall all the others.
				http2.InitialConnectionWindowSize = numberUnlessZero(limits.WindowBytes * streamsPerConnection)
			}
		})
	}
}

// WithMaxRequests answers 503 at once while so many requests to the cluster are unfinished. Zero changes nothing.
func WithMaxRequests(requests uint32) ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		if requests > 0 {
			// Envoy opens a connection for a request before it checks this limit, so the limit on those that wait for
			// one bounds the spare connections. A limit on connections would not do: idle ones count against it,
			// and those of one worker could leave none for another.
			breaker, waiting := cluster.CircuitBreakers.Thresholds[0], max(requests/2, min(requests, 1024))
			breaker.MaxRequests, breaker.MaxPendingRequests = wrapperspb.UInt32(requests), wrapperspb.UInt32(waiting)
		}
	}
}

func (l Limits) headerKiB() *wrapperspb.UInt32Value {
	return numberUnlessZero((l.HeaderBytes + 1023) / 1024)
}

func (l Limits) applyToHTTP2(options *corev3.Http2ProtocolOptions) {
	options.InitialStreamWindowSize = numberUnlessZero(l.WindowBytes)
	// One header, such as Cookie, may take it all. Envoy accepts only this range here.
	if kiB := l.headerKiB().GetValue(); kiB >= 64 {
		options.MaxHeaderFieldSizeKb = wrapperspb.UInt32(min(kiB, 256))
	}
}

func numberUnlessZero(n uint32) *wrapperspb.UInt32Value {
	if n == 0 {
		return nil
	}
	return wrapperspb.UInt32(n)
}

func durationUnlessZero(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
