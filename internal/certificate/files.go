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
