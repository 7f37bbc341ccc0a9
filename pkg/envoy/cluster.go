package envoy

import (
	"net/netip"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	dnscommonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/common/dns/v3"
	dnsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dns/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// ClusterOption adds one feature to a cluster.
type ClusterOption func(*clusterv3.Cluster)

// NewCluster returns an HTTP/1.1 cluster whose endpoints are the load assignment of the same name.
// What retries need of a cluster is always there, so that turning them on changes only virtual hosts.
func NewCluster(name string, opts ...ClusterOption) *clusterv3.Cluster {
	// Knative holds requests through a cold start and limits concurrency itself; Envoy's 1,024 is too few.
	plenty, never := wrapperspb.UInt32(100_000), wrapperspb.UInt32(0)
	cluster := &clusterv3.Cluster{
		Name:                 name,
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: fromADS()},
		ConnectTimeout:       durationpb.New(5 * time.Second),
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
	for _, opt := range opts {
		opt(cluster)
	}
	return cluster
}

// WithEndpointsName takes the cluster's endpoints from a load assignment of another name.
func WithEndpointsName(name string) ClusterOption {
	return func(cluster *clusterv3.Cluster) { cluster.EdsClusterConfig.ServiceName = name }
}

// WithoutEndpoints makes a cluster that answers every request with 503.
func WithoutEndpoints() ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		cluster.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC}
		cluster.EdsClusterConfig = nil
	}
}

// WithAddress makes a cluster of one fixed server.
func WithAddress(address netip.AddrPort) ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		WithoutEndpoints()(cluster)
		cluster.LoadAssignment = NewLoadAssignment(cluster.Name, []netip.AddrPort{address})
	}
}

// WithDNS finds the cluster's server by name. A slow lookup holds up no other cluster.
func WithDNS(host string, port uint16) ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		// Envoy then tries each address in turn, so that either IP family works.
		lookUp(cluster, host, port, &dnsv3.DnsCluster{AllAddressesInSingleEndpoint: true, DnsLookupFamily: dnscommonv3.DnsLookupFamily_ALL})
		cluster.WaitForWarmOnInit = wrapperspb.Bool(false)
	}
}

// WithBalancedDNS spreads requests over all of a name's addresses in one IP family, the other if it has none in that.
// A new version of the cluster waits for its first lookup, so that it is never without an address, but holds up other clusters meanwhile.
func WithBalancedDNS(host string, port uint16, preferIPv6 bool) ClusterOption {
	family := dnscommonv3.DnsLookupFamily_V4_PREFERRED
	if preferIPv6 {
		family = dnscommonv3.DnsLookupFamily_AUTO
	}
	return func(cluster *clusterv3.Cluster) {
		lookUp(cluster, host, port, &dnsv3.DnsCluster{DnsLookupFamily: family})
	}
}

func lookUp(cluster *clusterv3.Cluster, host string, port uint16, dns *dnsv3.DnsCluster) {
	dns.DnsFailureRefreshRate = &dnsv3.DnsCluster_RefreshRate{BaseInterval: durationpb.New(time.Second), MaxInterval: durationpb.New(10 * time.Second)}
	cluster.EdsClusterConfig = nil
	cluster.LoadAssignment = loadAssignment(cluster.Name, socketAddress(host, port))
	cluster.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{
		ClusterType: &clusterv3.Cluster_CustomClusterType{Name: "envoy.cluster.dns", TypedConfig: pack(dns)},
	}
}
