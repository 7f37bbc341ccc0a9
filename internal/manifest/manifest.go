// Package manifest knows the objects that people write, from which Knative makes those that Kourier reads:
// Serving turns Services, Routes and DomainMappings into Ingresses, and the Operator a KnativeServing into ConfigMaps.
package manifest

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Configuration has a template for revisions.
type Configuration struct {
	metadata
	Spec struct {
		Template metadata `json:"template"`
	} `json:"spec"`
}

// Service is a Knative Service, which is a Configuration and a Route in one.
type Service struct{ Configuration }

// Route gives its annotations and labels to its Ingress.
type Route struct{ metadata }

// DomainMapping gives its annotations and labels to its Ingress, which inherits the policies of its target.
type DomainMapping struct {
	metadata
	Spec struct {
		Ref struct {
			APIVersion string `json:"apiVersion"`
			Name       string `json:"name"`
		} `json:"ref"`
	} `json:"spec"`
}

// KnativeServing is an installation by the Knative Operator.
type KnativeServing struct {
	metadata
	Spec struct {
		Config map[string]map[string]string `json:"config"`
	} `json:"spec"`
}
