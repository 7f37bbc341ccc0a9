package serving

import (
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	netconfig "knative.dev/networking/pkg/config"
	"knative.dev/pkg/apis"

	"github.com/kourier/kourier/test/fixture"
)

// enableAutomaticTLS has Serving ask for a certificate for each host, until the test ends. Nobody issues them.
func (s *serving) enableAutomaticTLS() {
	s.t.Helper()
	s.requireMonopoly()
	s.t.Cleanup(func() {
		s.deleteAll()
		fixture.NoError(s.t, configureServing(netconfig.ConfigMapName, settings{netconfig.ExternalDomainTLSKey: "disabled"}))
	})
	fixture.NoError(s.t, configureServing(netconfig.ConfigMapName, settings{netconfig.ExternalDomainTLSKey: "enabled"}))
}

// challenge does what an ACME issuer would with the certificate that Serving asks for on behalf of a DomainMapping.
func (s *serving) challenge(host, path, solver string) {
	s.t.Helper()
	certificates := s.Networking.NetworkingV1alpha1().Certificates(string(s.Namespace))
	fixture.Eventually(s.t, func() error {
		certificate, err := certificates.Get(s.t.Context(), host, metav1.GetOptions{})
		if err != nil {
			return err
		}
		certificate.Status.InitializeConditions()
		certificate.Status.ObservedGeneration = certificate.Generation
		certificate.Status.HTTP01Challenges = []v1alpha1.HTTP01Challenge{{
			URL: &apis.URL{Scheme: "http", Host: host, Path: path}, ServiceNamespace: string(s.Namespace), ServiceName: solver, ServicePort: intstr.FromInt32(80),
		}}
		_, err = certificates.UpdateStatus(s.t.Context(), certificate, metav1.UpdateOptions{})
		return err
	})
}

func TestAGuardedMappingGetsItsCertificate(t *testing.T) {
	const token = "/.well-known/acme-challenge/token"
	s := monopolizeServing(t, nil)
	host, solver := s.mappedHost("shop"), s.Revision("solver")
	s.deploy(service{Name: "shop", Annotations: policies(settings{"allow-source-ranges": "192.0.2.0/24", "rate-limit": "1/h", "rate-limit-per-client": "1/h"})})
	s.mapDomain(domainMapping{Host: host, Service: "shop", Annotations: policies(settings{"redirect-to": "https://example.org", "paths": "/.well-known=shop"})})
	s.enableAutomaticTLS()
	s.challenge(host, token, "solver")

	s.onEachGateway(func(t *testing.T, g gateway) {
		g.Await(request{Host: host, Path: token}, http.StatusOK)
		for range 3 {
			fixture.Equal(t, "who answers", g.Expect(request{Host: host, Path: token}, http.StatusOK).Echo().Pod, solver.IP)
		}
		for _, path := range []string{"/", "/.well-known/acme-challenge/other"} {
			g.Expect(request{Host: host, Path: path}, http.StatusForbidden)
		}
	})
}
