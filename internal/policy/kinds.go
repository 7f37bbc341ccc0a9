package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/owner"
)

// whyNotFor ends the notice about an annotation that does nothing on a kind of object. It is empty for one that works there.
func whyNotFor(kind owner.Kind, name string) string {
	switch {
	case kind.IsRoute() && slices.Contains([]string{paths.Name, stripPrefix.Name, redirectTo.Name, httpsRedirect.Name}, name):
		return "on a route; use its matches and filters"
	case kind == owner.KubernetesIngress && name == paths.Name:
		return "on a Kubernetes Ingress; use its rules"
	case kind == owner.Ingress && name == httpsRedirect.Name:
		return "here; use Serving's annotation networking.knative.dev/http-protocol"
	default:
		return ""
	}
}

// forOwner takes out what does nothing for an object.
func (a annotations) forOwner(self types.NamespacedName) annotations {
	kind := owner.KindOf(self)
	for name := range a {
		if whyNotFor(kind, name) != "" {
			delete(a, name)
		}
	}
	if kind == owner.KubernetesIngress { // A backend's is about its own hosts, and may well lead to this one.
		a[redirectTo.Name] = slices.DeleteFunc(slices.Clone(a[redirectTo.Name]), func(v value) bool { return v.ingress != self })
	}
	return a
}
