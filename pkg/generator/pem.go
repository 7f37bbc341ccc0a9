package generator

import (
	"bytes"
	"encoding/base64"
	"errors"
	"regexp"
)

// pemBlock is one part of a PEM file.
type pemBlock struct {
	label string
	// der is nil if the block is cut off, encrypted or not base64.
	der       []byte
	encrypted bool
}

var (
	pemBoundary = regexp.MustCompile(`-----(BEGIN|END) ([A-Z0-9 #.]{1,40})-----`)
	commentLine = regexp.MustCompile(`(?m)^[ \t]*#[^\r\n]*`)
)

// readPEM goes by the boundaries alone, so indentation, line ends and the text between blocks do not matter.
// Unlike encoding/pem it also returns the damaged blocks, so that they can be reported.
func readPEM(text []byte) (blocks []pemBlock) {
	text = commentLine.ReplaceAll(text, nil)
	const unopened = -1
	bodyStart := unopened
	for _, at := range pemBoundary.FindAllSubmatchIndex(text, -1) {
		begins, label := string(text[at[2]:at[3]]) == "BEGIN", string(text[at[4]:at[5]])
		switch {
		case begins:
			blocks, bodyStart = append(blocks, pemBlock{label: label}), at[1]
		case bodyStart == unopened:
			blocks = append(blocks, pemBlock{label: label})
		default:
			block, body := &blocks[len(blocks)-1], text[bodyStart:at[0]]
			block.der, bodyStart = decodeBase64(body), unopened
			block.encrypted = label == "ENCRYPTED PRIVATE KEY" || bytes.Contains(body, []byte("Proc-Type: 4,ENCRYPTED"))
		}
	}
	return blocks
}

func decodeBase64(text []byte) []byte {
	decoded, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(text), nil))
	if err != nil {
		return nil
	}
	return decoded
}

// whyNotPEM explains a file that has no block, and is not DER either.
func whyNotPEM(text []byte) error {
	switch {
	case len(readPEM(decodeBase64(text))) > 0:
		return errors.New("it is base64-encoded once too often")
	case bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")):
		return errors.New("it is in UTF-16; save it as UTF-8")
	case bytes.HasPrefix(text, []byte("\x30\x82")):
		return errors.New("it is damaged DER, encrypted, or a PKCS #7 or #12 archive; convert it to plain PEM")
	default:
		return errors.New("it is neither PEM nor DER")
	}
}
