package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	networkconfig "knative.dev/networking/pkg/config"
	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

// sharesByTag returns where a Route's own hosts send requests, under no tag, and where those of each tag do.
func sharesByTag(object Object) map[string][]target {
	var traffic []target
	switch o := object.(type) {
	case *Service:
		traffic = o.Spec.Traffic
	case *Route:
		traffic = o.Spec.Traffic
	}
	all := new(intstr.FromInt32(100))
	if len(traffic) == 0 {
		traffic = []target{{Percent: all}}
	}
	shares := map[string][]target{"": nil}
	for _, t := range traffic {
		if t.Percent != nil && t.Percent.IntValue() > 0 {
			shares[""] = append(shares[""], t)
		}
		if t.Tag != "" {
			t.Percent = all
			shares[t.Tag] = []target{t}
		}
	}
	return shares
}

func (s *seer) addRoute(object Object) {
	ing, shares := ingressOfRoute(object), sharesByTag(object)
	tags := slices.Sorted(maps.Keys(shares))
	for _, tag := range tags {
		var paths []v1alpha1.HTTPIngressPath
		if tag == "" && strings.EqualFold(s.settings[FeaturesConfig]["tag-header-based-routing"], "enabled") {
			for _, other := range tags[1:] {
				paths = append(paths, v1alpha1.HTTPIngressPath{
					Headers: map[string]v1alpha1.HeaderMatch{header.RouteTagKey: {Exact: other}}, Splits: s.splits(ing, shares[other]),
				})
			}
		}
		http := &v1alpha1.HTTPIngressRuleValue{Paths: append(paths, v1alpha1.HTTPIngressPath{Splits: s.splits(ing, shares[tag])})}
		label := s.label(ing, tag)
		ing.Spec.Rules = append(ing.Spec.Rules, v1alpha1.IngressRule{Hosts: s.localHosts(label, ing.Namespace), Visibility: v1alpha1.IngressVisibilityClusterLocal, HTTP: http})
		if host := s.publicHost(ing, tag); host != "" {
			ing.Spec.Rules = append(ing.Spec.Rules, v1alpha1.IngressRule{Hosts: []string{host}, Visibility: v1alpha1.IngressVisibilityExternalIP, HTTP: http})
		}
		s.add(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: ing.Namespace, Name: label, Labels: map[string]string{backend.RouteLabel: ing.Name}},
			Spec: corev1.ServiceSpec{
				Type: corev1.ServiceTypeExternalName, ExternalName: s.env.GatewayHost(config.LocalService), Ports: []corev1.ServicePort{{Name: "http2", Port: 80}},
			},
		})
	}
	s.addIngress(ing, object)
}

// splits adds the Service of each revision. Only the cluster knows the number of the latest, which is called NAME-latest here.
func (s *seer) splits(ing *v1alpha1.Ingress, shares []target) (splits []v1alpha1.IngressBackendSplit) {
	for _, t := range shares {
		makerName := s.makerOf(ing, t)
		revision, labels, port := cmp.Or(t.Revision, makerName.Name+"-latest"), map[string]string{}, corev1.ServicePort{Name: "http", Port: 80}
		if maker := s.services[makerName]; maker != nil {
			revision, labels[backend.ServiceLabel] = cmp.Or(t.Revision, maker.Spec.Template.Name, revision), maker.Name
			if maker.Spec.Template.speaksHTTP2() {
				port = corev1.ServicePort{Name: "http2", Port: 81}
			}
		} else if assumption := "the revision " + revision + " exists, and no Knative Service guards it"; !slices.Contains(s.Assumptions, assumption) {
			s.Assumptions = append(s.Assumptions, assumption)
		}
		labels[backend.RevisionLabel] = revision
		s.add(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: ing.Namespace, Name: revision, Labels: labels},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{port, {Name: "https", Port: 443}}},
		})
		splits = append(splits, v1alpha1.IngressBackendSplit{
			IngressBackend: v1alpha1.IngressBackend{ServiceNamespace: ing.Namespace, ServiceName: revision, ServicePort: intstr.FromInt32(port.Port)},
			Percent:        t.Percent.IntValue(),
			AppendHeaders:  map[string]string{wire.NamespaceHeader: ing.Namespace, wire.RevisionHeader: revision},
		})
	}
	return splits
}

// makerOf names the Knative Service whose revision a share goes to. It need not be among the objects.
func (s *seer) makerOf(ing *v1alpha1.Ingress, t target) types.NamespacedName {
	maker := types.NamespacedName{Namespace: ing.Namespace, Name: cmp.Or(t.Configuration, ing.Name)}
	// A revision's name is that of its Knative Service, a hyphen and anything.
	for prefix := t.Revision; strings.Contains(prefix, "-"); {
		prefix = prefix[:strings.LastIndex(prefix, "-")]
		if maker.Name = prefix; s.services[maker] != nil {
			break
		}
	}
	return maker
}

func (t *template) speaksHTTP2() bool {
	for _, container := range t.Spec.Containers {
		if len(container.Ports) > 0 {
			return container.Ports[0].Name == "h2c"
		}
	}
	return false
}

func (s *seer) addMapping(mapping *DomainMapping) {
	ing := ingressOf(mapping, map[string]string{ServingGroup + "/domainMappingUID": "unknown", ServingGroup + "/domainMappingNamespace": mapping.Namespace})
	target := mapping.Spec.Ref.Name
	ing.Spec.Rules = []v1alpha1.IngressRule{{
		Hosts: []string{mapping.Name}, Visibility: v1alpha1.IngressVisibilityExternalIP,
		HTTP: &v1alpha1.HTTPIngressRuleValue{Paths: []v1alpha1.HTTPIngressPath{{
			RewriteHost: s.localHosts(target, mapping.Namespace)[0],
			Splits: []v1alpha1.IngressBackendSplit{{
				IngressBackend: v1alpha1.IngressBackend{ServiceNamespace: mapping.Namespace, ServiceName: target, ServicePort: intstr.FromInt32(80)},
				Percent:        100, AppendHeaders: map[string]string{header.OriginalHostKey: mapping.Name},
			}},
		}}},
	}}
	// A key is seldom kept in git, so its absence is no problem.
	if secret := mapping.Spec.TLS.SecretName; s.present.Has(keyOf(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: mapping.Namespace, Name: secret}})) {
		ing.Spec.TLS = []v1alpha1.IngressTLS{{Hosts: []string{mapping.Name}, SecretNamespace: mapping.Namespace, SecretName: secret}}
	}
	s.addIngress(ing, mapping)
}

func (s *seer) addIngress(ing *v1alpha1.Ingress, origin Object) {
	ing.Annotations, ing.Spec.HTTPOption = maps.Clone(ing.Annotations), s.httpOption(ing)
	network := s.settings[networkconfig.ConfigMapName] // The parsed one has Istio's class by default.
	class := cmp.Or(networking.GetIngressClass(ing.Annotations), network[networkconfig.DefaultIngressClassKey], network["ingress.class"], s.env.IngressClass)
	metav1.SetMetaDataAnnotation(&ing.ObjectMeta, networking.IngressClassAnnotationKey, class)
	if s.add(ing) {
		s.Origins[NameOf(ing)] = origin
	}
}
