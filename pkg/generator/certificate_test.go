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

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/test/fixture"
)

var wildcard = fixture.NewCertificate("*.example.com")

func withKey(key crypto.Signer) *fixture.Certificate {
	return wildcard.IssueWith(key, func(c *x509.Certificate) { c.DNSNames = []string{"a"} })
}

func onCurve(curve elliptic.Curve) *fixture.Certificate {
	return withKey(fixture.Must(ecdsa.GenerateKey(curve, rand.Reader)))
}

func withRSA(bits int) *fixture.Certificate {
	return withKey(fixture.Must(rsa.GenerateKey(rand.Reader, bits)))
}

func parse(c *fixture.Certificate) (*certificate.Certificate, *problem.Problem) {
	secret := ns.Secret("tls", c)
	return certificate.Parse(fixture.NameOf(secret), secret)
}

func TestCertificatesAreJudgedAsEnvoyWould(t *testing.T) {
	named := func(edit func(c *x509.Certificate)) *fixture.Certificate {
		return wildcard.IssueWith(wildcard.Key, func(c *x509.Certificate) { c.Subject.CommonName = "a"; edit(c) })
	}
	chain := func(parts ...[]byte) *fixture.Certificate {
		return &fixture.Certificate{PEM: slices.Concat(parts...), KeyPEM: wildcard.KeyPEM}
	}
	keyed := func(key []byte) *fixture.Certificate { return &fixture.Certificate{PEM: wildcard.PEM, KeyPEM: key} }
	labelled := func(label string) []byte { return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: []byte("x")}) }
	oldEncryption := &pem.Block{Type: "RSA PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}, Bytes: []byte("x")}
	mustStaple := pkix.Extension{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}, Value: []byte{0x30, 3, 2, 1, 5}}
	unparsable := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bytes.ReplaceAll(wildcard.Leaf.Raw, []byte("*.example"), []byte("*.ex\xe4mple"))})
	const invalid = problem.InvalidSecret
	for name, c := range map[string]struct {
		issued *fixture.Certificate
		reason problem.Reason
		text   string
	}{
		"RSA-2048":                {issued: withRSA(2048)},
		"P-256":                   {issued: onCurve(elliptic.P256())},
		"P-384":                   {issued: onCurve(elliptic.P384())},
		"P-521":                   {issued: onCurve(elliptic.P521())},
		"Ed25519":                 {issued: withKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))},
		"expired, CN only":        {issued: named(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })},
		"CRLF and notes":          {issued: chain([]byte("subject=a\r\n"), bytes.ReplaceAll(wildcard.PEM, []byte("\n"), []byte("\r\n")), wildcard.PEM)},
		"RSA-1024":                {withRSA(1024), invalid, "1024 bits"},
		"P-224":                   {onCurve(elliptic.P224()), invalid, "P-224"},
		"no name":                 {wildcard.Issue(), invalid, "neither a common name"},
		"only an email address":   {named(func(c *x509.Certificate) { c.Subject.CommonName, c.EmailAddresses = "", []string{"a@a.test"} }), invalid, "neither a common name"},
		"must-staple":             {named(func(c *x509.Certificate) { c.ExtraExtensions = []pkix.Extension{mustStaple} }), invalid, "OCSP"},
		"cannot sign":             {named(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }), invalid, "key usage"},
		"corrupt block":           {chain(wildcard.PEM, bytes.Replace(wildcard.PEM, []byte("MII"), []byte("AAA"), 1)), invalid, "intact"},
		"cut-off block":           {chain(wildcard.PEM, wildcard.PEM[:100]), invalid, "cut off"},
		"a leaf that Go refuses":  {chain(unparsable), invalid, "block 1 cannot be parsed: x509: "},
		"such an issuer":          {issued: chain(wildcard.PEM, unparsable)},
		"another's key":           {chain(wildcard.Issue("b").PEM), invalid, "not the certificate's private key"},
		"the issuer's key":        {chain(wildcard.Issue("b").PEM, wildcard.PEM), invalid, "an issuer's"},
		"no first line":           {chain(wildcard.PEM[10:], wildcard.PEM), invalid, "cut off"},
		"a request":               {chain(labelled("CERTIFICATE REQUEST")), invalid, `tls.crt: it has a block labelled "CERTIFICATE REQUEST"`},
		"encoded twice":           {chain(base64.StdEncoding.AppendEncode(nil, wildcard.PEM)), invalid, "not an intact certificate in PEM or DER"},
		"cut-off DER":             {chain(wildcard.Leaf.Raw[:100]), invalid, "not an intact certificate in PEM or DER"},
		"old encryption and CRLF": {keyed(bytes.ReplaceAll(pem.EncodeToMemory(oldEncryption), []byte("\n"), []byte("\r\n"))), invalid, "tls.key: it is encrypted"},
		"encrypted key":           {keyed(labelled("ENCRYPTED PRIVATE KEY")), invalid, "tls.key: it is encrypted"},
		"old encrypted key":       {keyed(pem.EncodeToMemory(oldEncryption)), invalid, "tls.key: it is encrypted"},
		"no key in the file":      {keyed(wildcard.PEM), invalid, "no block labelled PRIVATE KEY"},
		"cut-off key":             {keyed(wildcard.KeyPEM[:100]), invalid, "tls.key: a PEM block is cut off"},
		"not issued yet":          {chain(), problem.SecretMissing, "no tls.crt"},
		"huge":                    {chain(bytes.Repeat(wildcard.PEM, 300)), problem.LimitExceeded, "128 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			parsed, problem := parse(c.issued)
			wantProblem(t, listOf(problem), c.reason, c.text)
			equal(t, "whether it is served", parsed != nil, c.reason == "")
		})
	}
}

func TestThePrivateKeyGoesOnlyWhereItBelongs(t *testing.T) {
	parsed, _ := parse(&fixture.Certificate{PEM: slices.Concat(wildcard.PEM, wildcard.KeyPEM), KeyPEM: wildcard.KeyPEM})
	served := proxy.SecretOf(parsed, &newWorld(nil).cfg).GetTlsCertificate()
	equal(t, "chain", served.GetCertificateChain().GetInlineString(), string(wildcard.PEM))
	equal(t, "key", served.GetPrivateKey().GetInlineString(), string(wildcard.KeyPEM))
	if strings.Contains(fmt.Sprintf("%+v", parsed), "PRIVATE KEY") {
		t.Error("printing a Certificate shows its key")
	}
}

func TestCryptoMBTakesOnlyTheKeysThatItSupports(t *testing.T) {
	for curve, want := range map[elliptic.Curve]bool{elliptic.P256(): true, elliptic.P384(): false} {
		parsed, _ := parse(onCurve(curve))
		secret := proxy.SecretOf(parsed, &newWorld(pairs{"enable-cryptomb": "true"}).cfg)
		fixture.MustBeValid(t, secret)
		equal(t, "provider for "+curve.Params().Name, secret.GetTlsCertificate().GetPrivateKeyProvider() != nil, want)
	}
}

func TestTLSEntries(t *testing.T) {
	const a, b = "a.example.com", "b.example.com"
	for name, c := range map[string]struct {
		entries [][]string // The Secret, and then its hosts.
		want    []string
		reason  problem.Reason
	}{
		"some hosts":           {[][]string{{"one", "A.example.com", "unused.example.com"}}, []string{"one", ""}, ""},
		"no hosts":             {[][]string{{"one"}}, []string{"one", "one"}, ""},
		"first wins":           {[][]string{{"one", a}, {"two", a, b}}, []string{"one", "two"}, problem.TLSHostIgnored},
		"one Secret twice":     {[][]string{{"one", a}, {"one", a, b}}, []string{"one", "one"}, ""},
		"two for all hosts":    {[][]string{{"one"}, {"two"}}, []string{"one", "one"}, problem.TLSHostIgnored},
		"no host is left":      {[][]string{{"one", "*.example.com"}, {"two", a, b}}, []string{"two", "two"}, problem.TLSHostIgnored},
		"name over wildcard":   {[][]string{{"one", "*.example.com"}, {"two", b}}, []string{"one", "two"}, ""},
		"wildcard too high":    {[][]string{{"one", "*.com"}}, []string{"", ""}, problem.TLSHostIgnored},
		"another's host":       {[][]string{{"gone", takenHost}}, []string{"", ""}, problem.TLSHostIgnored},
		"one Secret is absent": {[][]string{{"gone", a}, {"two", b}}, []string{"", "two"}, problem.SecretMissing},
	} {
		t.Run(name, func(t *testing.T) {
			ing := withHosts(a, b)
			for _, entry := range c.entries {
				ing.Spec.TLS = append(ing.Spec.TLS, ns.TLS(entry[0], entry[1:]...)...)
			}
			result := newWorld(nil, ns.Secret("one", wildcard), ns.Secret("two", wildcard)).translate(t, ing)
			wantProblem(t, result.Problems, c.reason, "")
			equal(t, "secrets", each(result.Hosts, func(h route.Host) string {
				if h.Certificate == nil {
					return ""
				}
				return h.Certificate.Secret.Name
			}), c.want)
			equal(t, "outcomes", outcomes(result), []string{"/ ns/a"})
		})
	}
}
