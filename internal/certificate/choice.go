package certificate

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

// Where a filter chain has several certificates, Envoy chooses by the names that it reads in them. It compares those byte for byte,
// takes .example.com for a wildcard too, and goes by the common name if it cannot parse the alternative names.

// mostLiteralNames keeps a certificate for many hosts from being loaded once for each.
const mostLiteralNames = 8

var (
	alternativeNamesExtension = asn1.ObjectIdentifier{2, 5, 29, 17}
	commonNameAttribute       = asn1.ObjectIdentifier{2, 5, 4, 3}
)

// choice is what is known of the server names for which Envoy would choose a certificate.
type choice struct {
	// literal means that they are its few DNS names, each of which stands only for itself.
	literal bool
	// commonName is set if Envoy may go by that.
	commonName string
}

func choiceOf(leaf *x509.Certificate) choice {
	if !hasOnlyDNSNames(leaf) {
		return choice{commonName: firstCommonName(leaf)}
	}
	odd := func(name string) bool { return !typed.IsDNSName(name) || name != strings.ToLower(name) }
	return choice{literal: len(leaf.DNSNames) <= mostLiteralNames && !slices.ContainsFunc(leaf.DNSNames, odd)}
}

// hasOnlyDNSNames compares the extension with the encoding of what Go has read in it.
// Go skips entries and bytes that it does not understand, where Envoy gives up on the whole extension.
func hasOnlyDNSNames(leaf *x509.Certificate) bool {
	const dnsNameTag = 2
	var names []asn1.RawValue
	for _, name := range leaf.DNSNames {
		names = append(names, asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: dnsNameTag, Bytes: []byte(name)})
	}
	encoded, _ := asn1.Marshal(names) // Raw values cannot fail.
	return len(names) > 0 && slices.ContainsFunc(leaf.Extensions, func(e pkix.Extension) bool {
		return e.Id.Equal(alternativeNamesExtension) && bytes.Equal(e.Value, encoded)
	})
}

// firstCommonName is the one that Envoy takes. Go's is the last.
func firstCommonName(leaf *x509.Certificate) string {
	for _, attribute := range leaf.Subject.Names {
		if name, isText := attribute.Value.(string); isText && attribute.Type.Equal(commonNameAttribute) {
			return name
		}
	}
	return ""
}

// LiteralNames returns all the server names for which Envoy would choose this certificate from among others.
// It returns none unless they are a few plain DNS names in lower case.
func (c *Certificate) LiteralNames() []string {
	if !c.choice.literal {
		return nil
	}
	return c.Names()
}

// PossibleNames returns the server names and wildcards for which Envoy might choose it, whether or not they are literal.
func (c *Certificate) PossibleNames() []string {
	if c.choice.commonName == "" {
		return c.Names()
	}
	return append(c.Names(), c.choice.commonName)
}
