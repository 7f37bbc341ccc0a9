package controller

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/kube"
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

func (c *Controller) record(object metav1.Object, exists bool) {
	name := kube.NameOf(object)
	switch o := object.(type) {
	case *v1alpha1.Ingress:
		c.setIngress(name, orNil(o, exists && o.DeletionTimestamp == nil && kube.Serves(c.Environment, o)))
	case *corev1.Service:
		c.setService(name, orNil(o, exists))
	case *discoveryv1.EndpointSlice:
		c.setSlice(name, orNil(o, exists))
	case *corev1.Secret:
		c.setSecret(name, orNil(o, exists))
	case *corev1.ConfigMap:
		c.setConfigMap(name, orNil(o, exists))
	}
}

func orNil[T any](object *T, exists bool) *T {
	if exists {
		return object
	}
	return nil
}
