package generator_test

import (
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"

	"github.com/kourier/kourier/pkg/generator"
)

func TestOnlyIntactRootsAreTrusted(t *testing.T) {
	w, damaged := newWorld(nil), slices.Concat(certificate.PEM[:100], []byte("\n"))
	w.cfg.InternalTLS = true
	equal(t, "trust in a damaged root", generator.TranslateShared(&w.cfg, generator.Trust{Routing: damaged, System: certificate.PEM}).TrustsBackends, false)

	shared := generator.TranslateShared(&w.cfg, generator.Trust{Routing: damaged, Bundles: [][]byte{certificate.KeyPEM, certificate.PEM}})
	equal(t, "roots", shared.Secrets[0].GetValidationContext().GetTrustedCa().GetInlineString(), string(certificate.PEM))
}

func TestARootThatIsMarkedAsDistrustedIsLeftOutAndReported(t *testing.T) {
	const forServers, forEmail = "\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01", "\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x04"
	const trusted, rejected = "\x30\x0c\x30\x0a", "\x30\x0c\xa0\x0a"
	w := newWorld(nil)
	w.cfg.InternalTLS = true
	for uses, want := range map[string]bool{trusted + forServers: true, rejected + forEmail: true, trusted + forEmail: false, rejected + forServers: false} {
		root := pem.EncodeToMemory(&pem.Block{Type: "TRUSTED CERTIFICATE", Bytes: slices.Concat(certificate.Leaf.Raw, []byte(uses))})
		equal(t, fmt.Sprintf("trust with %x", uses), generator.TranslateShared(&w.cfg, generator.Trust{Routing: root}).TrustsBackends, want)
		equal(t, "whether it is reported", strings.Contains(fmt.Sprint(generator.CheckRoots(root)), "not trusted for servers"), !want)
	}
}

func TestAnAuthorizerThatCannotBeNamedOrVerifiedIsNotCalled(t *testing.T) {
	for _, c := range []struct {
		host  string
		roots []byte
		want  bool
	}{{"auth:443", certificate.PEM, true}, {"auth:443", nil, false}, {"auth", certificate.PEM, false}} {
		shared := generator.TranslateShared(&newWorld(pairs{"extauthz-host": c.host, "extauthz-protocol": "https"}).cfg, generator.Trust{System: c.roots})
		equal(t, "clusters", each(shared.Clusters, (*clusterv3.Cluster).GetName), []string{"unavailable", "extAuthz"})
		equal(t, "whether "+c.host+" is called", shared.Clusters[1].GetLoadAssignment() != nil, c.want)
	}
}
