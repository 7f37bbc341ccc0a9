package bench

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// BenchmarkCertificateSlots gives every service an RSA certificate with an issuer, as Let's Encrypt does.
func BenchmarkCertificateSlots(b *testing.B) {
	s := newScene(b)
	defer s.print()
	s.column(fmt.Sprint(*largest, " certificates in slots"))
	// A gateway loads a key for each certificate, whether or not they differ, and making thousands would take many minutes.
	key := fixture.Must(rsa.GenerateKey(rand.Reader, 2048))
	issuer := (*fixture.Certificate)(nil).IssueWith(fixture.Must(rsa.GenerateKey(rand.Reader, 2048)), func(*x509.Certificate) {})
	s.certify = func(names ...string) *fixture.Certificate {
		c := issuer.IssueWith(key, func(c *x509.Certificate) { c.DNSNames = names })
		c.PEM = slices.Concat(c.PEM, c.IssuerPEM)
		return c
	}
	chosen := map[string]string{"certificate-slots": fmt.Sprint(*largest)}
	s.gatewayMiB = 3000 // The sizing rule's figure for 10,000.
	s.replaceGateway()
	withoutSlots := allocatedMiB(s.Gateway)
	s.Configure(chosen)
	s.awaitIdle(3)
	s.replaceGateway()
	s.set("The gateway's heap for the empty slots", "%.0f MiB", allocatedMiB(s.Gateway)-withoutSlots)
	s.grow(*largest)
	s.measureNewIngress()
	s.measureStart()
	s.set("A new gateway, to ready", "%s", short(s.replaceGateway()))
	s.settle()
	withCertificates := allocatedMiB(s.Gateway)
	s.set("  Its peak memory", "%.0f MiB", s.Gateway.PeakMiB())
	s.measureArrivals()
	s.set("  Where the certificates are", "%+v", *s.Controller.Status().Gateways[0].CertificateSlots)
	s.measureOwnChain()

	for i := range s.routes {
		s.Gateway.Expect(rig.Request{Port: rig.PublicTLS, Host: s.hostOf(revision(i)), Close: true}, http.StatusOK)
	}
	s.set("The gateway's peak after a request to each", "%.0f MiB", s.Gateway.PeakMiB())
	s.measureNewSlots(chosen)

	s.Configure(nil)
	s.Gateway.Stop()
	atOnce(b, 0, s.routes, func(i int) error { return s.Remove(s.Secret(revision(i), issuer)) })
	s.Delete(s.Secret("successor", issuer))
	s.awaitIdle(3)
	s.replaceGateway()
	s.settle()
	s.set("The gateway's heap for the certificates", "%.0f MiB", withCertificates-allocatedMiB(s.Gateway))
}

// measureOwnChain adds a host whose certificate is a wildcard.
func (s *scene) measureOwnChain() {
	usual := s.certify
	defer func() { s.certify = usual }()
	s.certify = func(...string) *fixture.Certificate { return usual(s.hostOf("*")) }
	s.set("One that needs a chain of its own, to Ready", "%s", short(s.one(false)))
}

// measureNewSlots makes an edit that replaces the listener.
func (s *scene) measureNewSlots(chosen map[string]string) {
	chosen["disable-envoy-server-header"] = "true"
	edits := func() int { return s.Gateway.Stat(`^listener_manager\.listener_modified$`) }
	before := edits()
	var handOver time.Duration
	took := timed(func() {
		s.Configure(chosen)
		fixture.Becomes(s.b, "the gateway has the new listener", func() bool { return edits() > before }, true)
		handOver = s.handOver(revision(1))
		fixture.Within(s.b, longestWait, func() error {
			if server := s.Gateway.Expect(rig.Request{Port: rig.PublicTLS, Host: s.hostOf(revision(0)), Close: true}, http.StatusOK).Header.Get("Server"); server != "" {
				return fmt.Errorf("the server is still %s", server)
			}
			return nil
		})
	})
	s.set("An edit of the listener, until it applies, and the gateway's peak", "%s and %.0f MiB", short(took), s.Gateway.PeakMiB())
	s.set("  Another Secret for a host meanwhile, until it is shown", "%s", short(handOver))
}

// handOver has an Ingress name a new Secret, and returns the time until its host shows that certificate.
func (s *scene) handOver(name string) time.Duration {
	host := s.hostOf(name)
	c := s.certify(host)
	secret := s.Secret("successor", c)
	s.Apply(secret)
	ing := s.Stored(s.Route(name))
	ing.Spec.TLS = s.TLS(secret.Name, host)
	return timed(func() {
		s.Apply(ing)
		fixture.Within(s.b, longestWait, func() error {
			if !s.Gateway.Expect(rig.Request{Port: rig.PublicTLS, Host: host, Close: true}, http.StatusOK).TLS.PeerCertificates[0].Equal(c.Leaf) {
				return errors.New("the host still shows its former certificate")
			}
			return nil
		})
	})
}
