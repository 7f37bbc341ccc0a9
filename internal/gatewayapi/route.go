package gatewayapi

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Route is an HTTPRoute or a GRPCRoute.
type Route struct {
	// Name is an owner's name.
	Name types.NamespacedName
	Meta *metav1.ObjectMeta
	// Status has the parents of all controllers.
	Status    gatewayv1.RouteStatus
	parents   []gatewayv1.ParentReference
	hostnames []gatewayv1.Hostname
	// One of these is set.
	http *gatewayv1.HTTPRoute
	grpc *gatewayv1.GRPCRoute
}

// RouteOf returns nil for an object of another kind.
func RouteOf(object metav1.Object) *Route {
	name, _ := NameOf(object)
	switch o := object.(type) {
	case *gatewayv1.HTTPRoute:
		return &Route{Name: name, Meta: &o.ObjectMeta, Status: o.Status.RouteStatus, parents: o.Spec.ParentRefs, hostnames: o.Spec.Hostnames, http: o}
	case *gatewayv1.GRPCRoute:
		return &Route{Name: name, Meta: &o.ObjectMeta, Status: o.Status.RouteStatus, parents: o.Spec.ParentRefs, hostnames: o.Spec.Hostnames, grpc: o}
	default:
		return nil
	}
}

// WithStatus returns a copy of the object, which shares all but its status.
func (r *Route) WithStatus(status gatewayv1.RouteStatus) metav1.Object {
	if r.http != nil {
		next := *r.http
		next.Status.RouteStatus = status
		return &next
	}
	next := *r.grpc
	next.Status.RouteStatus = status
	return &next
}

// Parents returns its parentRefs.
func (r *Route) Parents() []gatewayv1.ParentReference { return r.parents }

// WithParents returns a copy of the object, which shares all but its parentRefs.
func (r *Route) WithParents(refs []gatewayv1.ParentReference) metav1.Object {
	if r.http != nil {
		next := *r.http
		next.Spec.ParentRefs = refs
		return &next
	}
	next := *r.grpc
	next.Spec.ParentRefs = refs
	return &next
}

// SameSpec compares two versions of one route.
func (r *Route) SameSpec(other *Route) bool {
	if r.http != nil {
		return reflect.DeepEqual(r.http.Spec, other.http.Spec)
	}
	return reflect.DeepEqual(r.grpc.Spec, other.grpc.Spec)
}

// rule is one of either kind. A GRPCRoute's has no matches but grpcMatches.
type rule struct {
	gatewayv1.HTTPRouteRule
	grpcMatches []gatewayv1.GRPCRouteMatch
}

func (r *Route) rules() (rules []rule) {
	if r.http != nil {
		for _, each := range r.http.Spec.Rules {
			rules = append(rules, rule{HTTPRouteRule: each})
		}
		return rules
	}
	for _, each := range r.grpc.Spec.Rules {
		next := gatewayv1.HTTPRouteRule{Name: each.Name, Filters: asHTTPFilters(each.Filters), SessionPersistence: each.SessionPersistence}
		for _, ref := range each.BackendRefs {
			next.BackendRefs = append(next.BackendRefs, gatewayv1.HTTPBackendRef{BackendRef: ref.BackendRef, Filters: asHTTPFilters(ref.Filters)})
		}
		rules = append(rules, rule{next, each.Matches})
	}
	return rules
}

func asHTTPFilters(filters []gatewayv1.GRPCRouteFilter) (all []gatewayv1.HTTPRouteFilter) {
	for _, f := range filters {
		all = append(all, gatewayv1.HTTPRouteFilter{
			Type: gatewayv1.HTTPRouteFilterType(f.Type), RequestHeaderModifier: f.RequestHeaderModifier,
			ResponseHeaderModifier: f.ResponseHeaderModifier, RequestMirror: f.RequestMirror, ExtensionRef: f.ExtensionRef,
		})
	}
	return all
}
