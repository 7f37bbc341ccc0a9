package controller

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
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
	// gatewayKind has an owner's name. The other two stand for a namespace's ReferenceGrants, and for its labels.
	gatewayKind
	grantsKind
	labelsKind
)

// settingsUser stands for the settings among the users of a Secret. No Ingress has an empty name.
var settingsUser types.NamespacedName

// answer is what a translation found under a reference.
type answer struct {
	reference
	service *corev1.Service
	// serving is the version that is served of a host's Ingress. That is where a second hop would lead, and not to an edit that is delayed.
	serving *v1alpha1.Ingress
	listed  []*v1alpha1.Ingress
}

// lookups implements generator.RouteObjects and gatewayapi.Parents for one translation, and notes what is looked up.
type lookups struct {
	*core
	trustsBackends bool
	holder         func(host string) types.NamespacedName
	answers        map[reference]answer
}

func (c *core) newLookups(s *settings) *lookups {
	return &lookups{c, s.trustsBackends, c.hosts.Holder, map[reference]answer{}}
}

// remodel returns what builds the model of a translation again for `kourier explain`, since to keep every model would cost too much memory.
// It repeats the answers of that time: during a pause or a delay, the objects are ahead of what is served.
func (c *Controller) remodel(name types.NamespacedName, ing *ingress, answers []answer) func() []*route.VirtualHost {
	return func() []*route.VirtualHost {
		objects := c.newLookups(c.settings)
		objects.holder = c.snapshot.Owner
		for _, earlier := range answers {
			objects.answers[earlier.reference] = earlier
		}
		_, model := c.translator.translate(name, ing.served, objects)
		return model
	}
}

func (l *lookups) find(ref reference) answer {
	found, known := l.answers[ref]
	if known {
		return found
	}
	switch found.reference = ref; ref.kind {
	case serviceKind:
		found.service = l.index.services[ref.name]
	case hostKind:
		found.serving = cmp.Or(l.index.ingresses[l.snapshot.Owner(ref.name.Name)], &ingress{}).served
	default:
	}
	for _, name := range l.index.listed[ref] {
		found.listed = append(found.listed, l.index.ofAnyClass(name))
	}
	l.answers[ref] = found
	return found
}

func (l *lookups) Service(name types.NamespacedName) *corev1.Service {
	return l.find(reference{serviceKind, name}).service
}

func (l *lookups) Certificate(name types.NamespacedName) (*certificate.Certificate, *problem.Problem) {
	return l.index.certificate(l.find(reference{secretKind, name}).name)
}

func (l *lookups) IngressServing(domain string) *v1alpha1.Ingress {
	return l.find(hostReference(domain)).serving
}

func (l *lookups) IngressesOfOtherClasses(host string) []*v1alpha1.Ingress {
	return l.find(hostReference(host)).listed
}

func (l *lookups) RoutesTo(service types.NamespacedName) []*v1alpha1.Ingress {
	return l.find(reference{routesKind, service}).listed
}

func (l *lookups) Holder(host string) types.NamespacedName { return l.holder(host) }

func hostReference(host string) reference {
	return reference{hostKind, types.NamespacedName{Name: host}}
}

func (l *lookups) TrustsBackends() bool { return l.trustsBackends }

func (l *lookups) Gateway(name types.NamespacedName) *gatewayapi.Gateway {
	return cmp.Or(l.index.api.gateways[l.find(reference{gatewayKind, name}).name], &gateway{}).read
}

func (l *lookups) GrantsIn(namespace string) []*gatewayv1.ReferenceGrant {
	return l.index.api.grants[l.find(inNamespace(grantsKind, namespace)).name.Namespace]
}

func (l *lookups) NamespaceLabels(namespace string) map[string]string {
	return l.index.api.namespaces[l.find(inNamespace(labelsKind, namespace)).name.Namespace]
}

func inNamespace(of kind, namespace string) reference {
	return reference{of, types.NamespacedName{Namespace: namespace}}
}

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

// A translation needs the guards of Ingresses that it does not name: those of the Routes that have a revision, and
// those of a target that another controller serves. So the index lists Routes by their revisions, and foreign Ingresses by their hosts.

// ofAnyClass returns nil if there is no such Ingress.
func (x *index) ofAnyClass(name types.NamespacedName) *v1alpha1.Ingress {
	if ours := x.ingresses[name]; ours != nil {
		return ours.object
	}
	return x.foreign[name]
}

// relist comes before the index has an Ingress's next version, which is nil if it is gone. It marks those who have looked it up.
func (r *recorder) relist(name types.NamespacedName, next *v1alpha1.Ingress, ours bool) {
	x := r.index
	old, wasOurs := x.ofAnyClass(name), x.ingresses[name] != nil
	delete(x.foreign, name)
	if next != nil && !ours {
		x.foreign[name] = next
	}
	if old != nil && next != nil && reflect.DeepEqual(old.Spec, next.Spec) && sameMetadata(old, next) {
		return
	}
	before, after := r.listingsOf(name, old, wasOurs), r.listingsOf(name, next, ours)
	// In a rollout, Serving copies a Route's new paths into its mappings a moment later. Until then they need it under the old revision.
	left := map[reference]time.Time{}
	maps.Copy(left, r.left[name])
	for _, ref := range before {
		left[ref] = time.Now().Add(rolloutLimit)
	}
	maps.DeleteFunc(left, func(ref reference, _ time.Time) bool {
		return ref.kind != routesKind || next == nil || next.UID != old.UID || slices.Contains(after, ref)
	})
	r.replaceListings(name, before, after, left)
	if len(left) > 0 {
		time.AfterFunc(rolloutLimit, func() { r.post(func() { r.replaceListings(name, nil, nil, maps.Clone(r.left[name])) }) })
	}
}

// rolloutLimit is how long a Route stays listed under a revision that it has left.
const rolloutLimit = 10 * time.Second

// replaceListings takes an Ingress out of before, and lists it under after, and under those of left whose time is not up.
func (r *recorder) replaceListings(name types.NamespacedName, before, after []reference, left map[reference]time.Time) {
	maps.DeleteFunc(left, func(_ reference, until time.Time) bool { return !time.Now().Before(until) })
	x := r.index
	before, after = slices.AppendSeq(before, maps.Keys(r.left[name])), slices.AppendSeq(after, maps.Keys(left))
	if r.left[name] = left; len(left) == 0 {
		delete(r.left, name)
	}
	for _, ref := range before {
		r.marks.stale.add(x.users[ref]...)
		if x.listed[ref] = x.listed[ref].without(name); len(x.listed[ref]) == 0 {
			delete(x.listed, ref)
		}
	}
	for _, ref := range after {
		r.marks.stale.add(x.users[ref]...)
		x.listed[ref] = x.listed[ref].with(name)
	}
}

func (r *recorder) listingsOf(name types.NamespacedName, ing *v1alpha1.Ingress, ours bool) (refs []reference) {
	if ing == nil {
		return nil
	}
	for _, service := range knative.Revisions(ing) {
		refs = append(refs, reference{routesKind, service})
	}
	if !ours {
		for _, host := range r.translator.claimsOf(name, ing) {
			refs = append(refs, hostReference(host))
		}
	}
	return refs
}
