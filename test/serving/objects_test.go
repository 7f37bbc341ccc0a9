package serving

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kourier/kourier/test/fixture"
)

// service is a Knative Service that runs the test application. Serving names its revisions NAME-00001, NAME-00002 and so on.
type service struct {
	Name string
	// Annotations reach the Ingress, and Template the revision.
	Annotations, Template annotations
	Labels                map[string]string
	H2C                   bool
	// Traffic is by default all for the latest revision.
	Traffic []target
}

type target struct {
	Revision string `json:"revisionName"`
	Tag      string `json:"tag,omitempty"`
	Percent  int    `json:"percent"`
}

// domainMapping maps a host to a Knative Service. Hosts are claimed for the whole cluster, so take one from mappedHost.
type domainMapping struct {
	Host, Service string
	// Plain makes Service the name of a Kubernetes Service.
	Plain bool
	// Secret holds its certificate, if it has one.
	Secret      string
	Annotations annotations
}

const burstCapacity = "autoscaling.knative.dev/target-burst-capacity"

// approach is the way from the gateways to a revision's pods, as the target burst capacity that keeps it so.
type approach string

const (
	throughActivators approach = "-1"
	direct            approach = "0"
)

// steady returns a template's annotations for a fixed number of pods.
func steady(pods int, way approach) annotations {
	return annotations{
		"autoscaling.knative.dev/min-scale": strconv.Itoa(pods), "autoscaling.knative.dev/max-scale": strconv.Itoa(pods),
		burstCapacity: string(way),
	}
}

// deploy creates or updates a Service, waits until it is Ready, and returns the name of its latest revision.
func (s *serving) deploy(svc service) (revision string) {
	s.t.Helper()
	return s.applyAndAwait(s.serviceObject(svc)).LatestReadyRevisionName
}

// mapDomain creates or updates a DomainMapping, and waits until it is Ready.
func (s *serving) mapDomain(mapping domainMapping) {
	s.t.Helper()
	s.applyAndAwait(s.mappingObject(mapping))
}

func (s *serving) mappingObject(mapping domainMapping) object {
	o := s.newObject(mappingKind, mapping.Host, mapping.Annotations)
	o.Spec.Ref = &duckv1.KReference{APIVersion: serviceKind.APIVersion, Kind: serviceKind.Kind, Name: mapping.Service}
	if mapping.Plain {
		o.Spec.Ref.APIVersion = "v1"
	}
	if mapping.Secret != "" {
		o.Spec.TLS = &secretTLS{SecretName: mapping.Secret}
	}
	return o
}

// mappedHost returns a host that no other test has.
func (s *serving) mappedHost(name string) string { return name + "." + string(s.Namespace) + ".test" }

func (s *serving) deleteService(name string) {
	s.t.Helper()
	s.deleteAt(s.pathOf(serviceKind, name))
}

func (s *serving) deleteMapping(host string) {
	s.t.Helper()
	s.deleteAt(s.pathOf(mappingKind, host))
}

// deleteAll frees the machine for the other tests.
func (s *serving) deleteAll() {
	s.deleteMapping("")
	s.deleteService("")
}

// ingresses returns what Serving has made for Kourier, by name: a Service's name, or a DomainMapping's host.
func (s *serving) ingresses() map[string]v1alpha1.Ingress {
	s.t.Helper()
	listed, err := s.Networking.NetworkingV1alpha1().Ingresses(string(s.Namespace)).List(context.Background(), metav1.ListOptions{})
	fixture.NoError(s.t, err)
	byName := map[string]v1alpha1.Ingress{}
	for _, ing := range listed.Items {
		byName[ing.Name] = ing
	}
	return byName
}
