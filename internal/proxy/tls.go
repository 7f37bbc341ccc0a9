package proxy

import (
	"net/netip"
	"time"

	cryptombv3 "github.com/envoyproxy/go-control-plane/contrib/envoy/extensions/private_key_providers/cryptomb/v3alpha"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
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
}

func clientTLS(peer *Peer, protocol Protocol) *corev3.TransportSocket {
	checks := &tlsv3.CertificateValidationContext{}
	for _, name := range peer.Names {
		kind := tlsv3.SubjectAltNameMatcher_DNS
		if isIP(name) {
			kind = tlsv3.SubjectAltNameMatcher_IP_ADDRESS
		}
		checks.MatchTypedSubjectAltNames = append(checks.MatchTypedSubjectAltNames,
			&tlsv3.SubjectAltNameMatcher{SanType: kind, Matcher: wire.Exactly(name)})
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
	if protocol == HTTP2 {
		common.AlpnProtocols = []string{"h2"}
	}
	context := &tlsv3.UpstreamTlsContext{CommonTlsContext: common}
	if !isIP(peer.ServerName) {
		context.Sni = peer.ServerName
	}
	return tlsSocket(context)
}

func serverTLS(secrets, cipherSuites []string) *corev3.TransportSocket {
	var sources []*tlsv3.SdsSecretConfig
	for _, secret := range secrets {
		sources = append(sources, &tlsv3.SdsSecretConfig{Name: secret, SdsConfig: awaitedFromADS()})
	}
	return tlsSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols:                  []string{"h2", "http/1.1"},
		TlsParams:                      &tlsv3.TlsParameters{TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_2, CipherSuites: cipherSuites},
		TlsCertificateSdsSecretConfigs: sources,
	}})
}

func tlsSocket(context proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: wire.Pack(context)}}
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// NewCertificateSecret returns a secret with a certificate chain and its private key, both in PEM.
// With cryptoMB the key goes to that provider, which only Envoy's contrib build has.
func NewCertificateSecret(name, chain, key string, cryptoMB bool) *tlsv3.Secret {
	pair := &tlsv3.TlsCertificate{CertificateChain: wire.Inline(chain), PrivateKey: wire.Inline(key)}
	if cryptoMB {
		provider := &cryptombv3.CryptoMbPrivateKeyMethodConfig{PrivateKey: pair.PrivateKey, PollDelay: durationpb.New(10 * time.Millisecond)}
		pair.PrivateKey = nil
		pair.PrivateKeyProvider = &tlsv3.PrivateKeyProvider{ProviderName: "cryptomb", ConfigType: &tlsv3.PrivateKeyProvider_TypedConfig{TypedConfig: wire.Pack(provider)}}
	}
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: pair}}
}

// SecretOf returns the secret of a certificate. It holds the private key.
func SecretOf(c *certificate.Certificate, cfg *config.Config) *tlsv3.Secret {
	chain, key, accelerable := c.PEM()
	return NewCertificateSecret(c.Secret.String(), chain, key, cfg.CryptoMB && accelerable)
}

// newTrustSecret returns a secret with root certificates in PEM.
func newTrustSecret(name, roots string) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_ValidationContext{
		ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: wire.Inline(roots)},
	}}
}
