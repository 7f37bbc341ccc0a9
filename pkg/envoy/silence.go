package envoy

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/http_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Linux's numbers for a socket option, whatever system this is compiled for.
const (
	tcpLevel       = 6
	tcpUserTimeout = 18
)

// WithClientKeepalive probes a client's connection after a minute of silence. That finds a client that has
// vanished, and keeps a load balancer from forgetting one that has not.
func WithClientKeepalive() ListenerOption {
	return func(listener *listenerv3.Listener) { listener.TcpKeepalive = keepalive(60, 15, 8) }
}

// WithFirstByteTimeout closes a plaintext connection on which nothing is sent. A request's timeout begins only with
// its first byte, so this adds a listener filter that waits for it, for as long as WithConnectionLimits allows.
func WithFirstByteTimeout() ListenerOption {
	return func(listener *listenerv3.Listener) {
		listener.ListenerFilters = append(listener.ListenerFilters,
			listenerFilter("envoy.filters.listener.http_inspector", &inspectorv3.HttpInspector{}))
	}
}

// WithStreamIdleTimeoutOnlyInOverload lets requests be silent for a year. A gateway that is out of memory shortens its
// timeouts, to be rid of streams that nobody reads, and it cannot shorten one that is off.
func WithStreamIdleTimeoutOnlyInOverload() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.StreamIdleTimeout = durationpb.New(365 * 24 * time.Hour)
		// Only this one runs once a whole response waits in the gateway for an HTTP/2 client to take it.
		manager.StreamFlushTimeout = durationpb.New(5 * time.Minute)
	}
}

// WithBackendKeepalive closes a connection 30 s after its server has vanished, unless data is unacknowledged:
// Linux then sends no probes, and retransmits for a quarter of an hour.
func WithBackendKeepalive() ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		cluster.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{TcpKeepalive: keepalive(15, 5, 3)}
	}
}

// WithSilenceTimeout closes a connection whose server has taken none of the data waiting for it for so long, whether
// it has vanished or merely does not read. Zero never does.
func WithSilenceTimeout(timeout time.Duration) ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		if timeout > 0 {
			cluster.UpstreamBindConfig = &corev3.BindConfig{SocketOptions: []*corev3.SocketOption{{
				Level: tcpLevel, Name: tcpUserTimeout, Value: &corev3.SocketOption_IntValue{IntValue: timeout.Milliseconds()},
			}}}
		}
	}
}

func keepalive(quietSeconds, intervalSeconds, probes uint32) *corev3.TcpKeepalive {
	return &corev3.TcpKeepalive{
		KeepaliveTime: wrapperspb.UInt32(quietSeconds), KeepaliveInterval: wrapperspb.UInt32(intervalSeconds), KeepaliveProbes: wrapperspb.UInt32(probes),
	}
}
