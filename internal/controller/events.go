package controller

import (
	"maps"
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
	"github.com/kourier/kourier/internal/source"
)

// Set adds or replaces an Ingress, Service, EndpointSlice, Secret or ConfigMap, which must not change afterwards.
func (c *Controller) Set(object metav1.Object) { c.post(func() { c.record(object, true) }) }

// Delete removes the object of the same kind and name.
func (c *Controller) Delete(object metav1.Object) { c.post(func() { c.record(object, false) }) }

// Change deletes some objects and sets others, with nothing published in between.
func (c *Controller) Change(deleted, set []metav1.Object) {
	c.post(func() {
		for _, object := range deleted {
			c.record(object, false)
		}
		for _, object := range set {
			c.record(object, true)
		}
	})
}

// SecretUnreadable says that a followed Secret cannot be read for now. One that has been read keeps its last value.
func (c *Controller) SecretUnreadable(name types.NamespacedName, cause error) {
	c.post(func() { c.markSecret(name, c.index.setUnreadable(name, cause)) })
}

// Synced says that the source has given all its objects, except those of watches that are Lagging.
func (c *Controller) Synced() { c.post(func() { c.synced = true }) }

// LeadershipChanged has every status judged again.
func (c *Controller) LeadershipChanged() {
	c.post(func() {
		c.statuses.ForgetWrites()
		c.marks.unjudged.add(slices.Collect(maps.Keys(c.index.ingresses))...)
	})
}

func (c *Controller) record(object metav1.Object, exists bool) {
	name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch o := object.(type) {
	case *v1alpha1.Ingress:
		c.recordIngress(name, o, exists && o.DeletionTimestamp == nil)
	case *corev1.Service:
		c.marks.stale.add(c.index.setService(name, orNil(o, exists))...)
	case *discoveryv1.EndpointSlice:
		services := c.index.setSlice(name, orNil(o, exists))
		c.marks.endpoints.add(services...)
		if slices.Contains(services, gatewayService(c.Environment)) {
			c.findGateways()
		}
	case *corev1.Secret:
		c.markSecret(name, c.index.setSecret(name, orNil(o, exists), c.parseCertificate))
	case *corev1.ConfigMap:
		if name.Namespace == c.Environment.SystemNamespace {
			c.settings.setConfigMap(name.Name, orNil(o, exists))
		}
	}
}

func orNil[T any](object *T, exists bool) *T {
	if exists {
		return object
	}
	return nil
}

func (c *Controller) recordIngress(name types.NamespacedName, object *v1alpha1.Ingress, exists bool) {
	ours := exists && object.Annotations[networking.IngressClassAnnotationKey] == c.Environment.IngressClass
	c.relist(name, orNil(object, exists), ours)
	if known := c.index.ingresses[name]; known != nil && (!ours || known.object.UID != object.UID) {
		c.deleteIngress(name)
	}
	var leftBehind hosts.Proof
	if ours {
		c.setIngress(name, object)
	} else if exists {
		c.contain("Ingress", name, func() { leftBehind = c.statuses.ProofLeftBehind(object) })
	}
	c.marks.unjudged.add(c.hosts.Absent(name, leftBehind)...)
}

func (c *Controller) setIngress(name types.NamespacedName, object *v1alpha1.Ingress) {
	if c.index.ingresses[name] == nil {
		c.index.ingresses[name] = &ingress{}
	}
	ing := c.index.ingresses[name]
	old := ing.object
	ing.object = object
	if cause := object.Annotations[source.UndecodableAnnotation]; cause != "" && (old == nil || old.Annotations[source.UndecodableAnnotation] != cause) {
		c.Log.Warnw("An Ingress cannot be decoded", "ingress", name.String(), "error", cause)
	}
	switch {
	case old == nil || !reflect.DeepEqual(old.Spec, object.Spec):
		ing.edited, ing.claims = time.Now(), c.claimsOf(name, object)
		if c.delayed[name] == nil { // Further edits do not lengthen a delay.
			ing.delayStart = ing.edited
		}
		c.statuses.Forget(name)
		c.marks.stale.add(name)
	case !sameMetadata(old, object):
		c.marks.stale.add(name)
	case ing.served == old: // Only the status is new, and one version in memory is enough.
		ing.served = object
	}
	c.statuses.Count(old, object)
	c.marks.unjudged.add(name)
	c.claim(name, hosts.Claim{Hosts: ing.claims, Proof: c.statuses.ProofOfHosts(object, ing.claims), Created: object.CreationTimestamp.Time})
}

// sameMetadata compares what a translation reads besides the spec.
func sameMetadata(a, b *v1alpha1.Ingress) bool {
	return maps.Equal(readAnnotations(a), readAnnotations(b)) && maps.Equal(a.Labels, b.Labels)
}

func readAnnotations(ing *v1alpha1.Ingress) map[string]string {
	read := maps.Clone(ing.Annotations)
	maps.DeleteFunc(read, func(key, _ string) bool { return !source.ReadsAnnotation(key) })
	return read
}

func (c *Controller) deleteIngress(name types.NamespacedName) {
	c.statuses.Count(c.index.ingresses[name].object, nil)
	c.statuses.Forget(name)
	c.endDelay(name)
	c.claim(name, hosts.Claim{})
	c.index.refer(name, nil)
	delete(c.index.ingresses, name)
	c.marks.deleted.add(name)
}

func (c *Controller) claim(name types.NamespacedName, claim hosts.Claim) {
	affected := c.hosts.Claim(name, claim)
	if len(affected) > 0 {
		c.marks.stale.add(affected...)
		// The old routes of a delayed edit may serve a host that the edit gave up, and that now has a new holder.
		c.marks.stale.add(slices.Collect(maps.Keys(c.delayed))...)
	}
}

func (c *Controller) markSecret(name types.NamespacedName, change secretChange) {
	if change == unchanged {
		return
	}
	named := c.index.users[reference{secretKind, name}]
	c.settings.stale = c.settings.stale || named.has(settingsUser)
	c.marks.renewed.add(name)
	// A renewal changes no route, however many Ingresses share the certificate.
	if change != renewal {
		c.marks.stale.add(named...)
	}
}
