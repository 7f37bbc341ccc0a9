package generator

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// listedCertificate is one certificate of a file.
type listedCertificate struct {
	*x509Certificate
	// block counts from 1, and trust is what OpenSSL appends in a TRUSTED CERTIFICATE block.
	block int
	trust []byte
}

// certificateFile is what was found in PEM or DER.
type certificateFile struct {
	certificates []listedCertificate
	// damaged has what should have been a certificate, and foreign the blocks of other kinds.
	damaged, foreign []error
}

func readCertificateFile(text []byte) (file certificateFile) {
	blocks := readPEM(text)
	if len(blocks) == 0 {
		return readDERCertificates(text)
	}
	for i, block := range blocks {
		if !slices.Contains([]string{"CERTIFICATE", "X509 CERTIFICATE", "TRUSTED CERTIFICATE"}, block.label) {
			file.foreign = append(file.foreign, fmt.Errorf("block %d is labelled %s, not CERTIFICATE", i+1, block.label))
			continue
		}
		certificate, trust, err := parseX509(block.der)
		if block.der == nil {
			err = errors.New("it is cut off, or not base64")
		}
		if err != nil {
			file.damaged = append(file.damaged, fmt.Errorf("block %d is not an intact certificate: %w", i+1, err))
			continue
		}
		file.certificates = append(file.certificates, listedCertificate{certificate, i + 1, trust})
	}
	return file
}

func readDERCertificates(text []byte) (file certificateFile) {
	for rest := text; len(bytes.TrimSpace(rest)) > 0; {
		certificate, after, err := parseX509(rest)
		if err != nil {
			file.damaged = []error{whyNotPEM(text)}
			break
		}
		file.certificates, rest = append(file.certificates, listedCertificate{certificate, len(file.certificates) + 1, nil}), after
	}
	return file
}

// readChain passes over blocks of other kinds, such as the key.
func readChain(text []byte) ([]listedCertificate, error) {
	file := readCertificateFile(text)
	switch {
	case len(file.damaged) > 0:
		return nil, file.damaged[0]
	case len(file.certificates) > 0:
		return file.certificates, nil
	case len(file.foreign) > 0:
		return nil, file.foreign[0]
	default:
		return nil, errors.New("it is blank")
	}
}

// readRoots returns the roots that Envoy can take, and why anything else is left out.
func readRoots(text []byte) (roots []listedCertificate, faults []error) {
	file := readCertificateFile(text)
	faults = slices.Concat(file.damaged, file.foreign)
	for _, certificate := range file.certificates {
		if trustedForServers(certificate.trust) {
			roots = append(roots, certificate)
		} else {
			faults = append(faults, fmt.Errorf("block %d is marked as not trusted for servers", certificate.block))
		}
	}
	return roots, faults
}

// CheckRoots says which part of a file of roots TranslateShared leaves out, if any.
func CheckRoots(text []byte) error {
	switch _, faults := readRoots(text); len(faults) {
	case 0:
		return nil
	case 1:
		return faults[0]
	default:
		return fmt.Errorf("%w (and %d more)", faults[0], len(faults)-1)
	}
}

// trustedForServers reads OpenSSL's lists of trusted and rejected uses. Envoy gets the bare certificate, so without this
// a root that a bundle lists in order to distrust it would be trusted.
func trustedForServers(trust []byte) bool {
	const serverAuth, anyUse, derRejectedUses = "1.3.6.1.5.5.7.3.1", "2.5.29.37.0", 0xa0
	r := newDERReader(trust)
	if !r.at(derSequence) {
		return true
	}
	listsServers := func(r *derReader, tag byte) (found bool) {
		r.within(tag, func(r *derReader) {
			for r.more() {
				use := r.oid()
				found = found || use == serverAuth || use == anyUse
			}
		})
		return found
	}
	r.within(derSequence, func(r *derReader) {
		if r.at(derSequence) {
			r.require(listsServers(r, derSequence))
		}
		if r.at(derRejectedUses) {
			r.require(!listsServers(r, derRejectedUses))
		}
		r.rest = nil
	})
	return !*r.failed
}

// readPrivateKey takes the first key in a file. Its errors are its own, since the library's may quote the key.
func readPrivateKey(text []byte) (crypto.Signer, error) {
	const longestKey = 5 << 10 // It holds RSA-8192. Checking a huge key is slow.
	blocks := readPEM(text)
	first := slices.IndexFunc(blocks, func(block pemBlock) bool { return strings.HasSuffix(block.label, "PRIVATE KEY") })
	block := pemBlock{der: text}
	if first >= 0 {
		block = blocks[first]
	}
	switch {
	case first < 0 && len(blocks) > 0:
		return nil, fmt.Errorf("it has a block labelled %s, and no private key", blocks[0].label)
	case block.encrypted:
		return nil, errors.New("it is encrypted; remove its passphrase")
	case block.label == "OPENSSH PRIVATE KEY":
		return nil, errors.New("it is in OpenSSH's format; convert it to PKCS #8")
	case block.der == nil:
		return nil, errors.New("it is cut off, or not base64")
	}
	var key crypto.Signer
	if len(block.der) <= longestKey {
		key = parsePrivateKey(block.der)
	}
	switch {
	case key != nil:
		return key, nil
	case first < 0:
		return nil, whyNotPEM(text)
	default:
		return nil, errors.New("it is damaged, or is not RSA of up to 8192 bits, ECDSA on a named NIST curve, or Ed25519")
	}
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

func encodeCertificates(certificates []listedCertificate) string {
	var text strings.Builder
	for _, certificate := range certificates {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.der}))
	}
	return text.String()
}
