package certificate_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"net/url"
	"slices"
	"testing"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/test/fixture"
)

func TestTheNamesThatEnvoyChoosesBy(t *testing.T) {
	field := func(tag byte, parts ...[]byte) []byte {
		content := slices.Concat(parts...)
		return append([]byte{tag, byte(len(content))}, content...)
	}
	const sequence, dnsName, constructed, directoryName = 0x30, 0x82, 0x20, 0xa4
	own := field(dnsName, []byte("own.test"))
	encodedAs := func(names ...[]byte) func(*x509.Certificate) {
		return func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 17}, Value: slices.Concat(names...)}}
		}
	}
	const literal, doubtful = "[own.test] of [own.test]", "[] of [own.test first.test]"
	for what, c := range map[string]struct {
		edit func(*x509.Certificate)
		want string
	}{
		"a DNS name":                 {func(*x509.Certificate) {}, literal},
		"the same, encoded here":     {encodedAs(field(sequence, own)), literal},
		"an entry that is malformed": {encodedAs(field(sequence, own, field(directoryName))), doubtful},
		"a name that Go skips":       {encodedAs(field(sequence, own, field(dnsName|constructed, field(4, []byte("other.test"))))), doubtful},
		"bytes after the names":      {encodedAs(field(sequence, own), field(5)), doubtful},
		"a URI":                      {func(c *x509.Certificate) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: "a"}} }, doubtful},
		"an address":                 {func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv6loopback} }, doubtful},
		"only common names":          {func(c *x509.Certificate) { c.DNSNames = nil }, "[] of [first.test]"},
	} {
		secret := fixture.Namespace("ns").Secret("tls", (*fixture.Certificate)(nil).IssueWith(fixture.NewCertificate().Key, func(leaf *x509.Certificate) {
			commonName := asn1.ObjectIdentifier{2, 5, 4, 3}
			leaf.Subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: commonName, Value: "first.test"}, {Type: commonName, Value: "last.test"}}
			leaf.DNSNames = []string{"own.test"}
			c.edit(leaf)
		}))
		parsed, fault := certificate.Parse(fixture.NameOf(secret), secret)
		if fault != nil {
			t.Fatalf("%s: %v", what, fault)
		}
		fixture.Equal(t, what, fmt.Sprint(parsed.LiteralNames(), " of ", parsed.PossibleNames()), c.want)
	}
}
