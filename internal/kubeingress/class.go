package kubeingress

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/pkg/config"
)

// DefaultController is what an IngressClass names to be Kourier's.
const DefaultController = "kourier.knative.dev/ingress-controller"

// Controller returns an installation's name. A second installation in a cluster has a Knative ingress class of its own, which then ends the name.
func Controller(env config.Environment) string {
	if env.IngressClass == config.DefaultIngressClass {
		return DefaultController
	}
	return DefaultController + "/" + env.IngressClass
}

// ClassOf returns the name of an Ingress's class, which may be empty. The older annotation wins over the field, as Kubernetes asks.
func ClassOf(ing *networkingv1.Ingress) string {
	return cmp.Or(strings.TrimSpace(ing.Annotations[networkingv1beta1.AnnotationIngressClass]), ptr.Deref(ing.Spec.IngressClassName, ""))
}

// IsDefault reports whether a class asks for the Ingresses that name none.
func IsDefault(class *networkingv1.IngressClass) bool {
	return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
}

// Classes are the IngressClasses of all controllers, by name.
type Classes map[string]*networkingv1.IngressClass

// Of returns the names of a controller's classes, sorted. The empty name is among them if the default class is.
// Of several defaults the newest counts, as it does when the API server fills in an Ingress's class.
func (c Classes) Of(controller string) (names []string) {
	var chosen *networkingv1.IngressClass
	for _, name := range slices.Sorted(maps.Keys(c)) {
		class := c[name]
		if class.Spec.Controller == controller {
			names = append(names, name)
		}
		if IsDefault(class) && (chosen == nil || class.CreationTimestamp.After(chosen.CreationTimestamp.Time)) {
			chosen = class
		}
	}
	if chosen != nil && chosen.Spec.Controller == controller {
		return slices.Insert(names, 0, "")
	}
	return names
}
