// Package source has the words that the controller shares with its sources, which are in the folders below.
package source

import (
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
	HTTPRoutes      Watch = "httproutes"
	GRPCRoutes      Watch = "grpcroutes"
	ReferenceGrants Watch = "referencegrants"
	Namespaces      Watch = "namespaces"
)

// GatewayAPI are the watches that run only while it is on.
var GatewayAPI = []Watch{GatewayClasses, Gateways, HTTPRoutes, GRPCRoutes, ReferenceGrants, Namespaces}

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
	return key == networking.IngressClassAnnotationKey || key == UndecodableAnnotation || annotation.IsMeantForUs(key)
}
