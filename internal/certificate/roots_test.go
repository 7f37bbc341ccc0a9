package certificate_test

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/test/fixture"
)

var root = fixture.NewCertificate("root")

func TestOnlyIntactRootsAreTrusted(t *testing.T) {
	unparsable := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bytes.ReplaceAll(root.Leaf.Raw, []byte("root"), []byte("r\xf6\xf6t"))})
	// The name is said to be a byte shorter than it is, which crypto/x509 does not notice.
	leftOver := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bytes.ReplaceAll(root.Leaf.Raw, []byte("\x04\x0a\x13\x1a"), []byte("\x04\x0a\x13\x19"))})
	for cause, other := range map[string][]byte{
		"cut off": slices.Concat(root.PEM[:100], []byte("\n")), "PRIVATE KEY": root.KeyPEM, "cannot be parsed": unparsable, "is damaged": leftOver,
	} {
		roots, err := certificate.Roots(slices.Concat(other, root.PEM))
		fixture.Equal(t, "roots", roots, string(root.PEM))
		fixture.Equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), cause), true)
	}
}

func TestARootThatIsMarkedAsDistrustedIsLeftOutAndReported(t *testing.T) {
	const forServers, forEmail = "\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01", "\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x04"
	const trusted, rejected = "\x30\x0c\x30\x0a", "\x30\x0c\xa0\x0a"
	for uses, want := range map[string]bool{trusted + forServers: true, rejected + forEmail: true, trusted + forEmail: false, rejected + forServers: false} {
		marked := pem.EncodeToMemory(&pem.Block{Type: "TRUSTED CERTIFICATE", Bytes: slices.Concat(root.Leaf.Raw, []byte(uses))})
		roots, err := certificate.Roots(marked)
		fixture.Equal(t, fmt.Sprintf("trust with %x", uses), roots != "", want)
		fixture.Equal(t, "whether it is reported", strings.Contains(fmt.Sprint(err), "not trusted for servers"), !want)
	}
}
