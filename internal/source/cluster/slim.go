package cluster

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/source"
)

// slim drops what nothing reads, which is most of an object.
func slim(object runtime.Object) {
	identity := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
	}
	switch o := object.(type) {
	case *v1alpha1.Ingress:
		o.ManagedFields = nil
		if !keepsMetadata(o) {
			o.OwnerReferences = nil
			maps.DeleteFunc(o.Annotations, func(key, _ string) bool { return !source.ReadsAnnotation(key) })
		}
		shareRepeatedPaths(o.Spec.Rules)
	case *corev1.Service:
		labels := o.Labels
		*o = corev1.Service{ObjectMeta: identity(o.ObjectMeta), Spec: corev1.ServiceSpec{
			Type: o.Spec.Type, ExternalName: o.Spec.ExternalName, Ports: o.Spec.Ports, IPFamilies: o.Spec.IPFamilies,
		}}
		if service := labels[policy.ServiceLabel]; service != "" {
			o.Labels = map[string]string{policy.ServiceLabel: service}
		}
	case *discoveryv1.EndpointSlice:
		service := o.Labels[discoveryv1.LabelServiceName]
		o.ObjectMeta = identity(o.ObjectMeta)
		o.Labels = map[string]string{discoveryv1.LabelServiceName: service}
		for i, endpoint := range o.Endpoints {
			o.Endpoints[i] = discoveryv1.Endpoint{Addresses: endpoint.Addresses, Conditions: endpoint.Conditions}
		}
	case *corev1.ConfigMap:
		o.ManagedFields, o.Annotations = nil, nil
	}
}

// shareRepeatedPaths keeps one copy of the paths that a Route's cluster-local and public rules both have.
func shareRepeatedPaths(rules []v1alpha1.IngressRule) {
	for i := 1; i < len(rules); i++ {
		if previous := rules[i-1].HTTP; rules[i].HTTP != previous && reflect.DeepEqual(rules[i].HTTP, previous) {
			rules[i].HTTP = previous
		}
	}
}

// keepsMetadata picks the Ingresses whose status is likely to be written soon, which spares each write a read.
func keepsMetadata(ing *v1alpha1.Ingress) bool {
	return !ing.IsReady() && ing.Annotations[source.UndecodableAnnotation] == ""
}
