package envoy

import (
	"time"

	cryptombv3 "github.com/envoyproxy/go-control-plane/contrib/envoy/extensions/private_key_providers/cryptomb/v3alpha"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// CertificateOption adds one feature to a certificate.
type CertificateOption func(*tlsv3.TlsCertificate)

// NewCertificateSecret returns a secret with a certificate chain and its private key, both in PEM.
func NewCertificateSecret(name, chain, key string, opts ...CertificateOption) *tlsv3.Secret {
	certificate := &tlsv3.TlsCertificate{CertificateChain: inline(chain), PrivateKey: inline(key)}
	for _, opt := range opts {
		opt(certificate)
	}
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: certificate}}
}

// WithCryptoMB hands the key to the CryptoMB provider, which only Envoy's contrib build has.
func WithCryptoMB() CertificateOption {
	return func(certificate *tlsv3.TlsCertificate) {
		provider := &cryptombv3.CryptoMbPrivateKeyMethodConfig{PrivateKey: certificate.PrivateKey, PollDelay: durationpb.New(10 * time.Millisecond)}
		certificate.PrivateKey = nil
		certificate.PrivateKeyProvider = &tlsv3.PrivateKeyProvider{
			ProviderName: "cryptomb",
			ConfigType:   &tlsv3.PrivateKeyProvider_TypedConfig{TypedConfig: pack(provider)},
		}
	}
}

// NewTrustSecret returns a secret with root certificates in PEM.
func NewTrustSecret(name, roots string) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_ValidationContext{
		ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: inline(roots)},
	}}
}
