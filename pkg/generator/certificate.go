package generator

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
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

	notBefore time.Time
	// names is what joinNames makes of the leaf's alternative names.
	names string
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
	if len(key) == 0 && bytes.Contains(chain, []byte("PRIVATE KEY-----")) {
		key = chain
	}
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
func parseKeyPair(chainFile, keyFile []byte) (*Certificate, error) {
	chain, err := readChain(chainFile)
	if err != nil {
		return nil, fmt.Errorf("tls.crt: %w", err)
	}
	privateKey, err := readPrivateKey(keyFile)
	if err != nil {
		return nil, fmt.Errorf("tls.key: %w", err)
	}
	chain, err = leafFirst(chain, privateKey.Public())
	if err != nil {
		return nil, err
	}
	leaf := chain[0]
	accelerable, err := checkLeaf(leaf.x509Certificate, privateKey.Public())
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(privateKey)
	if err != nil {
		return nil, errors.New("tls.key is of an unsupported kind")
	}
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	names, _ := leaf.altNames()
	return &Certificate{
		Fingerprint: sha256.Sum256(leaf.der), NotAfter: leaf.notAfter, notBefore: leaf.notBefore, names: joinNames(names),
		chain: encodeCertificates(chain), key: &key, accelerable: accelerable,
	}, nil
}

// leafFirst starts a chain with the certificate of a key, as Envoy demands. One that does so already stays as written.
func leafFirst(chain []listedCertificate, key crypto.PublicKey) ([]listedCertificate, error) {
	encoded, _ := x509.MarshalPKIXPublicKey(key) // It takes every kind that readPrivateKey does.
	next := slices.IndexFunc(chain, func(c listedCertificate) bool { return bytes.Equal(c.publicKey, encoded) })
	if next == 0 {
		return chain, nil
	}
	if next < 0 {
		if _, err := x509.ParsePKIXPublicKey(chain[0].publicKey); err != nil {
			return nil, errors.New("the certificate's key is not plain RSA, ECDSA on a named NIST curve, or Ed25519")
		}
		return nil, errors.New("tls.key is not the certificate's private key")
	}
	owner := chain[next].subject
	if slices.ContainsFunc(chain, func(c listedCertificate) bool { return bytes.Equal(c.issuer, owner) && !bytes.Equal(c.subject, owner) }) {
		return nil, errors.New("tls.key is not the certificate's private key, but an issuer's")
	}
	var ordered []listedCertificate
	for next >= 0 {
		taken := chain[next]
		ordered, chain = append(ordered, taken), slices.Delete(chain, next, next+1)
		next = slices.IndexFunc(chain, func(c listedCertificate) bool { return bytes.Equal(c.subject, taken.issuer) })
	}
	return append(ordered, chain...), nil
}

const (
	keyUsageExtension   = "2.5.29.15"
	altNamesExtension   = "2.5.29.17"
	tlsFeatureExtension = "1.3.6.1.5.5.7.1.24"
)

// checkLeaf also reports whether CryptoMB can sign with the key.
func checkLeaf(leaf *x509Certificate, publicKey crypto.PublicKey) (accelerable bool, err error) {
	if _, hasAltName := leaf.altNames(); !leaf.hasCommonName && !hasAltName {
		return false, errors.New("the certificate has neither a common name nor a DNS, IP or URI alternative name")
	}
	if leaf.extensions[tlsFeatureExtension] != nil {
		return false, errors.New("the certificate requires OCSP stapling")
	}
	switch key := publicKey.(type) {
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
		if !leaf.maySign() {
			return false, errors.New("the certificate's key usage does not allow signatures")
		}
		return key.Params().BitSize == 256, nil
	case ed25519.PublicKey:
		return false, nil
	default:
		return false, errors.New("its key is not RSA, ECDSA or Ed25519")
	}
}

// altNames returns the DNS names and IP addresses, and whether there is any of those or a URI.
// It counts a repeated extension as none, as BoringSSL does.
func (c *x509Certificate) altNames() (names []string, found bool) {
	const dnsName, uri, ipAddress = 0x82, 0x86, 0x87
	values := c.extensions[altNamesExtension]
	if len(values) != 1 {
		return nil, false
	}
	r := newDERReader(values[0])
	r.within(derSequence, func(r *derReader) {
		for r.more() {
			found = found || r.at(dnsName) || r.at(uri) || r.at(ipAddress)
			switch {
			case r.at(dnsName):
				names = append(names, string(r.next().Bytes))
			case r.at(ipAddress):
				names = append(names, net.IP(r.next().Bytes).String())
			default:
				r.next()
			}
		}
	})
	return names, found && !*r.failed
}

func (c *x509Certificate) maySign() bool {
	const digitalSignature = 0
	return !slices.ContainsFunc(c.extensions[keyUsageExtension], func(value []byte) bool {
		return readDER[asn1.BitString](newDERReader(value), "").At(digitalSignature) == 0
	})
}
