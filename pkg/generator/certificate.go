package generator

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Certificate is a Secret that Envoy can serve.
type Certificate struct {
	Secret types.NamespacedName
	// Fingerprint is the SHA-256 of the leaf.
	Fingerprint [sha256.Size]byte
	NotAfter    time.Time

	chain string
	// key is behind a pointer, so that printing a Certificate cannot show it.
	key *string
	// accelerable means that CryptoMB can sign with the key.
	accelerable bool
}

// ParseCertificate checks a Secret, which is nil if it does not exist, as strictly as Envoy would.
func ParseCertificate(name types.NamespacedName, secret *corev1.Secret) (*Certificate, *Problem) {
	if secret == nil {
		return nil, problemf(SecretMissing, "Secret %s does not exist", typed.Quote(name.String()))
	}
	chain, key := secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
	if len(chain) == 0 || len(key) == 0 {
		return nil, problemf(SecretMissing, "Secret %q has no tls.crt or no tls.key", name)
	}
	if len(chain)+len(key) > maxSecretBytes {
		return nil, problemf(LimitExceeded, "the certificate and key in Secret %q are over %d KiB", name, maxSecretBytes>>10)
	}
	certificate, err := parseKeyPair(chain, key)
	if err != nil {
		return nil, problemf(InvalidSecret, "Secret %q is unusable: %v", name, err)
	}
	certificate.Secret = name
	return certificate, nil
}

// SDS returns the secret for Envoy. It holds the private key.
func (c *Certificate) SDS(cfg *config.Config) *tlsv3.Secret {
	var opts []envoy.CertificateOption
	if cfg.CryptoMB && c.accelerable {
		opts = append(opts, envoy.WithCryptoMB())
	}
	return envoy.NewCertificateSecret(c.Secret.String(), c.chain, *c.key, opts...)
}

// parseKeyPair encodes both parts anew, so that Envoy reads nothing that was not checked here.
func parseKeyPair(chainPEM, keyPEM []byte) (*Certificate, error) {
	chain, whole := readCertificates(chainPEM)
	if len(chain) == 0 || !whole {
		return nil, errors.New("tls.crt is not a series of intact PEM certificates")
	}
	leaf := chain[0]
	// Before the key is parsed: checking a huge one is slow.
	accelerable, err := checkLeaf(leaf)
	if err != nil {
		return nil, err
	}
	// The library's errors may quote parts of the key file.
	pair, err := tls.X509KeyPair(chainPEM, keyPEM)
	if err != nil {
		return nil, errors.New("tls.key is not the certificate's private key in unencrypted PEM")
	}
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return nil, errors.New("tls.key is of an unsupported kind")
	}
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	return &Certificate{
		Fingerprint: sha256.Sum256(leaf.Raw), NotAfter: leaf.NotAfter,
		chain: encodeCertificates(chain), key: &key, accelerable: accelerable,
	}, nil
}

var tlsFeatureExtension = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}

// checkLeaf also reports whether CryptoMB can sign with the key.
func checkLeaf(leaf *x509.Certificate) (accelerable bool, err error) {
	hasSAN := len(leaf.DNSNames)+len(leaf.IPAddresses)+len(leaf.URIs) > 0
	if !hasSAN && leaf.Subject.CommonName == "" {
		return false, errors.New("the certificate has neither a common name nor a DNS, IP or URI alternative name")
	}
	for _, extension := range leaf.Extensions {
		if extension.Id.Equal(tlsFeatureExtension) {
			return false, errors.New("the certificate requires OCSP stapling")
		}
	}
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		bits := key.N.BitLen()
		if bits < 2048 || bits > 8192 {
			return false, fmt.Errorf("its RSA key has %d bits, and 2048 to 8192 are served", bits)
		}
		return key.E == 65537 && slices.Contains([]int{2048, 3072, 4096}, bits), nil
	case *ecdsa.PublicKey:
		if key.Params().BitSize < 256 {
			return false, fmt.Errorf("its key is on the curve %s, and P-256, P-384 and P-521 are served", key.Params().Name)
		}
		if leaf.KeyUsage != 0 && leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
			return false, errors.New("the certificate's key usage does not allow signatures")
		}
		return key.Params().BitSize == 256, nil
	case ed25519.PublicKey:
		return false, nil
	default:
		return false, errors.New("its key is not RSA, ECDSA or Ed25519")
	}
}

// readCertificates returns the certificates in PEM text, and whether none was damaged.
func readCertificates(text []byte) ([]*x509.Certificate, bool) {
	var found []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			found = append(found, certificate)
		}
	}
	return found, len(found) == bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----"))
}

func encodeCertificates(certificates []*x509.Certificate) string {
	var text strings.Builder
	for _, certificate := range certificates {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	return text.String()
}
