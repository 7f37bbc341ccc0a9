package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// serveWithCertificate serves a host from the revision app-1, and returns its certificate.
func serveWithCertificate(in *rig.Installation, name, host string) *fixture.Certificate {
	ing, certificate := in.Ingress(name, fixture.Rule([]string{host}, in.To("app-1"))), fixture.NewCertificate(host)
	ing.Spec.TLS = in.TLS(name, host)
	in.Apply(in.Secret(name, certificate))
	in.Serve(ing)
	return certificate
}

func TestTheMostSpecificNameChoosesTheCertificate(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		wide, narrow := serveWithCertificate(in, "wide", "*.shop.test"), serveWithCertificate(in, "narrow", "*.eu.shop.test")
		exact := serveWithCertificate(in, "exact", "www.eu.shop.test")
		choices := map[string]*fixture.Certificate{
			"www.eu.shop.test": exact, "WWW.EU.Shop.Test": exact, "a.www.eu.shop.test": narrow, "a.eu.shop.test": narrow,
			"eu.shop.test": wide, "a.b.shop.test": wide, "shop.test": nil, "workshop.test": nil, "": nil,
		}
		for range 2 {
			for name, want := range choices {
				fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, name, want))
			}
			all := serveWithCertificate(in, "all", "*")
			choices["shop.test"], choices["workshop.test"] = all, all
			awaitCertificate(t, in.Gateway, rig.PublicTLS, "shop.test", all)
		}
	})
}

func TestANewCertificateAddsLittleToTheLog(t *testing.T) {
	onLayouts(t, everyLayout(), rig.Options{}, func(t *testing.T, in *rig.Installation) {
		// docs/security.md names the unfinished APIs that are used. Envoy warns of each when it reads a listener.
		unfinished, mostLines := regexp.MustCompile(`allow_custom_methods`), 4
		if in.Gateway.Envoy == rig.Envoy136 {
			unfinished, mostLines = regexp.MustCompile(`allow_custom_methods|filter_chain_matcher`), 7 // Once more for each TLS port.
		}
		in.Revision("app-1")
		for i := range 20 {
			serveWithCertificate(in, fmt.Sprint("host", i), fmt.Sprintf("host%d.test", i))
		}
		before := in.Gateway.Log()
		serveWithCertificate(in, "last", "last.test")
		if added := strings.TrimPrefix(in.Gateway.Log(), before); strings.Count(added, "\n") > mostLines {
			t.Errorf("the gateway logged:\n%s", added)
		}
		for line := range strings.Lines(in.Gateway.Log()) {
			if strings.Contains(line, "work-in-progress") && !unfinished.MatchString(line) {
				t.Fatal(line)
			}
		}
	})
}

func TestANewAuthorizerReachesOpenTLSConnections(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		serveWithCertificate(in, "shop", "shop.test")
		requests := []request{{Port: rig.PublicTLS, Host: "shop.test"}, {Port: rig.PublicTLS, Host: "shop.test", HTTP2: true}}
		for _, r := range requests {
			in.Gateway.Expect(r, http.StatusOK)
		}
		// Unlike Await, this keeps both connections for as long as the gateway lets it.
		awaitOnOpenConnections := func(status int) {
			for _, r := range requests {
				fixture.Eventually(t, func() error { return in.Gateway.Try(r).Is(status) })
			}
		}
		_, address := startGRPCAuthorizer(t)
		in.Configure(settings{"extauthz-host": address})
		awaitOnOpenConnections(http.StatusForbidden)
		in.Configure(nil)
		awaitOnOpenConnections(http.StatusOK)
	})
}

// The chains of a TLS port may name their connection manager, which must not let a refused one close the port.
func TestARefusedSettingLeavesTLSServed(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.ExpectRejections = true
		in.Revision("app-1")
		serveWithCertificate(in, "shop", "shop.test")
		load := rig.StartLoad(t, 1, time.Millisecond, func() error {
			return in.Gateway.Try(request{Port: rig.PublicTLS, Host: "shop.test", Close: true}).Is(http.StatusOK)
		})
		in.Configure(settings{"service-access-log-template": "%NO_SUCH_COMMAND%"})
		fixture.Becomes(t, "the gateway has refused it", func() bool { return in.Controller.Metric("kourier_xds_rejections_total", "") > 0 }, true)
		serveWithCertificate(in, "later", "later.test")
		load.Stop()
		fixture.Equal(t, "failed requests", load.Failed.Load(), 0)
	})
}
