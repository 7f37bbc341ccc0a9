package files

import (
	"maps"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/pkg/config"
)

// KubernetesIngress is the Kind of such an Object, since Ingress is Knative's.
const KubernetesIngress = string(owner.KubernetesIngress)

const ingressClassKind = "IngressClass"

var ingressKinds = []usedKind{
	{networkingv1.GroupName, "Ingress", func() metav1.Object { return &networkingv1.Ingress{} }},
	{networkingv1.GroupName, ingressClassKind, func() metav1.Object { return &networkingv1.IngressClass{} }},
}

func isKubernetesIngress(o Object) bool { return o.Kind == KubernetesIngress }

func classesIn(objects []Object) kubeingress.Classes {
	classes := kubeingress.Classes{}
	for _, each := range objects {
		if class, is := each.Object.(*networkingv1.IngressClass); is {
			classes[class.Name] = class
		}
	}
	return classes
}

// withIngressClass adds the class kourier, unless it is written or no Ingress could need it. It is the default, unless a written one is.
func withIngressClass(objects []Object, env config.Environment) []Object {
	classes := classesIn(objects)
	if classes[impliedClass] != nil || !slices.ContainsFunc(objects, isKubernetesIngress) {
		return objects
	}
	class := &networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: impliedClass}, Spec: networkingv1.IngressClassSpec{Controller: kubeingress.Controller(env)}}
	if !slices.ContainsFunc(slices.Collect(maps.Values(classes)), kubeingress.IsDefault) {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, networkingv1.AnnotationIsDefaultIngressClass, "true")
	}
	return append(slices.Clip(objects), Object{Object: class, Kind: ingressClassKind})
}

// OurKubernetesIngresses returns those of our classes. The objects have been through WithImplied.
func OurKubernetesIngresses(objects []Object, env config.Environment) (ours []Object) {
	classes := classesIn(objects).Of(kubeingress.Controller(env))
	for _, each := range objects {
		if ing, is := each.Object.(*networkingv1.Ingress); is && slices.Contains(classes, kubeingress.ClassOf(ing)) {
			ours = append(ours, each)
		}
	}
	return ours
}

// NeedingIngressAPI returns a Kubernetes Ingress that is certainly meant for us, if there is one. One without a class may be any controller's.
func NeedingIngressAPI(objects []Object, env config.Environment) (Object, bool) {
	for _, each := range OurKubernetesIngresses(objects, env) {
		if kubeingress.ClassOf(each.Object.(*networkingv1.Ingress)) != "" {
			return each, true
		}
	}
	return Object{}, false
}

// AsIfMoved returns the objects with our class on every Kubernetes Ingress, and the other classes that those had, sorted.
func AsIfMoved(objects []Object, env config.Environment) (moved []Object, classes []string) {
	ours := classesIn(objects).Of(kubeingress.Controller(env))
	for _, each := range objects {
		if ing, is := each.Object.(*networkingv1.Ingress); is {
			if class := kubeingress.ClassOf(ing); class != "" && !slices.Contains(ours, class) {
				classes = append(classes, class)
			}
			next := ing.DeepCopy()
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, networkingv1beta1.AnnotationIngressClass, impliedClass)
			each.Object = next
		}
		if each.Kind != ingressClassKind {
			moved = append(moved, each)
		}
	}
	slices.Sort(classes)
	return withIngressClass(moved, env), slices.Compact(classes)
}

// WriteIngressStatus implements controller.Source. Nothing here would read the address.
func (*Memory) WriteIngressStatus(*networkingv1.Ingress) {}

// WriteLease implements controller.Source. One person writes a folder, so no host needs a record.
func (*Memory) WriteLease(*coordinationv1.Lease) {}

// DeleteLease implements controller.Source.
func (*Memory) DeleteLease(*coordinationv1.Lease) {}
