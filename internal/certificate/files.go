package certificate

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

var (
	// ignored are comments, and the kinds of white space that editors and web pages add.
	ignored  = regexp.MustCompile(`(?m)^[ \t]*#[^\r\n]*|[\r\f\x{a0}]`)
	boundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 #.]{1,40}-----)`)
)

// readBlocks first gives each boundary a line of its own, as encoding/pem needs, so that indented or joined lines do not matter.
// That library passes over a damaged block in silence, and the error tells of one. A file with no boundary is one block of DER.
func readBlocks(text []byte, labelOfDER string) (blocks []*pem.Block, err error) {
	if !bytes.Contains(text, []byte("-----")) {
		return []*pem.Block{{Type: labelOfDER, Bytes: text}}, nil
	}
	text = boundary.ReplaceAll(ignored.ReplaceAll(text, nil), []byte("\n$1\n"))
	text = bytes.ReplaceAll(text, []byte("-----\n\n"), []byte("-----\n"))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if len(boundary.FindAllIndex(text, -1)) != 2*len(blocks) {
		err = errors.New("a PEM block is cut off, or not base64")
	}
	return blocks, err
}

// entry is one certificate of a file.
type entry struct {
	der []byte
	// parsed is empty if Go refuses the certificate, and err then says why. Envoy takes odder ones than Go does.
	parsed *x509.Certificate
	err    error
	// distrusted means that the OpenSSL settings after a TRUSTED CERTIFICATE rule out servers.
	distrusted bool
}

// isOpaque reports whether crypto/tls gives up on a chain that has this certificate.
func (e entry) isOpaque() bool {
	key, isRSA := e.parsed.PublicKey.(*rsa.PublicKey)
	return e.err != nil || (isRSA && key.N.BitLen() > 8192)
}

// readCertificates also returns what should have been a certificate, and the labels of the other blocks.
func readCertificates(text []byte) (entries []entry, damaged []error, others []string) {
	const labelOfDER = "DER"
	blocks, err := readBlocks(text, labelOfDER)
	if err != nil {
		damaged = append(damaged, err)
	}
	for i, block := range blocks {
		if !slices.Contains([]string{"CERTIFICATE", "X509 CERTIFICATE", "TRUSTED CERTIFICATE", labelOfDER}, block.Type) {
			others = append(others, block.Type)
			continue
		}
		for rest := block.Bytes; len(bytes.TrimSpace(rest)) > 0; {
			var signed struct {
				Raw       asn1.RawContent
				Content   asn1.RawValue
				Algorithm pkix.AlgorithmIdentifier
				Signature asn1.BitString
			}
			if rest, err = asn1.Unmarshal(rest, &signed); err != nil {
				damaged = append(damaged, fmt.Errorf("block %d is not an intact certificate in PEM or DER; UTF-16, PKCS #7 and #12, and base64 applied twice are not read", i+1))
				break
			}
			e := entry{der: signed.Raw}
			if e.parsed, err = x509.ParseCertificate(e.der); err != nil {
				e.parsed, e.err = &x509.Certificate{}, fmt.Errorf("block %d cannot be parsed: %w", i+1, err)
			}
			if block.Type != labelOfDER {
				e.distrusted, rest = len(rest) > 0 && !trustedForServers(rest), nil
			}
			entries = append(entries, e)
		}
	}
	return entries, damaged, others
}

// readChain passes over blocks of other kinds, such as the key.
func readChain(text []byte) ([]entry, error) {
	switch chain, damaged, others := readCertificates(text); {
	case len(damaged) > 0:
		return nil, damaged[0]
	case len(chain) > 0:
		return chain, nil
	case len(others) > 0:
		return nil, fmt.Errorf("it has a block labelled %s, and no certificate", typed.Quote(others[0]))
	default:
		return nil, errors.New("it has no certificate")
	}
}

// readPrivateKey takes the first key in a file. Its errors are its own, since the library's may quote the key.
func readPrivateKey(text []byte) (crypto.Signer, error) {
	const longestKey = 5 << 10 // It holds RSA-8192. Checking a huge key is slow.
	blocks, err := readBlocks(text, "PRIVATE KEY")
	first := slices.IndexFunc(blocks, func(block *pem.Block) bool { return strings.HasSuffix(block.Type, "PRIVATE KEY") })
	if first < 0 {
		return nil, cmp.Or(err, errors.New("it has no block labelled PRIVATE KEY"))
	}
	switch block := blocks[first]; {
	case block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED"):
		return nil, errors.New("it is encrypted; remove its passphrase")
	case block.Type == "OPENSSH PRIVATE KEY":
		return nil, errors.New("it is in OpenSSH's format; convert it to PKCS #8")
	case len(block.Bytes) <= longestKey:
		if key := parsePrivateKey(block.Bytes); key != nil {
			return key, nil
		}
	}
	return nil, errors.New("it is not an intact key in PEM or DER: RSA of up to 8192 bits, ECDSA on a named NIST curve, or Ed25519")
}

func parsePrivateKey(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)
		return signer
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	return nil
}

func encode(certificates []entry) string {
	var text strings.Builder
	for _, certificate := range certificates {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.der}))
	}
	return text.String()
}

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
