package manifest

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/pkg/config"
)

// Serving's ConfigMaps that bear on Ingresses, besides config-network.
const (
	DomainConfig   = "config-domain"
	FeaturesConfig = "config-features"
)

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
			s.services[NameOf(service)] = service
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

func keyOf(object metav1.Object) string { return fmt.Sprintf("%T %s", object, NameOf(object)) }

// add reports whether the object is the first of its kind and name.
func (s *seer) add(object metav1.Object) bool {
	if s.present.Has(keyOf(object)) {
		return false
	}
	s.present.Insert(keyOf(object))
	s.Objects = append(s.Objects, object)
	return true
}
