package serving

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"testing"

	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/pkg/apis"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// The steps share their Services, since each costs seconds. The last deletes the guarded one.
func TestNoMappingGetsPastAServicesGuard(t *testing.T) {
	s, office := shareServing(t, nil), cluster.NewHost(t)
	safe := service{Name: "safe", Template: steady(1, throughActivators), Annotations: policies(settings{"allow-source-ranges": office.IP.String()})}
	guardedRevision := s.deploy(safe)
	openRevision := s.deploy(service{Name: "api", Template: steady(1, throughActivators), Labels: map[string]string{"networking.knative.dev/visibility": "cluster-local"}})
	wantOnlyTheOffice := func(host string) {
		t.Helper()
		s.onEachGateway(func(t *testing.T, g gateway) {
			g.Await(request{Host: host}, http.StatusForbidden)
			fixture.Becomes(t, "the office's status on "+host, func() int { return statusFrom(office, s.gateways[g.layout], host) }, http.StatusOK)
		})
	}

	// The revision's own Services, and an alias for one.
	alias := s.ExternalName("alias", guardedRevision+"-private."+string(s.Namespace))
	alias.Spec.Ports[0].Name = "http"
	s.Apply(alias)
	for _, name := range []string{guardedRevision, guardedRevision + "-private", alias.Name} {
		s.mapDomain(domainMapping{Host: s.mappedHost(name), Service: name, Plain: true})
		wantOnlyTheOffice(s.mappedHost(name))
	}

	// The activator serves both revisions, and goes by these headers.
	s.mapDomain(domainMapping{Host: s.mappedHost("open"), Service: openRevision, Plain: true})
	s.onEachGateway(func(t *testing.T, g gateway) {
		steering := rig.Headers{"Knative-Serving-Revision": guardedRevision, "Knative-Serving-Namespace": string(s.Namespace)}
		for _, port := range []uint16{rig.Public, rig.Local} {
			fixture.Equal(t, "the revision", g.echo(request{Port: port, Host: s.mappedHost("open"), Headers: steering}).Revision, openRevision)
		}
	})

	s.checkATenantsAliases(guardedRevision)
	s.checkShortNamesForTheGateway(wantOnlyTheOffice)

	shop := s.mappedHost("shop")
	s.mapDomain(domainMapping{Host: shop, Service: "safe", Annotations: policies(settings{"paths": "/api=api"})})
	wantOnlyTheOffice(shop)
	s.onEachGateway(func(_ *testing.T, g gateway) { g.Expect(request{Host: shop, Path: "/api"}, http.StatusForbidden) })
	s.checkAnotherClass(safe, shop, wantOnlyTheOffice)

	s.deleteService("safe")
	s.onEachGateway(func(_ *testing.T, g gateway) {
		g.Await(request{Host: shop}, http.StatusServiceUnavailable)
		g.Expect(request{Host: shop, Path: "/api"}, http.StatusForbidden)
	})
}

func statusFrom(client *rig.Host, g *rig.Gateway, host string) int {
	conn, err := client.Dial(context.Background(), "tcp", g.At(rig.Public))
	if err != nil {
		return 0
	}
	defer conn.Close()
	_, _ = fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host)
	return rig.ReadResponse(conn).Status
}

// checkATenantsAliases maps domains in another namespace to aliases for the revision and for the activator.
func (s *serving) checkATenantsAliases(revision string) {
	tenant := s.System
	for name, externalName := range (settings{"private": s.LocalHost(revision + "-private"), "activator": "activator-service.knative-serving.svc.cluster.local"}) {
		s.Apply(tenant.ExternalName(name, externalName))
		mapping := s.mappingObject(domainMapping{Host: s.mappedHost(name), Service: name, Plain: true})
		mapping.Metadata.Namespace = string(tenant)
		fixture.NoError(s.t, s.applyRequest(mapping).Do(context.Background()).Error())
		fixture.Becomes(s.t, "the reason of the mapping to "+externalName, func() string {
			status := s.stored(mapping).Status
			return status.GetCondition(apis.ConditionReady).GetReason()
		}, "ForbiddenBackend")
		s.onEachGateway(func(_ *testing.T, g gateway) {
			g.Await(request{Host: s.mappedHost(name)}, http.StatusServiceUnavailable)
		})
		s.deleteAt(s.pathOfObject(mapping))
	}
}

// checkShortNamesForTheGateway writes Ingresses, since Serving always rewrites the host to the alias's own name.
func (s *serving) checkShortNamesForTheGateway(wantOnlyTheOffice func(host string)) {
	for name, externalName := range (settings{"short": "safe." + string(s.Namespace), "bare": "kourier-internal"}) {
		ing := s.DomainMapping(s.mappedHost(name), name)
		ing.Spec.Rules[0].HTTP.Paths[0].RewriteHost = s.LocalHost("safe")
		s.Apply(s.ExternalName(name, externalName))
		s.Serve(ing)
		wantOnlyTheOffice(ing.Name)
	}
}

// checkAnotherClass moves a Service to a second installation, which guards none of its cluster-local hosts.
func (s *serving) checkAnotherClass(svc service, mapped string, wantOnlyTheOffice func(host string)) {
	other := cluster.Install(s.t, rig.Options{})
	svc.Annotations = maps.Clone(svc.Annotations)
	svc.Annotations[networking.IngressClassAnnotationKey] = other.Class
	s.deploy(svc)
	other.Gateway.Await(request{Port: rig.Local, Host: s.LocalHost(svc.Name)}, http.StatusOK)
	s.onEachGateway(func(_ *testing.T, g gateway) { g.Await(request{Host: s.Host(svc.Name)}, http.StatusNotFound) })
	wantOnlyTheOffice(mapped)
}
