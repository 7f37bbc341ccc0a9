package controller

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/config"
)

// Set adds or replaces an Ingress, Service, EndpointSlice, Secret, ConfigMap, gateway's Pod or object of a source.Feature, which must not change afterwards.
func (c *Controller) Set(object metav1.Object) { c.post(func() { c.recorder.record(object, true) }) }

// Delete removes the object of the same kind and name.
func (c *Controller) Delete(object metav1.Object) {
	c.post(func() { c.recorder.record(object, false) })
}

// Change deletes some objects and sets others, with nothing published in between.
func (c *Controller) Change(deleted, set []metav1.Object) {
	c.post(func() {
		for _, object := range deleted {
			c.recorder.record(object, false)
		}
		for _, object := range set {
			c.recorder.record(object, true)
		}
	})
}

// SecretUnreadable says that a followed Secret cannot be read for now. One that has been read keeps its last value.
func (c *Controller) SecretUnreadable(name types.NamespacedName, cause error) {
	c.post(func() { c.recorder.markSecret(name, c.index.setUnreadable(name, cause)) })
}

// Synced says that the source has given all its objects, except those of watches that are Lagging.
func (c *Controller) Synced() { c.post(func() { c.watches.synced = true }) }

// LeadershipChanged has every status judged again.
func (c *Controller) LeadershipChanged() {
	c.post(func() {
		c.statuses.ForgetWrites()
		for _, name := range c.index.owners() {
			c.marks.unjudged.add(name)
			c.admissions.reconsider(name)
		}
		c.gatewayAPI.markAll()
		c.ingressAPI.markLeases()
		c.admissions.due = true
	})
}

// recorder puts objects in the index, and marks what each touches.
type recorder struct {
	*core
	settings   *settings
	translator *translator
	delays     *delays
	admissions *admissions
	gatewayAPI *gatewayAPI
	ingressAPI *ingressAPI
	// left has the revisions that each Route has just left, and until when it is listed under each; see relist.
	left map[types.NamespacedName]map[reference]time.Time
	// gatewayPods are the addresses that count as gateways'; see findGateways.
	gatewayPods []netip.Addr
}

func (r *recorder) record(object metav1.Object, exists bool) {
	name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch o := object.(type) {
	case *v1alpha1.Ingress:
		r.recordIngress(name, o, exists && o.DeletionTimestamp == nil)
	case *corev1.Service:
		r.marks.stale.add(r.index.setService(name, orNil(o, exists))...)
		if name.Namespace == r.Environment.GatewayNamespace && !r.Environment.Standalone {
			r.settings.setService(name.Name, orNil(o, exists))
			r.marks.unjudged.add(r.index.api.withSets(r.gatewayAPI.gateways.book.SetService(name.Name, orNil(o, exists)))...)
			if name.Name == config.PublicService { // Kubernetes' Ingresses have its address.
				r.marks.unjudged.add(slices.Collect(maps.Keys(r.index.kube.ingresses))...)
			}
		}
	case *discoveryv1.EndpointSlice:
		services := r.index.setSlice(name, orNil(o, exists))
		r.marks.endpoints.add(services...)
		if slices.Contains(services, gatewayService(r.Environment)) {
			r.findGateways()
		}
	case *corev1.Secret:
		r.markSecret(name, r.index.setSecret(name, orNil(o, exists), r.translator.parseCertificate))
	case *corev1.Pod:
		r.admissions.setPod(name.Name, orNil(o, exists))
	case *corev1.ConfigMap:
		if name.Namespace == r.Environment.SystemNamespace {
			r.settings.setConfigMap(name.Name, orNil(o, exists))
		}
	default:
		if !r.ingressAPI.record(object, exists) {
			r.gatewayAPI.record(object, exists)
		}
	}
}

func orNil[T any](object *T, exists bool) *T {
	if exists {
		return object
	}
	return nil
}

func (r *recorder) recordIngress(name types.NamespacedName, object *v1alpha1.Ingress, exists bool) {
	ours := exists && object.Annotations[networking.IngressClassAnnotationKey] == r.Environment.IngressClass
	r.relist(name, orNil(object, exists), ours)
	if known := r.index.ingresses[name]; known != nil && (!ours || known.object.UID != object.UID) {
		r.deleteIngress(name)
	}
	var leftBehind hosts.Proof
	if ours {
		r.setIngress(name, object)
	} else if exists {
		r.translator.contain(name, func() { leftBehind = r.statuses.ProofLeftBehind(object) })
	}
	r.marks.unjudged.add(r.hosts.Absent(name, leftBehind)...)
}

func (r *recorder) setIngress(name types.NamespacedName, object *v1alpha1.Ingress) {
	if r.index.ingresses[name] == nil {
		r.index.ingresses[name] = &ingress{}
	}
	ing := r.index.ingresses[name]
	old := ing.object
	ing.object = object
	if cause := object.Annotations[source.UndecodableAnnotation]; cause != "" && (old == nil || old.Annotations[source.UndecodableAnnotation] != cause) {
		r.Log.Warnw("An Ingress cannot be decoded", "ingress", name.String(), "error", cause)
	}
	switch {
	case old == nil || !reflect.DeepEqual(old.Spec, object.Spec):
		ing.edited, ing.claims = time.Now(), r.translator.claimsOf(name, object)
		if r.delays.timers[name] == nil { // Further edits do not lengthen a delay.
			ing.delayStart = ing.edited
		}
		r.statuses.Forget(name)
		r.marks.stale.add(name)
	case !sameMetadata(old, object):
		r.marks.stale.add(name)
	case ing.served == old: // Only the status is new, and one version in memory is enough.
		ing.served = object
	}
	r.admissions.reconsider(name)
	r.statuses.Count(old, object)
	r.marks.unjudged.add(name)
	r.delays.claim(name, hosts.Claim{
		Hosts: ing.claims, Proof: r.statuses.ProofOfHosts(object, ing.claims), Created: object.CreationTimestamp.Time, Assigned: knative.IsRoute(object),
	})
}

// sameMetadata compares what a translation reads besides the spec.
func sameMetadata(a, b metav1.Object) bool {
	return maps.Equal(readAnnotations(a), readAnnotations(b)) && maps.Equal(a.GetLabels(), b.GetLabels())
}

func readAnnotations(object metav1.Object) map[string]string {
	read := maps.Clone(object.GetAnnotations())
	maps.DeleteFunc(read, func(key, _ string) bool { return !source.ReadsAnnotation(key) })
	return read
}

func (r *recorder) deleteIngress(name types.NamespacedName) {
	r.statuses.Count(r.index.ingresses[name].object, nil)
	r.statuses.Forget(name)
	r.delays.end(name)
	delete(r.admissions.waiting, name)
	r.delays.claim(name, hosts.Claim{})
	r.index.refer(name, nil)
	delete(r.index.ingresses, name)
	r.marks.deleted.add(name)
}

func (r *recorder) markSecret(name types.NamespacedName, change secretChange) {
	if change == unchanged {
		return
	}
	named := r.index.users[reference{secretKind, name}]
	r.settings.stale = r.settings.stale || named.has(settingsUser)
	r.marks.renewed.add(name)
	// A renewal changes no route, however many Ingresses share the certificate.
	if change != renewal {
		r.marks.stale.add(named...)
	}
}
