package controller

import (
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/generator"
)

// index has the objects as the source last gave them, and which Ingresses depend on which.
type index struct {
	source    Source
	ingresses map[types.NamespacedName]*ingress
	// foreign are the Ingresses of other classes, and listed has those that can be found by a reference; see references.go.
	foreign  map[types.NamespacedName]*v1alpha1.Ingress
	listed   map[reference]users
	services map[types.NamespacedName]*corev1.Service
	// slices are by Service, and sliceOwners has each one's Service.
	slices      map[types.NamespacedName][]*discoveryv1.EndpointSlice
	sliceOwners map[types.NamespacedName]types.NamespacedName
	// secrets has only those that have a user. The source has yet to answer for unreadSecrets of them.
	secrets       map[types.NamespacedName]*secret
	unreadSecrets int
	// outdatedSecrets has when a read of each became due, until one succeeds. staleness has the changes to that
	// set which the store has yet to hear of.
	outdatedSecrets map[types.NamespacedName]time.Time
	staleness       map[string]bool
	api             apiIndex
	kube            kubeIndex

	// references has what each Ingress looked up when it was translated, and users is the reverse.
	references map[types.NamespacedName][]reference
	users      map[reference]users
}

// ingress is one Ingress of our class.
type ingress struct {
	// served is the version whose translation is in the snapshot, if any.
	object, served *v1alpha1.Ingress
	// claims are the hosts that its spec asks for, sorted.
	claims []string
	// edited is when this spec was first seen. For delayStart, see delay.go.
	edited, delayStart time.Time
	// hurried means that its delay holds back only its TLS entries, because new settings, or a gateway, would not wait; see catchup.go.
	hurried bool
	told
}

func newIndex(source Source) *index {
	return &index{
		source:      source,
		api:         newAPIIndex(),
		kube:        newKubeIndex(),
		ingresses:   map[types.NamespacedName]*ingress{},
		foreign:     map[types.NamespacedName]*v1alpha1.Ingress{},
		listed:      map[reference]users{},
		services:    map[types.NamespacedName]*corev1.Service{},
		slices:      map[types.NamespacedName][]*discoveryv1.EndpointSlice{},
		sliceOwners: map[types.NamespacedName]types.NamespacedName{},
		secrets:     map[types.NamespacedName]*secret{},
		references:  map[types.NamespacedName][]reference{},
		users:       map[reference]users{},

		outdatedSecrets: map[types.NamespacedName]time.Time{},
		staleness:       map[string]bool{},
	}
}

// owners returns every Knative Ingress of our class, Gateway, route and Kubernetes Ingress.
func (x *index) owners() []types.NamespacedName {
	return slices.AppendSeq(slices.AppendSeq(x.api.owners(), maps.Keys(x.ingresses)), maps.Keys(x.kube.ingresses))
}

// setService returns the Ingresses whose translation may change. The Service is nil if it was deleted.
func (x *index) setService(name types.NamespacedName, service *corev1.Service) []types.NamespacedName {
	old := x.services[name]
	if old != nil && service != nil && reflect.DeepEqual(old.Spec, service.Spec) && maps.Equal(old.Labels, service.Labels) {
		return nil // The old one stays, since Ingresses hold it.
	}
	x.services[name] = service
	if service == nil {
		delete(x.services, name)
	}
	return x.users[reference{serviceKind, name}]
}

// setSlice returns the Services whose endpoints may change: two, if the slice's label moved it.
func (x *index) setSlice(name types.NamespacedName, slice *discoveryv1.EndpointSlice) (services []types.NamespacedName) {
	if owner, known := x.sliceOwners[name]; known {
		delete(x.sliceOwners, name)
		x.slices[owner] = slices.DeleteFunc(x.slices[owner], func(other *discoveryv1.EndpointSlice) bool { return other.Name == name.Name })
		if len(x.slices[owner]) == 0 {
			delete(x.slices, owner)
		}
		services = append(services, owner)
	}
	if slice != nil && slice.Labels[discoveryv1.LabelServiceName] != "" {
		owner := types.NamespacedName{Namespace: name.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		x.sliceOwners[name], x.slices[owner] = owner, append(x.slices[owner], slice)
		services = append(services, owner)
	}
	return services
}

// Slices implements snapshot.Endpoints.
func (x *index) Slices(service types.NamespacedName) []*discoveryv1.EndpointSlice {
	return x.slices[service]
}

// endpointProblems says which of these backends keep their Ingress from turning Ready.
func (x *index) endpointProblems(backends []backend.Backend) (problems []problem.Problem) {
	for _, b := range backends {
		if !b.Awaited || !b.HasEndpoints() {
			continue
		}
		if _, problem := b.Endpoints(x.slices[b.Service]); problem != nil {
			problems = append(problems, *problem)
		}
	}
	return problems
}

// lacksSomething reports whether a translation waits for another object, or for endpoints.
func (x *index) lacksSomething(result generator.Result) bool {
	missing := func(p problem.Problem) bool { return p.Reason.Severity() == problem.Missing }
	return slices.ContainsFunc(result.Problems, missing) || len(x.endpointProblems(result.Backends)) > 0
}
