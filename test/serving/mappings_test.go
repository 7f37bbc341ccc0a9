package serving

import (
	"net/http"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
	"github.com/kourier/kourier/test/serving/echo"
)

func TestDomainMappingWithTLS(t *testing.T) {
	s := shareServing(t, nil)
	revision := s.deploy(service{Name: "hello"})
	host := s.mappedHost("shop")
	certificate := fixture.NewCertificate(host)
	s.Apply(s.Secret("shop", certificate))
	s.mapDomain(domainMapping{Host: host, Service: "hello", Secret: "shop"})

	s.onEachGateway(func(t *testing.T, g gateway) {
		for _, http2 := range []bool{false, true} {
			resp := g.Expect(request{Port: rig.PublicTLS, Host: host, Path: "/cart?item=1", HTTP2: http2}, http.StatusOK)
			fixture.Equal(t, "served the mapping's certificate", resp.TLS.PeerCertificates[0].Equal(certificate.Leaf), true)
			seen := echoOf(resp)
			fixture.Equal(t, "revision", seen.Revision, revision)
			fixture.Equal(t, "path", seen.Path, "/cart?item=1")
			fixture.Equal(t, "host", seen.Host, host)
			fixture.Equal(t, "scheme", seen.Header.Get("X-Forwarded-Proto"), "https")
		}
		fixture.Equal(t, "scheme in plaintext", g.echo(request{Host: host}).Header.Get("X-Forwarded-Proto"), "http")
	})

	s.mapDomain(domainMapping{Host: host, Service: "hello", Secret: "shop", Annotations: annotations{"networking.knative.dev/http-protocol": "redirected"}})
	s.onEachGateway(func(t *testing.T, g gateway) {
		resp := g.Await(request{Host: host, Path: "/cart"}, http.StatusMovedPermanently)
		fixture.Equal(t, "location", resp.Header.Get("Location"), "https://"+host+"/cart")
		g.Expect(request{Port: rig.PublicTLS, Host: host}, http.StatusOK)
	})
	for _, warning := range s.Controller.Status().Warnings {
		if strings.HasPrefix(warning.Ingress, string(s.Namespace)+"/") {
			t.Errorf("Serving's own Ingress has a warning: %+v", warning)
		}
	}
}

func TestAMappingFollowsItsServiceInOneHop(t *testing.T) {
	s := shareServing(t, settings{"use-remote-address": "true"})
	host := s.mappedHost("shop")
	s.deploy(service{Name: "hello"})
	s.Apply(s.Secret("shop", fixture.NewCertificate(host)))
	s.mapDomain(domainMapping{Host: host, Service: "hello", Secret: "shop"})

	load := s.loadOn(host)
	revision := s.deploy(service{Name: "hello", Template: annotations{"example.com/edition": "2"}})
	s.onEachGateway(func(t *testing.T, g gateway) {
		mapped, direct := g.echo(request{Port: rig.PublicTLS, Host: host}), g.echo(request{Host: s.Host("hello")})
		fixture.Equal(t, "revision", mapped.Revision, revision)
		fixture.Equal(t, "scheme", mapped.Header.Get("X-Forwarded-Proto"), "https")
		client := func(seen echo.Echo) string { return strings.Split(seen.Header.Get("X-Forwarded-For"), ",")[0] }
		fixture.Equal(t, "client", client(mapped), client(direct))
		fixture.Equal(t, "second hops", g.SecondHops(), 0)
	})
	load.Stop()

	s.deploy(service{Name: "hello", Template: annotations{"example.com/edition": "2"}, Annotations: annotations{"kourier.knative.dev/rate-limit": "3/h"}})
	s.onEachGateway(func(_ *testing.T, g gateway) { g.Await(request{Host: host}, http.StatusTooManyRequests) })
}
