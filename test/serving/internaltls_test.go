package serving

import (
	"net/http"
	"testing"

	"knative.dev/networking/pkg/certificates"
	netconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// enableInternalTLS turns system-internal-tls on until the test ends. Call it before deploying anything.
//
// It makes the Secrets that cert-manager would. Serving's controller insists on cert-manager only if it starts with the setting on.
func (s *serving) enableInternalTLS() {
	s.t.Helper()
	s.requireMonopoly()
	authority := fixture.NewCertificate("authority")
	routing := authority.Issue(certificates.DataPlaneRoutingSAN, certificates.LegacyFakeDnsName)
	s.Apply(
		fixture.Namespace(servingNamespace).Secret(netconfig.ServingRoutingCertName, routing),
		s.Secret("serving-certs", authority.Issue(certificates.DataPlaneUserSAN(string(s.Namespace)), certificates.LegacyFakeDnsName)),
		// The test's Kourier has a system namespace of its own.
		s.System.Secret(netconfig.ServingRoutingCertName, routing),
		s.System.ConfigMap(netconfig.ConfigMapName, settings{netconfig.SystemInternalTLSKey: string(netconfig.EncryptionEnabled)}),
	)
	s.t.Cleanup(func() {
		s.deleteAll() // Otherwise Serving would roll every revision out again.
		s.setInternalTLS(netconfig.EncryptionDisabled)
	})
	s.setInternalTLS(netconfig.EncryptionEnabled)
}

func (s *serving) setInternalTLS(value netconfig.EncryptionConfig) {
	s.t.Helper()
	fixture.NoError(s.t, configureServing(netconfig.ConfigMapName, settings{netconfig.SystemInternalTLSKey: string(value)}))
	// An activator reads the setting only when it starts.
	var crashes []crash
	for _, pod := range s.activators() {
		crashes = append(crashes, s.killPod(pod))
	}
	for _, c := range crashes {
		c.awaitNoticed()
	}
	s.activators()
}

func TestInternalTLS(t *testing.T) {
	s := monopolizeServingWith(t, nil, rig.Envoy137)
	s.enableInternalTLS()
	s.deploySteady(service{Name: "buffered"}, 1, throughActivators)
	s.deploySteady(service{Name: "direct", H2C: true}, 1, direct)
	host := s.mappedHost("shop")
	s.mapDomain(domainMapping{Host: host, Service: "direct"})

	s.onEachGateway(func(t *testing.T, g gateway) {
		for name, protocol := range map[string]string{"buffered": "HTTP/1.1", "direct": "HTTP/2.0"} {
			fixture.Equal(t, "the protocol of "+name, g.echo(request{Host: s.Host(name)}).Proto, protocol)
			cluster := `^cluster\.` + string(s.Namespace) + "/" + name + `-00001.*\.`
			if g.Stat(cluster+`ssl\.handshake$`) == 0 {
				t.Errorf("the gateway made no handshake for %s", name)
			}
		}
		g.Expect(request{Host: host}, http.StatusOK)
	})
	// The port shows that the activators use TLS too.
	s.expectDialErrors(service{Name: "doomed"}, 8112)

	retried := annotations{"kourier.knative.dev/" + retryKey: "true", "kourier.knative.dev/" + proxyErrorsKey: "true"}
	s.expectNoLoss(
		victim{service{Name: "pod", Annotations: retried}, throughActivators, s.killPod, retriesOf502},
		victim{service{Name: "h2c-pod", Annotations: retried, H2C: true}, throughActivators, s.killPod, retriesOf502},
		victim{service{Name: "app", Annotations: retried}, direct, s.killApplication, retriesOf502},
	)
}
