package cluster

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/config"
)

// slimmer makes the objects of one watch small. It is not safe for concurrent use.
type slimmer struct {
	annotations   recent[map[string]string]
	serviceLabels recent[map[string]string]
	balancers     recent[*v1alpha1.LoadBalancerStatus]
	servicePorts  recent[[]corev1.ServicePort]
	slicePorts    recent[[]discoveryv1.EndpointPort]
	endpoints     recent[[]discoveryv1.Endpoint]
}

// slim drops what nothing reads, which is most of an object. Of the rest, much is the same for every revision, and is shared.
func (s *slimmer) slim(object runtime.Object) {
	identity := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
	}
	switch o := object.(type) {
	case *v1alpha1.Ingress:
		s.slimIngress(o)
	case *corev1.Service:
		if o.Spec.Selector[config.GatewayLabel] == config.GatewayApp || o.Name == config.PublicService { // A Gateway's Service is like these, and has their address.
			o.ManagedFields = nil
			return
		}
		labels, selector := only(o.Labels, isOwnersLabel), only(o.Spec.Selector, backend.IsServingLabel)
		if labels[backend.RevisionLabel] != "" { // Each of Serving's own has a selector that says no more than its labels.
			selector = only(selector, isOwnersLabel)
		}
		*o = corev1.Service{ObjectMeta: identity(o.ObjectMeta), Spec: corev1.ServiceSpec{
			Type: o.Spec.Type, ExternalName: o.Spec.ExternalName, Ports: s.servicePorts.shared(o.Spec.Ports), IPFamilies: o.Spec.IPFamilies,
			Selector: selector, ExternalIPs: o.Spec.ExternalIPs, ExternalTrafficPolicy: o.Spec.ExternalTrafficPolicy,
		}}
		o.Labels = s.serviceLabels.shared(labels)
	case *discoveryv1.EndpointSlice:
		service := o.Labels[discoveryv1.LabelServiceName]
		o.ObjectMeta = identity(o.ObjectMeta)
		o.Labels = map[string]string{discoveryv1.LabelServiceName: service}
		endpoints := make([]discoveryv1.Endpoint, len(o.Endpoints))
		for i, endpoint := range o.Endpoints {
			endpoints[i] = discoveryv1.Endpoint{Addresses: endpoint.Addresses, Conditions: endpoint.Conditions}
		}
		o.Ports, o.Endpoints = s.slicePorts.shared(o.Ports), s.endpoints.shared(endpoints)
	case *corev1.Pod:
		o.ManagedFields, o.Annotations, o.Status = nil, nil, corev1.PodStatus{Phase: o.Status.Phase}
	case *corev1.ConfigMap:
		o.ManagedFields, o.Annotations = nil, nil
	case *corev1.Namespace:
		labels := o.Labels
		*o = corev1.Namespace{ObjectMeta: identity(o.ObjectMeta)}
		o.Labels = labels
	case metav1.Object: // The kinds of a source.Feature are left.
		o.SetManagedFields(nil)
		o.SetOwnerReferences(nil)
		o.SetAnnotations(only(o.GetAnnotations(), source.ReadsAnnotation))
	}
}

func isOwnersLabel(name string) bool {
	return name == backend.ServiceLabel || name == backend.RevisionLabel || name == backend.RouteLabel || name == serviceUIDLabel || name == backend.SolverLabel
}

// only returns nil if no label is wanted.
func only(labels map[string]string, wanted func(name string) bool) map[string]string {
	kept := maps.Clone(labels)
	if maps.DeleteFunc(kept, func(name, _ string) bool { return !wanted(name) }); len(kept) == 0 {
		return nil
	}
	return kept
}

func (s *slimmer) slimIngress(ing *v1alpha1.Ingress) {
	ing.ManagedFields = nil
	if !keepsMetadata(ing) {
		read := maps.Clone(ing.Annotations) // They are shared if the Ingress has been here before.
		maps.DeleteFunc(read, func(key, _ string) bool { return !source.ReadsAnnotation(key) })
		ing.Annotations, ing.OwnerReferences = s.annotations.shared(read), nil
	}
	shareRepeatedPaths(ing.Spec.Rules)
	ing.Status.PublicLoadBalancer = s.balancers.shared(ing.Status.PublicLoadBalancer)
	ing.Status.PrivateLoadBalancer = s.balancers.shared(ing.Status.PrivateLoadBalancer)
}

// shareRepeatedPaths keeps one copy of the paths that a Route's cluster-local and public rules both have.
func shareRepeatedPaths(rules []v1alpha1.IngressRule) {
	for i := 1; i < len(rules); i++ {
		if previous := rules[i-1].HTTP; rules[i].HTTP != previous && reflect.DeepEqual(rules[i].HTTP, previous) {
			rules[i].HTTP = previous
		}
	}
}

// recent has the last few values of one field, the latest first. A revision has several Services, which come in turn.
type recent[T any] struct{ values []T }

// shared returns an earlier value that equals this one, or else this one. Neither may change afterwards.
func (r *recent[T]) shared(value T) T {
	const remembered = 4
	if i := slices.IndexFunc(r.values, func(earlier T) bool { return reflect.DeepEqual(earlier, value) }); i >= 0 {
		value = r.values[i]
		r.values = slices.Delete(r.values, i, i+1)
	}
	r.values = slices.Insert(r.values[:min(len(r.values), remembered-1)], 0, value)
	return value
}

// keepsMetadata picks the Ingresses whose status is likely to be written soon, which spares each write a read.
func keepsMetadata(ing *v1alpha1.Ingress) bool {
	return !ing.IsReady() && ing.Annotations[source.UndecodableAnnotation] == ""
}
