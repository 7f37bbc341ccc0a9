// Package source has the words that the controller shares with its sources, which are in the folders below.
package source

import (
	networkingv1 "k8s.io/api/networking/v1"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/internal/annotation"
)

// Watch names one stream of objects from a cluster. Each can break while the others work.
type Watch string

// The watches. Their names appear in logs, in a metric's label and in `kourier status`.
const (
	Ingresses      Watch = "ingresses"
	Services       Watch = "services"
	EndpointSlices Watch = "endpointslices"
	Secrets        Watch = "secrets"
	KourierConfig  Watch = "config-kourier"
	NetworkConfig  Watch = "config-network"
	GatewayPods    Watch = "gateway-pods"
	TrustBundles   Watch = "trust-bundles"

	GatewayClasses  Watch = "gatewayclasses"
	Gateways        Watch = "gateways"
	ListenerSets    Watch = "listenersets"
	HTTPRoutes      Watch = "httproutes"
	GRPCRoutes      Watch = "grpcroutes"
	ReferenceGrants Watch = "referencegrants"
	Namespaces      Watch = "namespaces"

	IngressClasses      Watch = "ingressclasses"
	KubernetesIngresses Watch = "ingresses.networking.k8s.io"
	HostLeases          Watch = "host-leases"
)

// Feature is something that a key turns on. Its watches run, and need their rights, only while it is.
type Feature int

// The features.
const (
	GatewayAPI Feature = iota
	IngressAPI
)

// Watches returns the feature's own.
func (f Feature) Watches() []Watch {
	if f == GatewayAPI {
		return []Watch{GatewayClasses, Gateways, ListenerSets, HTTPRoutes, GRPCRoutes, ReferenceGrants, Namespaces}
	}
	return []Watch{IngressClasses, KubernetesIngresses, HostLeases}
}

// UndecodableAnnotation is put on an object of which only a part could be decoded, and says why.
// An API server refuses this key, so no stored object has it.
const UndecodableAnnotation = "cannot be decoded"

// Remark is something that the owner of an Ingress should know. In a cluster it becomes an Event.
type Remark struct {
	Warning         bool
	Reason, Message string
}

// ReadsAnnotation reports whether an Ingress's annotation can change what is served. A source may drop the others.
func ReadsAnnotation(key string) bool {
	switch key {
	case networking.IngressClassAnnotationKey, networkingv1beta1.AnnotationIngressClass, networkingv1.AnnotationIsDefaultIngressClass, UndecodableAnnotation:
		return true
	default:
		_, ofOthers := annotation.OfOtherController(key, "")
		return ofOthers || annotation.IsMeantForUs(key)
	}
}
