package xds

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/kourier/kourier/test/fixture"
)

func (p *plane) health(opts ...grpc.DialOption) (grpc_health_v1.HealthCheckResponse_ServingStatus, error) {
	answer, err := grpc_health_v1.NewHealthClient(p.dial(opts...)).Check(p.t.Context(), &grpc_health_v1.HealthCheckRequest{})
	return answer.GetStatus(), err
}

func TestNothingIsServedBeforeOpen(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) {
		p := startClosed(t)
		p.Publish(put(cluster("early", 0)))
		c := p.connect(l)
		c.subscribe(Cluster)
		if health, err := p.health(); health != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
			t.Errorf("before Open, health is %v (%v)", health, err)
		}

		p.Publish(put(cluster("late", 0)))
		p.Open()
		c.expect(Cluster, "early", "late")
		fixture.Eventually(t, func() error {
			if health, err := p.health(); health != grpc_health_v1.HealthCheckResponse_SERVING {
				return fmt.Errorf("after Open, health is %v (%w)", health, err)
			}
			return nil
		})
	})
}

func TestOnlyAStartThatIsMerelySlowTurnsHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, check := NewStore(), health.NewServer()
		check.Shutdown()
		go (&Server{store: store}).reportHealth(t.Context(), check)
		want := func(after time.Duration, healthy bool) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			answer := fixture.Must(check.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
			fixture.Equal(t, "healthy", answer.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING, healthy)
		}
		store.SetStanding(Standing{Blocked: true})
		want(longestUnhealthy, false)
		want(time.Hour, false)
		store.SetStanding(Standing{})
		want(time.Second, true)
		store.SetStanding(Standing{Blocked: true})
		want(time.Second, false)
		store.Open()
		want(0, true)
	})
}

func TestRequestSizeLimit(t *testing.T) {
	for size, want := range map[int]codes.Code{5 << 20: codes.OK, maxRequestBytes: codes.ResourceExhausted} {
		c := start(t, cluster("a", 0)).connect(deltaScoped)
		// A refusal may cut the write short; the read says why.
		_ = c.write(request{kind: Cluster, versions: map[string]string{"a": strings.Repeat("0", size)}})
		if _, err := c.read(); status.Code(err) != want {
			t.Errorf("a request of %d bytes got %v, want %v", size, err, want)
		}
	}
}

func writeCertificates(t *testing.T, dir string, c *fixture.Certificate) {
	for name, content := range map[string][]byte{"tls.crt": c.PEM, "tls.key": c.KeyPEM, "ca.crt": c.IssuerPEM} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// presenting trusts one authority. It sends its certificate even if the server asks for another issuer's.
func presenting(authority *fixture.Certificate, certificate tls.Certificate) grpc.DialOption {
	config := &tls.Config{ServerName: "controller", RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(authority.Leaf)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	return grpc.WithTransportCredentials(credentials.NewTLS(config))
}

func TestMutualTLS(t *testing.T) {
	dir, first, second := t.TempDir(), fixture.NewCertificate(), fixture.NewCertificate()
	of := func(authority *fixture.Certificate) tls.Certificate { return authority.Issue("gateway").Pair()[0] }
	writeCertificates(t, dir, first.Issue("controller"))
	p := startWith(t, fixture.Must(MutualTLS(dir)), func(*Server) {})
	p.SetStanding(Standing{}) // No address counts.
	p.Open()
	check := func(who string, want codes.Code, opts ...grpc.DialOption) {
		t.Helper()
		if _, err := p.health(opts...); status.Code(err) != want {
			t.Errorf("%s got %v, want %v", who, err, want)
		}
	}

	check("a client without TLS", codes.Unavailable)
	check("a client without a certificate", codes.Unavailable, presenting(first, tls.Certificate{}))
	check("another authority's client", codes.Unavailable, presenting(first, of(second)))
	fixture.Eventually(t, func() error {
		return fixture.Differs("the stranger is named", strings.Contains(fmt.Sprint(p.Strangers()), "127.0.0.1 "+causeHandshake), true)
	})
	connected := p.connect(deltaScoped, presenting(first, of(first)))
	connected.fetch(Cluster)

	writeCertificates(t, dir, second.Issue("controller"))
	check("the new authority's client", codes.OK, presenting(second, of(second)))
	check("the old authority's client", codes.Unavailable, presenting(second, of(first)))
	p.Publish(put(cluster("a", 0)))
	connected.expect(Cluster, "a")
}

func TestMutualTLSNeedsUsableFiles(t *testing.T) {
	for _, name := range []string{"tls.crt", "tls.key", "ca.crt"} {
		dir := t.TempDir()
		writeCertificates(t, dir, fixture.NewCertificate("controller"))
		if err := os.Truncate(filepath.Join(dir, name), 0); err != nil {
			t.Fatal(err)
		}
		if _, err := MutualTLS(dir); err == nil || !strings.Contains(err.Error(), dir) {
			t.Errorf("with an empty %s, got %v", name, err)
		}
	}
}
