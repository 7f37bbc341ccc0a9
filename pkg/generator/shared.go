package generator

import (
	"net"
	"net/netip"
	"slices"
	"strconv"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// The names of the resources that belong to no Ingress. None has a slash, so none can be a tenant's.
const (
	unavailableCluster  = "unavailable"
	authorizerCluster   = "extAuthz"
	collectorCluster    = "otel-collector"
	issuerClusterPrefix = "jwks-"
	// BackendTrustSecret has the roots for backends, and RemoteTrustSecret those for the other servers that gateways call.
	BackendTrustSecret = "backend-trust"
	RemoteTrustSecret  = "remote-trust"
)

// Trust is the PEM text of the roots that a gateway may verify servers against.
type Trust struct {
	// Routing is ca.crt of Serving's routing Secret, for backends.
	Routing []byte
	// System is for the authorizer, the collector and the issuers of tokens.
	System []byte
	// Bundles are for both.
	Bundles [][]byte
}

// Shared is the resources that belong to no Ingress, apart from the listeners.
type Shared struct {
	Clusters []*clusterv3.Cluster
	Secrets  []*tlsv3.Secret
	// TrustsBackends says whether there is any root to verify backends against; see Objects.
	TrustsBackends bool
}

// TranslateShared returns the clusters and roots that a configuration needs.
func TranslateShared(cfg *config.Config, trust Trust) Shared {
	shared := Shared{Clusters: []*clusterv3.Cluster{envoy.NewCluster(unavailableCluster, envoy.WithoutEndpoints())}}
	if cfg.InternalTLS {
		shared.TrustsBackends = shared.addRoots(BackendTrustSecret, trust.Routing, trust.Bundles)
	}
	authorizer, collector := cfg.Authorization.Server, cfg.Tracing.Server
	trustsRemotes := cfg.VerifiesServers() && shared.addRoots(RemoteTrustSecret, trust.System, trust.Bundles)
	if cfg.Authorization.Enabled() {
		shared.Clusters = append(shared.Clusters, remoteCluster(authorizerCluster, authorizer, findAuthorizer(cfg), trustsRemotes))
	}
	if collector.Host != "" {
		shared.Clusters = append(shared.Clusters, remoteCluster(collectorCluster, collector, envoy.WithDNS(collector.Host, collector.Port), trustsRemotes))
	}
	for _, issuer := range cfg.Issuers {
		if server := issuer.Server; server.Host != "" {
			shared.Clusters = append(shared.Clusters, remoteCluster(issuerClusterPrefix+issuer.Name, server, envoy.WithDNS(server.Host, server.Port), trustsRemotes))
		}
	}
	return shared
}

// addRoots leaves out whatever is not a certificate, since one such block would make Envoy reject them all. CheckRoots names it.
func (s *Shared) addRoots(name string, own []byte, bundles [][]byte) bool {
	var roots string
	for _, text := range append(slices.Clip(bundles), own) {
		certificates, _ := readRoots(text)
		roots += encodeCertificates(certificates)
	}
	if roots != "" {
		s.Secrets = append(s.Secrets, envoy.NewTrustSecret(name, roots))
	}
	return roots != ""
}

// findAuthorizer spreads checks over a name's addresses. An IP address has no need of that, and keeps
// the cluster that our first release gave it: Envoy fails the checks that are under way when a cluster changes.
func findAuthorizer(cfg *config.Config) envoy.ClusterOption {
	server := cfg.Authorization.Server
	if _, err := netip.ParseAddr(server.Host); err == nil {
		return envoy.WithDNS(server.Host, server.Port)
	}
	return envoy.WithBalancedDNS(server.Host, server.Port, !slices.ContainsFunc(cfg.ListenAddresses, netip.Addr.Is4))
}

// remoteCluster returns the cluster of a server that gateways call. If there is no address, or no root to verify
// the server against, it has no endpoints, so that calls fail rather than go to a server that nobody checked.
func remoteCluster(name string, server config.Server, lookUp envoy.ClusterOption, trusted bool) *clusterv3.Cluster {
	if server.Host == "" || (server.TLS && !trusted) {
		return envoy.NewCluster(name, envoy.WithoutEndpoints())
	}
	opts := []envoy.ClusterOption{lookUp}
	if server.GRPC {
		opts = append(opts, envoy.WithHTTP2())
	}
	if server.TLS {
		opts = append(opts, envoy.WithUpstreamTLS(envoy.Peer{
			Trust: RemoteTrustSecret, Names: []string{server.Host}, ServerName: server.Host, HTTP2: server.GRPC,
		}))
	}
	return envoy.NewCluster(name, opts...)
}

func remote(cluster string, server config.Server) envoy.Remote {
	return envoy.Remote{
		Cluster:   cluster,
		Authority: net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))),
		Path:      server.Path,
		GRPC:      server.GRPC,
	}
}
