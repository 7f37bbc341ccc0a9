// Package certificate turns Secrets and trust bundles into certificates that Envoy accepts.
package certificate

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
)

const maxSecretBytes = 128 << 10

// Certificate is a Secret that Envoy can serve.
type Certificate struct {
	Secret types.NamespacedName
	// Fingerprint is the SHA-256 of the leaf.
	Fingerprint [sha256.Size]byte
	NotAfter    time.Time
	// Opaque means that a Go client cannot finish a handshake, because it refuses one of the issuers.
	Opaque bool

	notBefore time.Time
	// names is what joinNames makes of the leaf's alternative names.
	names  string
	choice choice
	chain  string
	// key is behind a pointer, so that printing a Certificate cannot show it.
	key *string
	// accelerable means that CryptoMB can sign with the key.
	accelerable bool
}

// Parse checks a Secret, which is nil if it does not exist, as strictly as Envoy would.
func Parse(name types.NamespacedName, secret *corev1.Secret) (*Certificate, *problem.Problem) {
	if secret == nil {
		return nil, problem.New(problem.SecretMissing, "Secret %s does not exist", typed.Quote(name.String()))
	}
	chain, key := secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
	if len(key) == 0 && bytes.Contains(chain, []byte("PRIVATE KEY-----")) {
		key = chain
	}
	if len(chain) == 0 || len(key) == 0 {
		return nil, problem.New(problem.SecretMissing, "Secret %q has no tls.crt or no tls.key", name)
	}
	if len(chain)+len(key) > maxSecretBytes {
		return nil, problem.New(problem.LimitExceeded, "the certificate and key in Secret %q are over %d KiB", name, maxSecretBytes>>10)
	}
	certificate, err := parseKeyPair(chain, key)
	if err != nil {
		return nil, problem.New(problem.InvalidSecret, "Secret %q is unusable: %v", name, err)
	}
	certificate.Secret = name
	return certificate, nil
}

// PEM returns the chain and the private key, and whether CryptoMB can sign with that key.
func (c *Certificate) PEM() (chain, key string, accelerable bool) {
	return c.chain, *c.key, c.accelerable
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
	leaf := chain[0].parsed
	accelerable, err := checkLeaf(leaf)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(privateKey)
	if err != nil {
		return nil, errors.New("tls.key is of an unsupported kind")
	}
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	return &Certificate{
		Fingerprint: sha256.Sum256(leaf.Raw), NotAfter: leaf.NotAfter, notBefore: leaf.NotBefore, names: joinNames(leaf), choice: choiceOf(leaf),
		Opaque: slices.ContainsFunc(chain, entry.isOpaque),
		chain:  encode(chain), key: &key, accelerable: accelerable,
	}, nil
}

// leafFirst starts a chain with the certificate of a key, as Envoy demands. One that does so already stays as written.
func leafFirst(chain []entry, key crypto.PublicKey) ([]entry, error) {
	encoded, _ := x509.MarshalPKIXPublicKey(key) // It takes every kind that readPrivateKey does.
	next := slices.IndexFunc(chain, func(e entry) bool { return bytes.Equal(e.parsed.RawSubjectPublicKeyInfo, encoded) })
	switch unparsed := slices.IndexFunc(chain, func(e entry) bool { return e.err != nil }); {
	case next == 0:
		return chain, nil
	case next < 0 && unparsed >= 0:
		return nil, fmt.Errorf("tls.crt: %w", chain[unparsed].err)
	case next < 0:
		return nil, errors.New("tls.key is not the certificate's private key")
	}
	owner := chain[next].parsed.RawSubject
	if slices.ContainsFunc(chain, func(e entry) bool {
		return bytes.Equal(e.parsed.RawIssuer, owner) && !bytes.Equal(e.parsed.RawSubject, owner)
	}) {
		return nil, errors.New("tls.key is not the certificate's private key, but an issuer's")
	}
	var ordered []entry
	for next >= 0 {
		taken := chain[next]
		ordered, chain = append(ordered, taken), slices.Delete(chain, next, next+1)
		next = slices.IndexFunc(chain, func(e entry) bool { return bytes.Equal(e.parsed.RawSubject, taken.parsed.RawIssuer) })
	}
	return append(ordered, chain...), nil
}

var (
	keyUsageExtension   = asn1.ObjectIdentifier{2, 5, 29, 15}
	tlsFeatureExtension = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}
)

// checkLeaf also reports whether CryptoMB can sign with the key.
func checkLeaf(leaf *x509.Certificate) (accelerable bool, err error) {
	has := func(id asn1.ObjectIdentifier) bool {
		return slices.ContainsFunc(leaf.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(id) })
	}
	if leaf.Subject.CommonName == "" && len(leaf.DNSNames)+len(leaf.IPAddresses)+len(leaf.URIs) == 0 {
		return false, errors.New("the certificate has neither a common name nor a DNS, IP or URI alternative name")
	}
	if has(tlsFeatureExtension) {
		return false, errors.New("the certificate requires OCSP stapling")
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
		if has(keyUsageExtension) && leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
			return false, errors.New("the certificate's key usage does not allow signatures")
		}
		return key.Params().BitSize == 256, nil
	case ed25519.PublicKey:
		return false, nil
	default:
		return false, errors.New("its key is not RSA, ECDSA or Ed25519")
	}
}

// clockSkew spares a certificate that was issued just now by a machine whose clock is ahead.
const clockSkew = time.Minute

// joinNames keeps the names that a host could match, each between spaces. One string costs least, and is quick to search.
func joinNames(leaf *x509.Certificate) string {
	var names []string
	for _, name := range leaf.DNSNames {
		names = append(names, strings.ToLower(name))
	}
	for _, address := range leaf.IPAddresses {
		names = append(names, address.String())
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !typed.IsDNSName(strings.TrimPrefix(name, "*.")) })
	slices.Sort(names)
	return " " + strings.Join(slices.Compact(names), " ") + " "
}

// Names returns the leaf's alternative names, sorted. Clients ignore its common name.
func (c *Certificate) Names() []string { return strings.Fields(c.names) }

// Covers reports whether a client that asks for a host, in lower case, finds it among the names.
// For a wildcard host, any name under it will do.
func (c *Certificate) Covers(host string) bool {
	if suffix, isWildcard := strings.CutPrefix(host, "*"); isWildcard {
		return c.names != "  " && strings.Contains(c.names, suffix+" ")
	}
	_, parent, _ := strings.Cut(host, ".")
	return strings.Contains(c.names, " "+host+" ") || strings.Contains(c.names, " *."+parent+" ")
}

// Mismatch describes the serving of the certificate for hosts that it does not cover.
func (c *Certificate) Mismatch(hosts ...string) problem.Problem {
	instead := "it has no DNS alternative name, and clients ignore a common name"
	if names := c.Names(); len(names) > 0 {
		instead = "it is for " + typed.FirstFew(names, 3)
	}
	return *problem.New(problem.CertificateMismatch, "the certificate in Secret %q is not for %s: %s", c.Secret, typed.FirstFew(hosts, 3), instead)
}

// Lapse says why the certificate is not valid at some time, or else is nil.
func (c *Certificate) Lapse(now time.Time) *problem.Problem {
	switch {
	case now.After(c.NotAfter):
		return problem.New(problem.CertificateExpired, "the certificate in Secret %q expired at %s", c.Secret, c.NotAfter.UTC().Format(time.RFC3339))
	case now.Add(clockSkew).Before(c.notBefore):
		return problem.New(problem.CertificateNotYetValid, "the certificate in Secret %q is not valid before %s", c.Secret, c.notBefore.UTC().Format(time.RFC3339))
	default:
		return nil
	}
}
