package generator

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"math/big"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"
)

// x509Certificate is a certificate that BoringSSL, and so Envoy, can load. Go's parser is no guide to that: it refuses
// negative serial numbers, odd names and odd extensions, which are in use, and overlooks some damage that BoringSSL refuses.
type x509Certificate struct {
	der, issuer, subject, publicKey []byte
	notBefore, notAfter             time.Time
	hasCommonName                   bool
	// extensions has the values under each OID. BoringSSL does not look into them when it loads a certificate.
	extensions map[string][][]byte
}

// The first bytes of DER elements.
const (
	derSequence   = 0x30
	derSet        = 0x31
	derVersion    = 0xa0
	derIssuerID   = 0x81
	derSubjectID  = 0x82
	derExtensions = 0xa3
)

// derReader takes elements off some DER. Its first failure sticks, and is shared with the readers of nested elements.
type derReader struct {
	rest   []byte
	failed *bool
}

func newDERReader(der []byte) *derReader { return &derReader{der, new(bool)} }

func (r *derReader) require(ok bool) { *r.failed = *r.failed || !ok }

func (r *derReader) more() bool { return !*r.failed && len(r.rest) > 0 }

func (r *derReader) at(tag byte) bool { return r.more() && r.rest[0] == tag }

func (r *derReader) next() (element asn1.RawValue) {
	rest, err := asn1.Unmarshal(r.rest, &element)
	r.require(err == nil)
	r.rest = rest
	return element
}

// within has read take the whole content of the next element, and returns that element.
func (r *derReader) within(tag byte, read func(*derReader)) []byte {
	r.require(r.at(tag))
	element := r.next()
	content := &derReader{element.Bytes, r.failed}
	read(content)
	r.require(!content.more())
	return element.FullBytes
}

func readDER[T any](r *derReader, params string) (value T) {
	_, err := asn1.UnmarshalWithParams(r.next().FullBytes, &value, params)
	r.require(err == nil)
	return value
}

// oid does not use asn1.ObjectIdentifier, which has no room for those made from a UUID.
func (r *derReader) oid() string {
	const longest = 128 // Printing a huge one is slow.
	r.require(r.at(asn1.TagOID))
	var oid x509.OID
	content := r.next().Bytes
	r.require(len(content) <= longest && oid.UnmarshalBinary(content) == nil)
	return oid.String()
}

func (r *derReader) algorithm() {
	r.within(derSequence, func(r *derReader) {
		r.oid()
		switch {
		case r.at(asn1.TagOID):
			r.oid()
		case r.at(asn1.TagNull):
			r.require(len(r.next().Bytes) == 0)
		case r.at(derSequence):
			r.next()
		}
	})
}

// timeForms are those that BoringSSL takes, after their tag and length. encoding/asn1 takes more.
var timeForms = regexp.MustCompile(`(?s)^(\x17.\d{12}(Z|[+-]([01]\d|2[0-3])[0-5]\d)|\x18.\d{14}Z)$`)

func (r *derReader) time() time.Time {
	ahead := *r
	r.require(timeForms.Match(ahead.next().FullBytes))
	return readDER[time.Time](r, "")
}

func (r *derReader) name() (der []byte, hasCommonName bool) {
	const commonName = "2.5.4.3"
	attribute := func(r *derReader) {
		kind, value := r.oid(), r.next()
		r.require(isNameValue(value))
		hasCommonName = hasCommonName || (kind == commonName && len(value.Bytes) > 0)
	}
	der = r.within(derSequence, func(r *derReader) {
		for r.more() {
			r.within(derSet, func(r *derReader) {
				r.within(derSequence, attribute)
				for r.more() {
					r.within(derSequence, attribute)
				}
			})
		}
	})
	return der, hasCommonName
}

// isNameValue checks the encoding of Unicode strings. Those of single bytes may hold anything.
func isNameValue(value asn1.RawValue) bool {
	const tagVisibleString, tagUniversalString = 26, 28
	if value.Class != asn1.ClassUniversal || value.IsCompound {
		return false
	}
	switch value.Tag {
	case asn1.TagPrintableString, asn1.TagT61String, asn1.TagIA5String, asn1.TagNumericString, asn1.TagOctetString, tagVisibleString:
		return true
	case asn1.TagUTF8String:
		return utf8.Valid(value.Bytes) && !slices.ContainsFunc([]rune(string(value.Bytes)), isNoCharacter)
	case asn1.TagBMPString:
		return isWideText(value.Bytes, 2)
	case tagUniversalString:
		return isWideText(value.Bytes, 4)
	case asn1.TagBitString:
		_, err := asn1.Unmarshal(value.FullBytes, &asn1.BitString{})
		return err == nil
	default:
		return false
	}
}

func isWideText(text []byte, width int) bool {
	for unit := range slices.Chunk(text, width) {
		var padded [4]byte
		copy(padded[4-len(unit):], unit)
		if len(unit) != width || isNoCharacter(rune(binary.BigEndian.Uint32(padded[:]))) {
			return false
		}
	}
	return true
}

func isNoCharacter(r rune) bool {
	return !utf8.ValidRune(r) || r&0xfffe == 0xfffe || (r >= 0xfdd0 && r <= 0xfdef)
}

func (r *derReader) extensions() map[string][][]byte {
	values := map[string][][]byte{}
	r.within(derSequence, func(r *derReader) {
		for r.more() {
			r.within(derSequence, func(r *derReader) {
				oid := r.oid()
				if r.at(asn1.TagBoolean) {
					r.require(len(r.next().Bytes) == 1) // Not only the two values that DER allows.
				}
				values[oid] = append(values[oid], readDER[[]byte](r, ""))
			})
		}
	})
	return values
}

func (c *x509Certificate) readSignedPart(r *derReader) {
	const v1, v3 = 0, 2
	version := v1
	if r.at(derVersion) {
		r.within(derVersion, func(r *derReader) { version = readDER[int](r, "") })
	}
	r.require(version >= v1 && version <= v3)
	readDER[*big.Int](r, "") // The serial number.
	r.algorithm()
	c.issuer, _ = r.name()
	r.within(derSequence, func(r *derReader) {
		c.notBefore = r.time()
		c.notAfter = r.time()
	})
	c.subject, c.hasCommonName = r.name()
	c.publicKey = r.within(derSequence, func(r *derReader) {
		r.algorithm()
		readDER[asn1.BitString](r, "")
	})
	if version > v1 && r.at(derIssuerID) {
		readDER[asn1.BitString](r, "tag:1")
	}
	if version > v1 && r.at(derSubjectID) {
		readDER[asn1.BitString](r, "tag:2")
	}
	if version == v3 && r.at(derExtensions) {
		r.within(derExtensions, func(r *derReader) { c.extensions = r.extensions() })
	}
}

// parseX509 reads the certificate at the start of some DER, and returns what follows it.
func parseX509(der []byte) (*x509Certificate, []byte, error) {
	c, r := &x509Certificate{}, newDERReader(der)
	c.der = r.within(derSequence, func(r *derReader) {
		r.within(derSequence, c.readSignedPart)
		r.algorithm()
		readDER[asn1.BitString](r, "")
	})
	if *r.failed {
		return nil, nil, errors.New("its content is not well-formed X.509")
	}
	return c, r.rest, nil
}
