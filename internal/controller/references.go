package controller

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/snapshot"
)

// reference names an object that a translation looked up, whether or not it exists.
type reference struct {
	kind kind
	name types.NamespacedName
}

type kind int

const (
	serviceKind kind = iota
	secretKind
	// hostKind stands for whichever Ingress serves the host in the name, or claims it for another class.
	hostKind
	// routesKind stands for the Routes that send requests to the Service in the name.
	routesKind
)

// settingsUser stands for the settings among the users of a Secret. No Ingress has an empty name.
var settingsUser types.NamespacedName

// lookups implements generator.Objects for one translation, and notes what is looked up.
type lookups struct {
	*hosts.Registry
	index          *index
	snapshot       *snapshot.Snapshot
	trustsBackends bool
	made           []reference
	// services are those that were found.
	services []*corev1.Service
}

func (c *Controller) newLookups() *lookups {
	return &lookups{index: c.index, Registry: c.hosts, snapshot: c.snapshot, trustsBackends: c.settings.trustsBackends}
}

func (l *lookups) Service(name types.NamespacedName) *corev1.Service {
	l.made = append(l.made, reference{serviceKind, name})
	service := l.index.services[name]
	if service != nil && !slices.Contains(l.services, service) {
		l.services = append(l.services, service)
	}
	return service
}

func (l *lookups) Certificate(name types.NamespacedName) (*certificate.Certificate, *problem.Problem) {
	l.made = append(l.made, reference{secretKind, name})
	return l.index.certificate(name)
}

// IngressServing returns the version that is served, which is where a second hop would lead, and not an edit that is delayed.
func (l *lookups) IngressServing(domain string) *v1alpha1.Ingress {
	l.made = append(l.made, hostReference(domain))
	return cmp.Or(l.index.ingresses[l.snapshot.Owner(domain)], &ingress{}).served
}

func (l *lookups) IngressesOfOtherClasses(host string) []*v1alpha1.Ingress {
	return l.listed(hostReference(host))
}

func (l *lookups) RoutesTo(service types.NamespacedName) []*v1alpha1.Ingress {
	return l.listed(reference{routesKind, service})
}

func (l *lookups) listed(ref reference) (ingresses []*v1alpha1.Ingress) {
	l.made = append(l.made, ref)
	for _, name := range l.index.listed[ref] {
		ingresses = append(ingresses, l.index.ofAnyClass(name))
	}
	return ingresses
}

// asServed answers as the objects were when an Ingress was last served. During a pause, Services and holders may have changed since.
type asServed struct {
	*lookups
	services []*corev1.Service
}

func (s asServed) Holder(host string) types.NamespacedName { return s.snapshot.Owner(host) }

func (s asServed) Service(name types.NamespacedName) *corev1.Service {
	for _, service := range s.services {
		if service.Namespace == name.Namespace && service.Name == name.Name {
			return service
		}
	}
	return nil
}

func hostReference(host string) reference {
	return reference{hostKind, types.NamespacedName{Name: host}}
}

func (l *lookups) TrustsBackends() bool { return l.trustsBackends }

// refer replaces what a user depends on. A Secret is followed for as long as it has any user.
func (x *index) refer(user types.NamespacedName, references []reference) {
	next := sets.New(references...)
	for _, ref := range x.references[user] {
		if !next.Has(ref) {
			x.users[ref] = x.users[ref].without(user)
		}
		if len(x.users[ref]) == 0 {
			delete(x.users, ref)
			x.forget(ref)
		}
	}
	for ref := range next {
		if x.users[ref] == nil {
			x.follow(ref)
		}
		x.users[ref] = x.users[ref].with(user)
	}
	x.references[user] = next.UnsortedList()
	if len(next) == 0 {
		delete(x.references, user)
	}
}
