package files

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
)

// CheckForCluster finds what standalone mode lets pass in some of the files' routes and ListenerSets, and a cluster would not. The objects have been through WithImplied.
func CheckForCluster(all []File, objects []Object, ours sets.Set[string]) (problems []Problem) {
	var shared Object
	for _, each := range objects {
		if _, is := each.Object.(*gatewayv1.Gateway); is && each.GetName() == gatewayapi.SharedName {
			shared = each
		}
	}
	written, _ := Merge(all)
	for _, each := range written {
		if !ours.Has(each.String()) {
			continue
		}
		var parents []gatewayv1.ParentReference
		if set, is := each.Object.(*gatewayv1.ListenerSet); is {
			parents = append(parents, gatewayv1.ParentReference{Namespace: set.Spec.ParentRef.Namespace, Name: set.Spec.ParentRef.Name})
		} else if route := gatewayapi.RouteOf(each.Object); route != nil {
			parents = route.Parents()
			for _, fault := range route.SchemaFaults() {
				problems = append(problems, Problem{each.Place, each.String(), "RefusedByAPIServer", fault})
			}
		}
		for _, ref := range parents {
			// Unless the shared Gateway is in the files, the gateways may be in any namespace that a route names.
			parent, known := gatewayapi.GatewayOf(ref, each.GetNamespace())
			if known && parent == owner.Gateway.Name(parent.Namespace, gatewayapi.SharedName) && parent.Namespace != shared.GetNamespace() && (ref.Namespace == nil || shared.File != "") {
				problems = append(problems, Problem{each.Place, each.String(), "ParentMissing", fmt.Sprintf(
					"a cluster would look for the Gateway %s in namespace %q; give the parentRef the gateways' namespace, %s", ref.Name, parent.Namespace, shared.GetNamespace())})
			}
		}
	}
	return problems
}
