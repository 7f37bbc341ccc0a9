package certificate

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"

	"github.com/kourier/kourier/internal/typed"
)

// Roots returns the certificates of a file that gateways may trust, in PEM, and why anything else is left out.
// Envoy would reject all roots for one that is damaged, so only those that Go can parse, and that are intact, are passed on.
func Roots(text []byte) (string, error) {
	entries, faults, others := readCertificates(text)
	for _, label := range others {
		faults = append(faults, fmt.Errorf("a block is labelled %s, not CERTIFICATE", typed.Quote(label)))
	}
	var roots []entry
	for _, e := range entries {
		switch {
		case e.err != nil:
			faults = append(faults, e.err)
		case !isIntact(e.parsed):
			faults = append(faults, fmt.Errorf("the certificate of %s is damaged", typed.Quote(e.parsed.Subject.String())))
		case e.distrusted:
			faults = append(faults, fmt.Errorf("%s is marked as not trusted for servers", typed.Quote(e.parsed.Subject.String())))
		default:
			roots = append(roots, e)
		}
	}
	if len(faults) > 1 {
		faults[0] = fmt.Errorf("%w (and %d more)", faults[0], len(faults)-1)
	}
	return encode(roots), cmp.Or(faults...)
}

// attributeSET is a part of a name. encoding/asn1 knows a SET by that suffix.
type attributeSET []struct{ Type, Value asn1.RawValue }

// isIntact finds the bytes left over inside a certificate, which crypto/x509 overlooks and Envoy refuses: such a certificate
// changes when it is decoded and encoded again. So do some old roots that break a rule of DER, but their own signature vouches for them.
func isIntact(c *x509.Certificate) bool {
	var decoded struct {
		Content struct {
			Version    int `asn1:"optional,explicit,default:0,tag:0"`
			Serial     asn1.RawValue
			Algorithm  pkix.AlgorithmIdentifier
			Issuer     []attributeSET
			Validity   struct{ NotBefore, NotAfter asn1.RawValue }
			Subject    []attributeSET
			Key        struct{ Algorithm, Key asn1.RawValue }
			Extensions []pkix.Extension `asn1:"optional,explicit,tag:3"`
		}
		Algorithm, Signature asn1.RawValue
	}
	_, err := asn1.Unmarshal(c.Raw, &decoded)
	encoded, _ := asn1.Marshal(decoded) // A failure leaves it empty.
	return (err == nil && bytes.Equal(encoded, c.Raw) && c.PublicKey != nil && len(c.Extensions) == len(decoded.Content.Extensions)) ||
		c.CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature) == nil
}

// trustedForServers reads OpenSSL's lists of trusted and rejected uses. Envoy gets the bare certificate, so without this
// a root that a bundle lists in order to distrust it would be trusted.
func trustedForServers(settings []byte) bool {
	var uses struct {
		Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
		Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	coversServers := func(use asn1.ObjectIdentifier) bool {
		const serverAuth, anyUse = "1.3.6.1.5.5.7.3.1", "2.5.29.37.0"
		return use.String() == serverAuth || use.String() == anyUse
	}
	_, err := asn1.Unmarshal(settings, &uses)
	return err == nil && (uses.Trusted == nil || slices.ContainsFunc(uses.Trusted, coversServers)) && !slices.ContainsFunc(uses.Rejected, coversServers)
}
