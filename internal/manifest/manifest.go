// Package manifest knows the objects that people write, from which Knative makes those that Kourier reads:
// Serving turns Services, Routes and DomainMappings into Ingresses, and the Operator a KnativeServing into ConfigMaps.
package manifest

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
	"knative.dev/networking/pkg/apis/networking"
)

// The API groups.
const (
	ServingGroup  = "serving.knative.dev"
	OperatorGroup = "operator.knative.dev"
)

// Object is any of the kinds below. Each has only the fields that bear on Kourier.
type Object interface {
	metav1.Object
	isManifest()
}

type metadata struct {
	metav1.ObjectMeta `json:"metadata"`
}

func (*metadata) isManifest() {}

// NameOf returns the namespace and name of an object, which are also those of the Ingress that is made from it.
func NameOf(object metav1.Object) types.NamespacedName {
	return cache.MetaObjectToName(object).AsNamespacedName()
}

func isClusterLocal(object metav1.Object) bool {
	return object.GetLabels()[networking.VisibilityLabelKey] == "cluster-local"
}

// template is that of revisions.
type template struct {
	metadata
	Spec struct {
		Containers []struct {
			Ports []struct {
				Name string `json:"name"`
			} `json:"ports"`
		} `json:"containers"`
	} `json:"spec"`
}

// target is a share of a Route's requests. Without a revision's name it is for the latest one.
type target struct {
	Tag           string `json:"tag"`
	Revision      string `json:"revisionName"`
	Configuration string `json:"configurationName"`
	// Percent is text where a file still has a placeholder for it.
	Percent *intstr.IntOrString `json:"percent"`
}

// Configuration has a template for revisions.
type Configuration struct {
	metadata
	Spec struct {
		Template template `json:"template"`
	} `json:"spec"`
}

// Service is a Knative Service, which is a Configuration and a Route in one.
type Service struct {
	metadata
	Spec struct {
		Template template `json:"template"`
		Traffic  []target `json:"traffic"`
	} `json:"spec"`
}

// Route gives its annotations and labels to its Ingress.
type Route struct {
	metadata
	Spec struct {
		Traffic []target `json:"traffic"`
	} `json:"spec"`
}

// DomainMapping gives its annotations and labels to its Ingress, which inherits the policies of its target.
type DomainMapping struct {
	metadata
	Spec struct {
		Ref struct {
			APIVersion string `json:"apiVersion"`
			Name       string `json:"name"`
		} `json:"ref"`
		TLS struct {
			SecretName string `json:"secretName"`
		} `json:"tls"`
	} `json:"spec"`
}

// KnativeServing is an installation by the Knative Operator.
type KnativeServing struct {
	metadata
	Spec struct {
		Config map[string]map[string]string `json:"config"`
	} `json:"spec"`
}

// Settings returns what the Operator writes over the data of a ConfigMap, which the spec may name without "config-".
func (k *KnativeServing) Settings(configMap string) map[string]string {
	if data, found := k.Spec.Config[configMap]; found {
		return data
	}
	return k.Spec.Config[strings.TrimPrefix(configMap, "config-")]
}

// Sets reports whether Settings has a key, in any spelling.
func (k *KnativeServing) Sets(configMap, key string) bool {
	for written := range k.Settings(configMap) {
		if strings.EqualFold(strings.TrimSpace(written), strings.TrimSpace(key)) {
			return true
		}
	}
	return false
}
