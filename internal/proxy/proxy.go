// Package proxy builds all of a gateway's configuration but its virtual hosts: listeners, connection managers, tables,
// clusters and secrets. Each is made from a plain struct, by one function that has its parts in their one right order.
package proxy

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

func fromADS() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ResourceApiVersion:    corev3.ApiVersion_V3,
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
	}
}

// awaitedFromADS never gives up waiting, so that a listener cannot start without its routes or keys.
func awaitedFromADS() *corev3.ConfigSource {
	source := fromADS()
	source.InitialFetchTimeout = durationpb.New(0)
	return source
}

func socketAddress(host string, port uint16) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address:       host,
		PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

// maxHeaderCount replaces Envoy's 100, which cookies and tracing headers can pass. The limit on their bytes bounds the memory.
const maxHeaderCount = 1000

// inKiB rounds up.
func inKiB(bytes uint32) uint32 { return (bytes + 1023) / 1024 }

// http2Limits bounds what one stream can make the gateway keep.
func http2Limits(windowBytes, headerBytes uint32) *corev3.Http2ProtocolOptions {
	options := &corev3.Http2ProtocolOptions{InitialStreamWindowSize: numberUnlessZero(windowBytes)}
	// One header, such as Cookie, may take it all. Envoy accepts only this range here.
	if kiB := inKiB(headerBytes); kiB >= 64 {
		options.MaxHeaderFieldSizeKb = wrapperspb.UInt32(min(kiB, 256))
	}
	return options
}

// numberUnlessZero leaves Envoy's default for a limit that is not set.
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

// The names of the resources that belong to no Ingress. None has a slash, so none can be a tenant's.
const (
	authorizerCluster = "extAuthz"
	collectorCluster  = "otel-collector"
	// BackendTrustSecret has the roots for backends, and RemoteTrustSecret those for the other servers that gateways call.
	BackendTrustSecret = "backend-trust"
	RemoteTrustSecret  = "remote-trust"
)

// Trust is the roots, as certificate.Roots returns them, that a gateway may verify servers against.
type Trust struct {
	// Remotes are for the authorizer and the collector. The controller has the same for issuers.
	Backends, Remotes string
}

// Shared is the resources that belong to no Ingress, apart from the listeners.
type Shared struct {
	Clusters []*clusterv3.Cluster
	Secrets  []*tlsv3.Secret
	// Filters are those that listeners only name, but for the TokenFilter.
	Filters []*corev3.TypedExtensionConfig
}

// NewShared returns the clusters, roots and filters that a configuration needs.
func NewShared(cfg *config.Config, trust Trust) Shared {
	shared := Shared{
		Clusters: []*clusterv3.Cluster{Cluster{Name: wire.UnavailableCluster}.Build(), counterCluster(cfg.CounterSocket)},
		Filters:  []*corev3.TypedExtensionConfig{identityFilter(cfg.Authorization), authorizerFilter(cfg.Authorization)},
	}
	if trust.Backends != "" {
		shared.Secrets = append(shared.Secrets, newTrustSecret(BackendTrustSecret, trust.Backends))
	}
	if trust.Remotes != "" && cfg.VerifiesServers() {
		shared.Secrets = append(shared.Secrets, newTrustSecret(RemoteTrustSecret, trust.Remotes))
	}
	add := func(cluster Cluster, server config.Server) {
		// With no address, or no root to verify the server against, calls fail rather than go to a server that nobody checked.
		if server.Host != "" && (!server.TLS || trust.Remotes != "") {
			cluster.Host, cluster.Port = server.Host, server.Port
			if server.GRPC {
				cluster.Protocol = HTTP2
			}
			if server.TLS {
				cluster.Peer = &Peer{Trust: RemoteTrustSecret, Names: []string{server.Host}, ServerName: server.Host}
			}
		}
		shared.Clusters = append(shared.Clusters, cluster.Build())
	}
	if cfg.Authorization.Enabled() {
		add(Cluster{Name: authorizerCluster, Balanced: true, PreferIPv6: !slices.ContainsFunc(cfg.ListenAddresses, netip.Addr.Is4)}, cfg.Authorization.Server)
	}
	if cfg.Tracing.Host != "" {
		add(Cluster{Name: collectorCluster}, cfg.Tracing.Server)
	}
	return shared
}

const exportTimeout = 5 * time.Second

func authorityOf(server config.Server) string {
	return net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port)))
}

func grpcService(cluster string, server config.Server, timeout time.Duration) *corev3.GrpcService {
	return &corev3.GrpcService{
		TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: cluster, Authority: authorityOf(server)}},
		Timeout:         durationpb.New(timeout),
	}
}

// tracingTo sends spans for a share of the requests to an OTLP collector.
func tracingTo(collector config.Tracing) *hcmv3.HttpConnectionManager_Tracing {
	exporter := &tracev3.OpenTelemetryConfig{ServiceName: collector.ServiceName}
	if collector.GRPC {
		exporter.GrpcService = grpcService(collectorCluster, collector.Server, exportTimeout)
	} else {
		exporter.HttpService = &corev3.HttpService{HttpUri: wire.HTTPURI(collectorCluster, authorityOf(collector.Server)+collector.Path, exportTimeout)}
	}
	return &hcmv3.HttpConnectionManager_Tracing{
		RandomSampling: &typev3.Percent{Value: 100 * collector.SamplingRate},
		Provider:       &tracev3.Tracing_Http{Name: "envoy.tracers.opentelemetry", ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: wire.Pack(exporter)}},
	}
}
