package files

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/pkg/config"
)

// apiKinds are the Gateway API's, and Namespace, by whose labels a listener admits routes.
var apiKinds = []usedKind{
	{gatewayv1.GroupName, "GatewayClass", func() metav1.Object { return &gatewayv1.GatewayClass{} }},
	{gatewayv1.GroupName, "Gateway", func() metav1.Object { return &gatewayv1.Gateway{} }},
	{gatewayv1.GroupName, "ListenerSet", func() metav1.Object { return &gatewayv1.ListenerSet{} }},
	{gatewayv1.GroupName, "HTTPRoute", func() metav1.Object { return &gatewayv1.HTTPRoute{} }},
	{gatewayv1.GroupName, "GRPCRoute", func() metav1.Object { return &gatewayv1.GRPCRoute{} }},
	{gatewayv1.GroupName, "ReferenceGrant", func() metav1.Object { return &gatewayv1.ReferenceGrant{} }},
	{"v1", namespaceKind, func() metav1.Object { return &corev1.Namespace{} }},
}

// isAPIObject is so of the kinds that are served only while a source.Feature is on.
func isAPIObject(object Object) bool {
	return isKubernetesIngress(object) || object.Kind == ingressClassKind || slices.ContainsFunc(apiKinds, func(kind usedKind) bool { return kind.name == object.Kind })
}

// namespaceKind is read only for its labels. So one that is faulty or repeated, as many repositories have it, is passed over.
const namespaceKind = "Namespace"

// otherAPIKinds are passed over, though some are only a slip away from HTTPRoute.
var otherAPIKinds = []string{"tcproute", "tlsroute", "udproute", "xlistenerset"}

// impliedClass is the name of the GatewayClass, and of the IngressClass, that is ours without being written.
const impliedClass = "kourier"

// WithImplied adds what a folder need not spell out, unless the objects are judged as in a cluster: the classes kourier, and
// a shared Gateway that admits every namespace. A route goes to the shared one if it has no parent, or names kourier in any namespace.
func WithImplied(objects []Object, env config.Environment) (all []Object, problems []Problem) {
	if !env.Standalone {
		return objects, nil
	}
	if objects = withIngressClass(objects, env); !slices.ContainsFunc(objects, func(o Object) bool { _, is := gatewayapi.NameOf(o.Object); return is }) {
		return objects, nil
	}
	var shared *Object
	hasClass := false
	for _, each := range objects {
		_, isGateway := each.Object.(*gatewayv1.Gateway)
		if isGateway && each.GetName() == gatewayapi.SharedName && shared != nil {
			problems = append(problems, Problem{each.Place, each.String(), "Duplicate", "not used, because " + shared.Place.String() + " has the shared Gateway"})
			continue
		} else if isGateway && each.GetName() == gatewayapi.SharedName {
			shared = &each
		}
		all, hasClass = append(all, each), hasClass || (each.Kind == "GatewayClass" && each.GetName() == impliedClass)
	}
	if !hasClass {
		class := &gatewayv1.GatewayClass{ObjectMeta: metav1.ObjectMeta{Name: impliedClass}, Spec: gatewayv1.GatewayClassSpec{ControllerName: gatewayapi.Controller(env)}}
		all = append(all, Object{Object: class, Kind: "GatewayClass"})
	}
	if shared == nil {
		shared = &Object{Object: impliedGateway(), Kind: "Gateway"}
		all = append(all, *shared)
	}
	for i, each := range all {
		if route := gatewayapi.RouteOf(each.Object); route != nil {
			all[i].Object = route.WithParents(towardsShared(route.Parents(), gatewayv1.Namespace(shared.GetNamespace())))
		}
		if set, is := each.Object.(*gatewayv1.ListenerSet); is && set.Spec.ParentRef.Name == gatewayapi.SharedName {
			next := *set
			next.Spec.ParentRef.Namespace, all[i].Object = new(gatewayv1.Namespace(shared.GetNamespace())), &next
		}
	}
	return all, problems
}

// impliedGateway is in the namespace of the shipped one.
func impliedGateway() *gatewayv1.Gateway {
	everyone := &gatewayv1.AllowedRoutes{Namespaces: &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromAll)}}
	return &gatewayv1.Gateway{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kourier-system", Name: gatewayapi.SharedName},
		Spec: gatewayv1.GatewaySpec{GatewayClassName: impliedClass, Listeners: []gatewayv1.Listener{
			{Name: "http", Protocol: gatewayv1.HTTPProtocolType, Port: 80, AllowedRoutes: everyone},
			{Name: "https", Protocol: gatewayv1.HTTPSProtocolType, Port: 443, AllowedRoutes: everyone},
		}, AllowedListeners: &gatewayv1.AllowedListeners{Namespaces: &gatewayv1.ListenerNamespaces{From: new(gatewayv1.NamespacesFromAll)}}},
	}
}

func towardsShared(refs []gatewayv1.ParentReference, namespace gatewayv1.Namespace) []gatewayv1.ParentReference {
	refs = slices.Clone(refs)
	if len(refs) == 0 {
		refs = []gatewayv1.ParentReference{{Name: gatewayapi.SharedName}}
	}
	for i, ref := range refs {
		if ref.Name == gatewayapi.SharedName && ptr.Deref(ref.Kind, "Gateway") == "Gateway" {
			refs[i].Namespace = &namespace
		}
	}
	return refs
}

// NeedingGatewayAPI returns a written Gateway, ListenerSet or route that is certainly meant for us, if there is one. The objects have been through WithImplied.
func NeedingGatewayAPI(objects []Object, env config.Environment) (Object, bool) {
	classes, gateways := sets.New[string](), sets.New[types.NamespacedName]()
	for _, each := range objects {
		if class, is := each.Object.(*gatewayv1.GatewayClass); is && class.Spec.ControllerName == gatewayapi.Controller(env) {
			classes.Insert(class.Name)
		}
	}
	for _, each := range objects {
		if gateway, is := each.Object.(*gatewayv1.Gateway); is && classes.Has(string(gateway.Spec.GatewayClassName)) {
			if name, _ := gatewayapi.NameOf(gateway); each.File == "" {
				gateways.Insert(name)
			} else {
				return each, true
			}
		}
	}
	for _, each := range objects {
		if set, is := each.Object.(*gatewayv1.ListenerSet); is && gateways.Has(gatewayapi.ParentOf(set)) {
			return each, true
		}
		if route := gatewayapi.RouteOf(each.Object); route != nil && slices.ContainsFunc(route.Parents(), func(ref gatewayv1.ParentReference) bool {
			name, isGateway := gatewayapi.GatewayOf(ref, each.GetNamespace())
			return isGateway && gateways.Has(name)
		}) {
			return each, true
		}
	}
	return Object{}, false
}

// Settings returns the data of config-kourier, and false if it is not among the objects.
func Settings(objects []Object, env config.Environment) (map[string]string, bool) {
	for _, each := range objects {
		if configMap, is := each.Object.(*corev1.ConfigMap); is && configMap.Name == config.Name && configMap.Namespace == env.SystemNamespace {
			return configMap.Data, true
		}
	}
	return nil, false
}
