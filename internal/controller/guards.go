package controller

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/knative"
)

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
	for _, ref := range before {
		if x.listed[ref] = x.listed[ref].without(name); len(x.listed[ref]) == 0 {
			delete(x.listed, ref)
		}
	}
	for _, ref := range after {
		x.listed[ref] = x.listed[ref].with(name)
	}
	for _, ref := range slices.Concat(before, after) {
		r.marks.stale.add(x.users[ref]...)
		if ref.kind == routesKind && x.listed[ref] == nil {
			r.delays.awaitRollout(x.users[ref])
		}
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
