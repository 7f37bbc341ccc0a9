// Package owner names the objects that something is served for. An Ingress has its own namespace and name. Any other
// kind has that kind before its name, as in team/HTTPRoute/shop. No object's own name has a slash, so a route that is
// called like its Knative Service is never taken for that Service's Ingress, and never loses its guard that way.
package owner

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Kind is a kind of owner.
type Kind string

// The kinds.
const (
	Ingress      Kind = "Ingress"
	HTTPRoute    Kind = "HTTPRoute"
	GRPCRoute    Kind = "GRPCRoute"
	Gateway      Kind = "Gateway"
	ListenerSet  Kind = "ListenerSet"
	GatewayClass Kind = "GatewayClass"
	// KubernetesIngress is networking.k8s.io's, where Ingress is Knative's.
	KubernetesIngress Kind = "KubernetesIngress"
	// Host stands for the record that some of those hold the host in its name. It has no namespace.
	Host Kind = "Host"
	// Merged is no object, but the virtual hosts that several routes share; see package merge.
	Merged Kind = "Merged"
)

// IsRoute reports whether the kind is one of the Gateway API's routes.
func (k Kind) IsRoute() bool { return k == HTTPRoute || k == GRPCRoute }

// HasListeners reports whether routes attach to the kind.
func (k Kind) HasListeners() bool { return k == Gateway || k == ListenerSet }

// Name returns the owner's name of an object of this kind, which must not be Ingress.
func (k Kind) Name(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: string(k) + "/" + name}
}

// Split is the reverse of Kind.Name.
func Split(name types.NamespacedName) (Kind, types.NamespacedName) {
	kind, rest, found := strings.Cut(name.Name, "/")
	if !found {
		return Ingress, name
	}
	return Kind(kind), types.NamespacedName{Namespace: name.Namespace, Name: rest}
}

// KindOf returns an owner's kind.
func KindOf(name types.NamespacedName) Kind {
	kind, _ := Split(name)
	return kind
}

// Describe names an owner in a message, as in HTTPRoute team/shop.
func Describe(name types.NamespacedName) string {
	kind, object := Split(name)
	if kind == Host {
		return "a Kubernetes Ingress"
	}
	return string(kind) + " " + strings.TrimPrefix(object.String(), "/")
}
