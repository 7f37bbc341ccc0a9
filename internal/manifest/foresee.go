package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	networkconfig "knative.dev/networking/pkg/config"
	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/pkg/config"
)

// Serving's ConfigMaps that bear on Ingresses, besides config-network.
const (
	DomainConfig   = "config-domain"
	FeaturesConfig = "config-features"
)

// usualDomain stands in when neither config-domain nor the question names one.
const usualDomain = "example.com"

// Question is the request that some objects are to be explained for. It fills in what a tenant's files do not say.
type Question struct {
	Host string
	// TokenIssuer is the iss claim of its token, if it has one.
	TokenIssuer string
}

// Forecast is what a cluster would hold besides some files.
type Forecast struct {
	// Objects are Ingresses, Services and perhaps config-kourier.
	Objects []metav1.Object
	// Origins has the object that each Ingress is made from.
	Origins map[types.NamespacedName]Object
	// Assumptions are the guesses that went into it, in words.
	Assumptions []string
}

// seer makes one Forecast.
type seer struct {
	Forecast
	*naming
	env config.Environment
	// settings are the ConfigMaps of the system namespace, and present the objects that are there already.
	settings map[string]map[string]string
	present  sets.Set[string]
	// services are the Knative Services.
	services map[types.NamespacedName]*Service
}

// Foresee does what Serving would with the written objects. It makes none that is among those given, as in a dump of a cluster.
func Foresee(written []Object, given []metav1.Object, q Question, env config.Environment) (Forecast, error) {
	s := &seer{
		Forecast: Forecast{Origins: map[types.NamespacedName]Object{}}, env: env,
		settings: map[string]map[string]string{}, present: sets.New[string](), services: map[types.NamespacedName]*Service{},
	}
	for _, object := range given {
		s.present.Insert(keyOf(object))
		if configMap, is := object.(*corev1.ConfigMap); is && configMap.Namespace == env.SystemNamespace {
			s.settings[configMap.Name] = configMap.Data
		}
	}
	written = slices.DeleteFunc(slices.Clone(written), func(object Object) bool {
		_, isMapping := object.(*DomainMapping)
		return (!isMapping && ingressOfRoute(object) == nil) || s.present.Has(keyOf(ingressOf(object, nil)))
	})
	if len(written) == 0 {
		return Forecast{}, nil
	}
	var err error
	if s.naming, err = newNaming(s.settings[networkconfig.ConfigMapName], s.settings[DomainConfig], env.ClusterDomain); err != nil {
		return Forecast{}, err
	}
	for _, object := range slices.Backward(written) {
		if service, is := object.(*Service); is {
			s.services[nameOf(service)] = service
		}
	}
	if _, given := s.settings[DomainConfig]; !given {
		s.assumeDomain(written, q.Host)
	}
	if _, given := s.settings[networkconfig.ConfigMapName]; !given {
		s.Assumptions = append(s.Assumptions, "Serving names hosts as usual and redirects none to HTTPS by default, since the files have no "+networkconfig.ConfigMapName)
	}
	if !s.present.Has(keyOf(s.kourierConfig())) {
		s.assumeSettings(written, q.TokenIssuer)
	}
	for _, object := range written {
		if mapping, is := object.(*DomainMapping); is {
			s.addMapping(mapping)
		} else {
			s.addRoute(object)
		}
	}
	return s.Forecast, nil
}

func nameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func keyOf(object metav1.Object) string { return fmt.Sprintf("%T %s", object, nameOf(object)) }

// add reports whether the object is the first of its kind and name.
func (s *seer) add(object metav1.Object) bool {
	if s.present.Has(keyOf(object)) {
		return false
	}
	s.present.Insert(keyOf(object))
	s.Objects = append(s.Objects, object)
	return true
}

// assumeDomain takes the one that makes the host of the question some Route's.
func (s *seer) assumeDomain(written []Object, host string) {
	domain := ""
	for _, object := range written {
		if ing := ingressOfRoute(object); ing != nil {
			for tag := range sharesByTag(object) {
				domain = cmp.Or(domain, s.domainOf(host, ing, tag))
			}
		} else if object.GetName() == host {
			domain = ""
			break
		}
	}
	s.domains[cmp.Or(domain, usualDomain)] = nil
	if domain != "" {
		s.Assumptions = append(s.Assumptions, fmt.Sprintf("the cluster's domain is %s, since the files have no %s", domain, DomainConfig))
	}
}

func (s *seer) kourierConfig() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.env.SystemNamespace, Name: config.Name}}
}

// assumeSettings makes a config-kourier under which only the annotations themselves can refuse a request.
func (s *seer) assumeSettings(written []Object, tokenIssuer string) {
	type entry struct {
		Name      string `json:"name"`
		Issuer    string `json:"issuer"`
		Keys      string `json:"jwks-uri"`
		Audiences string `json:"audiences"`
	}
	names := sets.New[string]()
	for _, object := range written {
		names.Insert(issuersNamedBy(object)...)
	}
	settings, assumption := s.kourierConfig(), "the operator sets no default, authorizer or retry, since the files have no "+config.Name
	settings.Data = map[string]string{"disable-envoy-server-header": "true"}
	if len(names) > 0 {
		var entries []entry
		for _, name := range sets.List(names) {
			entries = append(entries, entry{name, cmp.Or(tokenIssuer, name), "https://issuer.invalid/", "*"}) // Nothing is fetched for files.
		}
		text, _ := json.Marshal(entries) // They are only strings.
		settings.Data["jwt-issuers"] = string(text)
		assumption += "; and each issuer that they name exists, and is the one of your token"
	}
	s.add(settings)
	s.Assumptions = append(s.Assumptions, assumption)
}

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
		makerName := types.NamespacedName{Namespace: ing.Namespace, Name: cmp.Or(t.Configuration, ing.Name)}
		// A revision's name is that of its Knative Service, a hyphen and anything.
		for prefix := t.Revision; strings.Contains(prefix, "-"); {
			prefix = prefix[:strings.LastIndex(prefix, "-")]
			if makerName.Name = prefix; s.services[makerName] != nil {
				break
			}
		}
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
			AppendHeaders:  map[string]string{"Knative-Serving-Namespace": ing.Namespace, "Knative-Serving-Revision": revision},
		})
	}
	return splits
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
		s.Origins[nameOf(ing)] = origin
	}
}
