package envoy

import (
	"net/netip"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
)

// Peer says what a server must prove.
type Peer struct {
	// Trust names the secret with the roots that its certificate must lead to.
	Trust string
	// Names are the DNS names or IP addresses of which its certificate must have one.
	Names []string
	// ServerName is sent in the handshake, unless it is empty or an IP address.
	ServerName string
	TLS13Only  bool
	HTTP2      bool
}

// WithUpstreamTLS makes a cluster speak TLS and verify its servers.
func WithUpstreamTLS(peer Peer) ClusterOption {
	checks := &tlsv3.CertificateValidationContext{}
	for _, name := range peer.Names {
		kind := tlsv3.SubjectAltNameMatcher_DNS
		if isIP(name) {
			kind = tlsv3.SubjectAltNameMatcher_IP_ADDRESS
		}
		checks.MatchTypedSubjectAltNames = append(checks.MatchTypedSubjectAltNames,
			&tlsv3.SubjectAltNameMatcher{SanType: kind, Matcher: exactly(name)})
	}
	common := &tlsv3.CommonTlsContext{
		TlsParams:     &tlsv3.TlsParameters{TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_2, TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
		AlpnProtocols: []string{"http/1.1"},
		ValidationContextType: &tlsv3.CommonTlsContext_CombinedValidationContext{
			CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
				DefaultValidationContext:         checks,
				ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: peer.Trust, SdsConfig: fromADS()},
			},
		},
	}
	if peer.TLS13Only {
		common.TlsParams.TlsMinimumProtocolVersion = tlsv3.TlsParameters_TLSv1_3
	}
	if peer.HTTP2 {
		common.AlpnProtocols = []string{"h2"}
	}
	context := &tlsv3.UpstreamTlsContext{CommonTlsContext: common}
	if !isIP(peer.ServerName) {
		context.Sni = peer.ServerName
	}
	return func(cluster *clusterv3.Cluster) { cluster.TransportSocket = tlsSocket(context) }
}

func serverTLS(secret string, cipherSuites []string) *corev3.TransportSocket {
	return tlsSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols:                  []string{"h2", "http/1.1"},
		TlsParams:                      &tlsv3.TlsParameters{TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_2, CipherSuites: cipherSuites},
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{{Name: secret, SdsConfig: awaitedFromADS()}},
	}})
}

func tlsSocket(context proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: pack(context)}}
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
