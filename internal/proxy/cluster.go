package proxy

import (
	"net/netip"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	dnscommonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/common/dns/v3"
	dnsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dns/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

// Cluster describes a server that gateways send requests to. It is found in the first of these ways that is set:
// by the load assignment Endpoints, at Host, or at Address. With none, it answers every request with 503.
type Cluster struct {
	Name      string
	Endpoints string
	// Host is looked up in DNS. Without Balanced, Envoy tries its addresses in turn, so that either IP family works.
	Host string
	Port uint16
	// Balanced spreads requests over all of the Host's addresses in one IP family, or the other if it has none in that.
	Balanced, PreferIPv6 bool
	Address              netip.AddrPort

	Protocol Protocol
	// LeastRequest prefers the endpoints with the fewest unfinished requests. Without it they take turns.
	LeastRequest bool
	// Peer is nil for plaintext.
	Peer *Peer
	// Limits is nil for the gateway's own servers.
	Limits *BackendLimits
}

// Protocol is the HTTP version that a cluster speaks.
type Protocol string

// The protocols. ClientProtocol is whichever the client speaks, so that both websockets and gRPC get through.
const (
	HTTP1          Protocol = "http1"
	HTTP2          Protocol = "http2"
	ClientProtocol Protocol = "auto"
)

// BackendLimits is the part of the settings that clusters show, so that a change to the rest encodes none again.
type BackendLimits struct {
	BufferBytes, WindowBytes, HeaderBytes uint32
	// Requests is how many may be unfinished before the next gets 503 at once.
	Requests uint32
	// Silence closes a connection whose server has taken none of the data waiting for it, whether it has vanished or merely does not read.
	Idle, Silence time.Duration
	OtherKernel   bool
}

// BackendLimitsOf returns that part.
func BackendLimitsOf(cfg *config.Config) BackendLimits {
	l := cfg.Limits
	return BackendLimits{l.ConnectionBufferBytes, l.BackendHTTP2WindowBytes, l.HeaderBytes, l.RequestsPerService, l.BackendIdleTimeout, l.BackendSilenceTimeout, cfg.OtherKernel}
}

// streamsPerConnection keeps a burst under a server's stream limit, which Envoy learns only after it has begun to send.
const streamsPerConnection = 100

// Build returns the cluster. What retries need of one is always there, so that turning them on changes only virtual hosts.
func (c Cluster) Build() *clusterv3.Cluster {
	// Knative holds requests through a cold start and limits concurrency itself; Envoy's 1,024 is too few.
	plenty, never := wrapperspb.UInt32(100_000), wrapperspb.UInt32(0)
	cluster := &clusterv3.Cluster{
		Name:           c.Name,
		ConnectTimeout: durationpb.New(5 * time.Second),
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxConnections: plenty, MaxPendingRequests: plenty, MaxRequests: plenty, MaxRetries: plenty,
		}}},
		// Only failed connections eject a pod, never a status that it sends.
		OutlierDetection: &clusterv3.OutlierDetection{
			SplitExternalLocalOriginErrors:     true,
			ConsecutiveLocalOriginFailure:      wrapperspb.UInt32(5),
			MaxEjectionPercent:                 wrapperspb.UInt32(50),
			EnforcingConsecutive_5Xx:           never,
			EnforcingConsecutiveGatewayFailure: never,
			EnforcingSuccessRate:               never,
			EnforcingLocalOriginSuccessRate:    never,
		},
	}
	c.setDiscovery(cluster)
	if c.LeastRequest {
		// With Envoy's two draws, one slow pod of three would still get a ninth of the requests. With a look at all pods a dead
		// one, which has no request, would be the only choice, and a retry could not avoid it.
		cluster.LbPolicy = clusterv3.Cluster_LEAST_REQUEST
		cluster.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{ChoiceCount: wrapperspb.UInt32(3)}}
	}
	if c.Peer != nil {
		cluster.TransportSocket = clientTLS(c.Peer, c.Protocol)
	}
	if c.Limits != nil {
		c.Limits.applyTo(cluster)
	}
	if c.Limits != nil && !c.Limits.OtherKernel {
		cluster.UpstreamBindConfig = &corev3.BindConfig{SocketOptions: c.socketOptions()}
	}
	if c.Limits != nil || c.Protocol == HTTP2 {
		cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": wire.Pack(c.protocolOptions())}
	}
	return cluster
}

func (c Cluster) setDiscovery(cluster *clusterv3.Cluster) {
	switch {
	case c.Endpoints != "":
		cluster.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS}
		cluster.EdsClusterConfig = &clusterv3.Cluster_EdsClusterConfig{EdsConfig: fromADS()}
		if c.Endpoints != c.Name {
			cluster.EdsClusterConfig.ServiceName = c.Endpoints
		}
	case c.Host != "":
		dns := &dnsv3.DnsCluster{DnsFailureRefreshRate: &dnsv3.DnsCluster_RefreshRate{BaseInterval: durationpb.New(time.Second), MaxInterval: durationpb.New(10 * time.Second)}}
		// A balanced cluster waits for its first lookup, so that it is never without an address, but holds up other clusters meanwhile.
		switch {
		case !c.Balanced:
			dns.AllAddressesInSingleEndpoint, dns.DnsLookupFamily, cluster.WaitForWarmOnInit = true, dnscommonv3.DnsLookupFamily_ALL, wrapperspb.Bool(false)
		case !c.PreferIPv6:
			dns.DnsLookupFamily = dnscommonv3.DnsLookupFamily_V4_PREFERRED
		default:
			dns.DnsLookupFamily = dnscommonv3.DnsLookupFamily_AUTO
		}
		cluster.LoadAssignment = loadAssignment(c.Name, socketAddress(c.Host, c.Port))
		cluster.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{Name: "envoy.cluster.dns", TypedConfig: wire.Pack(dns)}}
	default:
		cluster.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC}
		if c.Address.IsValid() {
			cluster.LoadAssignment = NewLoadAssignment(c.Name, []netip.AddrPort{c.Address})
		}
	}
}

func (c Cluster) protocolOptions() *httpv3.HttpProtocolOptions {
	options, http1, http2 := &httpv3.HttpProtocolOptions{}, &corev3.Http1ProtocolOptions{EnableTrailers: true}, &corev3.Http2ProtocolOptions{}
	if l := c.Limits; l != nil {
		options.CommonHttpProtocolOptions = &corev3.HttpProtocolOptions{
			MaxHeadersCount: wrapperspb.UInt32(maxHeaderCount), MaxResponseHeadersKb: numberUnlessZero(inKiB(l.HeaderBytes)), IdleTimeout: durationUnlessZero(l.Idle),
		}
		http2 = http2Limits(l.WindowBytes, l.HeaderBytes)
		// Clients share this connection. With a smaller window, a few who do not read would stall all the others.
		http2.InitialConnectionWindowSize = numberUnlessZero(l.WindowBytes * streamsPerConnection)
	}
	http2.MaxConcurrentStreams = wrapperspb.UInt32(streamsPerConnection)

	explicit := &httpv3.HttpProtocolOptions_ExplicitHttpConfig{}
	options.UpstreamProtocolOptions = &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: explicit}
	switch c.Protocol {
	case ClientProtocol:
		options.UpstreamProtocolOptions = &httpv3.HttpProtocolOptions_UseDownstreamProtocolConfig{
			UseDownstreamProtocolConfig: &httpv3.HttpProtocolOptions_UseDownstreamHttpConfig{HttpProtocolOptions: http1, Http2ProtocolOptions: http2},
		}
	case HTTP2:
		explicit.ProtocolConfig = &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: http2}
	default:
		explicit.ProtocolConfig = &httpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: http1}
	}
	return options
}

func (l BackendLimits) applyTo(cluster *clusterv3.Cluster) {
	cluster.PerConnectionBufferLimitBytes = numberUnlessZero(l.BufferBytes)
	if l.Requests > 0 {
		// Envoy opens a connection for a request before it checks this limit, so the limit on those that wait for
		// one bounds the spare connections. A limit on connections would not do: idle ones count against it,
		// and those of one worker could leave none for another.
		breaker, waiting := cluster.CircuitBreakers.Thresholds[0], max(l.Requests/2, min(l.Requests, 1024))
		breaker.MaxRequests, breaker.MaxPendingRequests = wrapperspb.UInt32(l.Requests), wrapperspb.UInt32(waiting)
	}
	// This closes a connection 30 s after its server has vanished, unless data is unacknowledged:
	// Linux then sends no probes, and retransmits for a quarter of an hour. Silence ends that too.
	cluster.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{TcpKeepalive: keepalive(15, 5, 3)}
}

func (c Cluster) socketOptions() []*corev3.SocketOption {
	options := []*corev3.SocketOption{boundUnsent()}
	// A server found by DNS may be far away. And Envoy always reads an HTTP/2 connection, whose streams have windows of their own.
	if c.Host == "" && c.Protocol != HTTP2 {
		options = append(options, boundUnread())
	}
	if c.Limits.Silence > 0 {
		options = append(options, boundSilence(c.Limits.Silence))
	}
	return options
}

// NewLoadAssignment returns the endpoints of a cluster.
func NewLoadAssignment(cluster string, endpoints []netip.AddrPort) *endpointv3.ClusterLoadAssignment {
	addresses := make([]*corev3.Address, len(endpoints))
	for i, endpoint := range endpoints {
		addresses[i] = socketAddress(endpoint.Addr().String(), endpoint.Port())
	}
	return loadAssignment(cluster, addresses...)
}

func loadAssignment(cluster string, addresses ...*corev3.Address) *endpointv3.ClusterLoadAssignment {
	locality := &endpointv3.LocalityLbEndpoints{}
	for _, address := range addresses {
		locality.LbEndpoints = append(locality.LbEndpoints, &endpointv3.LbEndpoint{
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}},
		})
	}
	return &endpointv3.ClusterLoadAssignment{ClusterName: cluster, Endpoints: []*endpointv3.LocalityLbEndpoints{locality}}
}
