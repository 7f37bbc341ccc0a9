package generator_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

var certificate = fixture.NewCertificate("*.example.com")

func withKey(key crypto.Signer) *fixture.Certificate {
	return certificate.IssueWith(key, func(c *x509.Certificate) { c.DNSNames = []string{"a"} })
}

func onCurve(curve elliptic.Curve) *fixture.Certificate {
	return withKey(fixture.Must(ecdsa.GenerateKey(curve, rand.Reader)))
}

func withRSA(bits int) *fixture.Certificate {
	return withKey(fixture.Must(rsa.GenerateKey(rand.Reader, bits)))
}

func parse(c *fixture.Certificate) (*generator.Certificate, *generator.Problem) {
	secret := ns.Secret("tls", c)
	return generator.ParseCertificate(fixture.NameOf(secret), secret)
}

func TestCertificatesAreJudgedAsEnvoyWould(t *testing.T) {
	named := func(edit func(c *x509.Certificate)) *fixture.Certificate {
		return certificate.IssueWith(certificate.Key, func(c *x509.Certificate) { c.Subject.CommonName = "a"; edit(c) })
	}
	chain := func(parts ...[]byte) *fixture.Certificate {
		return &fixture.Certificate{PEM: slices.Concat(parts...), KeyPEM: certificate.KeyPEM}
	}
	keyed := func(key []byte) *fixture.Certificate { return &fixture.Certificate{PEM: certificate.PEM, KeyPEM: key} }
	labelled := func(label string) []byte { return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: []byte("x")}) }
	oldEncryption := &pem.Block{Type: "RSA PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}, Bytes: []byte("x")}
	mustStaple := pkix.Extension{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}, Value: []byte{0x30, 3, 2, 1, 5}}
	const invalid = generator.InvalidSecret
	for name, c := range map[string]struct {
		certificate *fixture.Certificate
		reason      generator.Reason
		text        string
	}{
		"RSA-2048":              {certificate: withRSA(2048)},
		"P-256":                 {certificate: onCurve(elliptic.P256())},
		"P-384":                 {certificate: onCurve(elliptic.P384())},
		"P-521":                 {certificate: onCurve(elliptic.P521())},
		"Ed25519":               {certificate: withKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))},
		"expired, CN only":      {certificate: named(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })},
		"CRLF and notes":        {certificate: chain([]byte("subject=a\r\n"), bytes.ReplaceAll(certificate.PEM, []byte("\n"), []byte("\r\n")), certificate.PEM)},
		"RSA-1024":              {withRSA(1024), invalid, "1024 bits"},
		"P-224":                 {onCurve(elliptic.P224()), invalid, "P-224"},
		"no name":               {certificate.Issue(), invalid, "neither a common name"},
		"only an email address": {named(func(c *x509.Certificate) { c.Subject.CommonName, c.EmailAddresses = "", []string{"a@a.test"} }), invalid, "neither a common name"},
		"must-staple":           {named(func(c *x509.Certificate) { c.ExtraExtensions = []pkix.Extension{mustStaple} }), invalid, "OCSP"},
		"cannot sign":           {named(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }), invalid, "key usage"},
		"corrupt block":         {chain(certificate.PEM, bytes.Replace(certificate.PEM, []byte("MII"), []byte("AAA"), 1)), invalid, "intact"},
		"cut-off block":         {chain(certificate.PEM, certificate.PEM[:100]), invalid, "intact"},
		"another's key":         {chain(certificate.Issue("b").PEM), invalid, "not the certificate's private key"},
		"the issuer's key":      {chain(certificate.Issue("b").PEM, certificate.PEM), invalid, "an issuer's"},
		"no first line":         {chain(certificate.PEM[10:], certificate.PEM), invalid, "block 1 is not an intact"},
		"a request":             {chain(labelled("CERTIFICATE REQUEST")), invalid, "tls.crt: block 1 is labelled CERTIFICATE REQUEST"},
		"encoded twice":         {chain(base64.StdEncoding.AppendEncode(nil, certificate.PEM)), invalid, "base64-encoded once too often"},
		"cut-off DER":           {chain(certificate.Leaf.Raw[:100]), invalid, "damaged DER"},
		"encrypted key":         {keyed(labelled("ENCRYPTED PRIVATE KEY")), invalid, "tls.key: it is encrypted"},
		"old encrypted key":     {keyed(pem.EncodeToMemory(oldEncryption)), invalid, "tls.key: it is encrypted"},
		"no key in the file":    {keyed(certificate.PEM), invalid, "labelled CERTIFICATE, and no private key"},
		"cut-off key":           {keyed(certificate.KeyPEM[:100]), invalid, "tls.key: it is cut off"},
		"not issued yet":        {chain(), generator.SecretMissing, "no tls.crt"},
		"huge":                  {chain(bytes.Repeat(certificate.PEM, 300)), generator.LimitExceeded, "128 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			parsed, problem := parse(c.certificate)
			wantProblem(t, listOf(problem), c.reason, c.text)
			equal(t, "whether it is served", parsed != nil, c.reason == "")
		})
	}
}

func TestThePrivateKeyGoesOnlyWhereItBelongs(t *testing.T) {
	parsed, _ := parse(&fixture.Certificate{PEM: slices.Concat(certificate.PEM, certificate.KeyPEM), KeyPEM: certificate.KeyPEM})
	served := parsed.SDS(&newWorld(nil).cfg).GetTlsCertificate()
	equal(t, "chain", served.GetCertificateChain().GetInlineString(), string(certificate.PEM))
	equal(t, "key", served.GetPrivateKey().GetInlineString(), string(certificate.KeyPEM))
	if strings.Contains(fmt.Sprintf("%+v", parsed), "PRIVATE KEY") {
		t.Error("printing a Certificate shows its key")
	}
}

func TestCryptoMBTakesOnlyTheKeysThatItSupports(t *testing.T) {
	for curve, want := range map[elliptic.Curve]bool{elliptic.P256(): true, elliptic.P384(): false} {
		parsed, _ := parse(onCurve(curve))
		secret := parsed.SDS(&newWorld(pairs{"enable-cryptomb": "true"}).cfg)
		fixture.MustBeValid(t, secret)
		equal(t, "provider for "+curve.Params().Name, secret.GetTlsCertificate().GetPrivateKeyProvider() != nil, want)
	}
}

func TestTLSEntries(t *testing.T) {
	const a, b = "a.example.com", "b.example.com"
	for name, c := range map[string]struct {
		entries [][]string // The Secret, and then its hosts.
		want    []string
		reason  generator.Reason
	}{
		"some hosts":           {[][]string{{"one", "A.example.com", "unused.example.com"}}, []string{"one", ""}, ""},
		"no hosts":             {[][]string{{"one"}}, []string{"one", "one"}, ""},
		"first wins":           {[][]string{{"one", a}, {"two", a, b}}, []string{"one", "two"}, generator.TLSHostIgnored},
		"one Secret twice":     {[][]string{{"one", a}, {"one", a, b}}, []string{"one", "one"}, ""},
		"two for all hosts":    {[][]string{{"one"}, {"two"}}, []string{"one", "one"}, generator.TLSHostIgnored},
		"no host is left":      {[][]string{{"one", "*.example.com"}, {"two", a, b}}, []string{"two", "two"}, generator.TLSHostIgnored},
		"name over wildcard":   {[][]string{{"one", "*.example.com"}, {"two", b}}, []string{"one", "two"}, ""},
		"wildcard too high":    {[][]string{{"one", "*.com"}}, []string{"", ""}, generator.TLSHostIgnored},
		"another's host":       {[][]string{{"gone", takenHost}}, []string{"", ""}, generator.TLSHostIgnored},
		"one Secret is absent": {[][]string{{"gone", a}, {"two", b}}, []string{"", "two"}, generator.SecretMissing},
	} {
		t.Run(name, func(t *testing.T) {
			ing := withHosts(a, b)
			for _, entry := range c.entries {
				ing.Spec.TLS = append(ing.Spec.TLS, ns.TLS(entry[0], entry[1:]...)...)
			}
			result := newWorld(nil, ns.Secret("one", certificate), ns.Secret("two", certificate)).translate(t, ing)
			wantProblem(t, result.Problems, c.reason, "")
			equal(t, "secrets", each(result.Hosts, func(h generator.Host) string {
				if h.Certificate == nil {
					return ""
				}
				return h.Certificate.Secret.Name
			}), c.want)
			equal(t, "outcomes", outcomes(result), []string{"/ ns/a"})
		})
	}
}
