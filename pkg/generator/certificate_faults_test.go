package generator_test

import (
	"crypto/x509"
	"net"
	"testing"
	"time"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

func TestCoversAgreesWithAClient(t *testing.T) {
	issued := wildcard.IssueWith(wildcard.Key, func(c *x509.Certificate) {
		c.Subject.CommonName, c.DNSNames, c.IPAddresses = "common.test", []string{"Shop.Test", "*.apps.test", "x y.test"}, []net.IP{net.IPv4(192, 0, 2, 1)}
	})
	parsed, _ := parse(issued)
	equal(t, "names", parsed.Names(), []string{"*.apps.test", "192.0.2.1", "shop.test"})
	for _, host := range []string{"shop.test", "hop.test", "a.shop.test", "shop", "apps.test", "a.apps.test", "a.b.apps.test", "common.test", "y.test", "192.0.2.1", "192.0.2.11"} {
		equal(t, host, parsed.Covers(host), issued.Leaf.VerifyHostname(host) == nil)
	}
	for host, want := range map[string]bool{"*": true, "*.test": true, "*.apps.test": true, "*.shop.test": false} {
		equal(t, host, parsed.Covers(host), want)
	}
}

func TestACertificateForAnotherNameIsServedWithANotice(t *testing.T) {
	public, local := ns.Host("app"), ns.LocalHost("app")
	onlyCommonName := wildcard.IssueWith(wildcard.Key, func(c *x509.Certificate) { c.Subject.CommonName = public })
	for name, c := range map[string]struct {
		issued *fixture.Certificate
		hosts  []string
		notice string
	}{
		"its own":                {fixture.NewCertificate(public), []string{public}, ""},
		"an entry for all hosts": {fixture.NewCertificate(public), nil, ""},
		"a cluster-local host":   {fixture.NewCertificate(public), []string{public, local}, "is not for " + local + ": it is for " + public},
		"others":                 {fixture.NewCertificate("a", "b", "c", "d", "e"), nil, `Secret "ns/tls" is not for ` + public + ": it is for a, b, c and 2 more"},
		"only a common name":     {onlyCommonName, nil, "clients ignore a common name"},
	} {
		t.Run(name, func(t *testing.T) {
			ing := ns.Route("app", ns.To("a"))
			ing.Spec.TLS = ns.TLS("tls", c.hosts...)
			result := newWorld(nil, ns.Secret("tls", c.issued)).translate(t, ing)
			wantNotice(t, result, problem.CertificateMismatch, c.notice)
			for _, host := range result.Hosts {
				if host.Name == public && host.Certificate == nil {
					t.Error("the certificate is not served")
				}
			}
		})
	}
}

// wantNotice expects no problem if text is empty.
func wantNotice(t *testing.T, result generator.Result, reason problem.Reason, text string) {
	t.Helper()
	equal(t, "severity", reason.Severity(), problem.Notice)
	if text == "" {
		reason = ""
	}
	wantProblem(t, result.Problems, reason, text)
}

func TestLapse(t *testing.T) {
	from := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	parsed, _ := parse(fixture.NewCertificateValid(from, from.Add(time.Hour), "a"))
	for after, want := range map[time.Duration]problem.Reason{
		-time.Hour: problem.CertificateNotYetValid, -10 * time.Second: "", time.Hour: "", time.Hour + time.Second: problem.CertificateExpired,
	} {
		var got problem.Reason
		if lapse := parsed.Lapse(from.Add(after)); lapse != nil {
			got = lapse.Reason
		}
		equal(t, after.String(), got, want)
	}
}
