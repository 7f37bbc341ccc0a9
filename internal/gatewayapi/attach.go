package gatewayapi

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
)

// maxPlacements bounds the copies of one route's rules. The API's own limits would allow 32,768.
const maxPlacements = 1024

// Parents gives Attach what a route's parentRefs lead to.
type Parents interface {
	// Gateway takes an owner's name, and returns nil unless that Gateway, or ListenerSet, is ours.
	Gateway(name types.NamespacedName) *Gateway
	// NamespaceLabels returns nil for a namespace that has not been seen.
	NamespaceLabels(namespace string) map[string]string
}

// Parent is one of a route's parentRefs that names a Gateway of ours.
type Parent struct {
	Ref gatewayv1.ParentReference
	// It has either Placements, or a Refusal.
	Placements []route.Placement
	Refusal    *problem.Problem
}

// GatewayOf returns the owner's name of the Gateway or ListenerSet in a parentRef of an object in some namespace, and false if it names something else.
func GatewayOf(ref gatewayv1.ParentReference, namespace string) (types.NamespacedName, bool) {
	kind := owner.Kind(ptr.Deref(ref.Kind, gatewayv1.Kind(owner.Gateway)))
	name := kind.Name(string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(namespace))), string(ref.Name))
	return name, ptr.Deref(ref.Group, gatewayv1.GroupName) == gatewayv1.GroupName && kind.HasListeners()
}

// Attach finds where a route is served. It passes over the parents that are not ours.
func Attach(r *Route, objects Parents) (parents []Parent) {
	placed := 0
	for _, ref := range r.parents {
		name, isGateway := GatewayOf(ref, r.Name.Namespace)
		if !isGateway {
			continue
		}
		g := objects.Gateway(name)
		if g == nil {
			continue
		}
		parent := Parent{Ref: ref}
		parent.Placements, parent.Refusal = g.place(r, ref, objects)
		if placed += len(parent.Placements); placed > maxPlacements {
			parent = Parent{Ref: ref, Refusal: problem.New(problem.UnsupportedValue, "the route has more than %d hostnames, counting them for each listener", maxPlacements)}
		}
		parents = append(parents, parent)
	}
	return parents
}

// Placements returns those of all parents, each once.
func Placements(parents []Parent) (all []route.Placement) {
	for _, parent := range parents {
		for _, at := range parent.Placements {
			if !slices.Contains(all, at) {
				all = append(all, at)
			}
		}
	}
	return all
}

func (g *Gateway) place(r *Route, ref gatewayv1.ParentReference, objects Parents) (placements []route.Placement, refusal *problem.Problem) {
	hostnames, refusal := r.readHostnames()
	if refusal != nil {
		return nil, refusal
	}
	namespace := labelsOf(r.Name.Namespace, objects.NamespaceLabels(r.Name.Namespace))
	var forbidden *problem.Problem
	admitted := false
	for _, l := range g.Listeners {
		if (ref.SectionName != nil && string(*ref.SectionName) != l.Name) || (ref.Port != nil && *ref.Port != int32(l.Port.Number)) {
			continue
		}
		if why := l.whyForbidden(owner.KindOf(r.Name), namespace); why != "" {
			forbidden = cmp.Or(forbidden, fault(gatewayv1.RouteReasonNotAllowedByListeners, "listener %s %s", l.Name, why))
			continue
		}
		admitted = true
		for _, domain := range intersection(l.Hostname, hostnames) {
			placements = append(placements, route.Placement{Listener: l.Listener, Domain: domain})
		}
	}
	switch {
	case len(placements) > 0:
		return placements, nil
	case admitted:
		return nil, fault(gatewayv1.RouteReasonNoMatchingListenerHostname, "no listener that admits the route has any of its hostnames")
	default:
		return nil, cmp.Or(forbidden, fault(gatewayv1.RouteReasonNoMatchingParent, "%s has no listener with that sectionName and port", owner.Describe(g.Name)))
	}
}

func (l Listener) whyForbidden(kind owner.Kind, namespace labels.Set) string {
	switch {
	case l.Refusal != nil:
		return "is not accepted; the status of " + owner.Describe(l.Gateway) + " says why"
	case !slices.Contains(l.kinds, kind):
		return "admits no " + string(kind)
	case !l.namespaces.Matches(namespace):
		return "admits only routes from namespaces with the labels " + cmp.Or(l.namespaces.String(), "of a selector, and has none")
	default:
		return ""
	}
}

// readHostnames returns * for a route that has none.
func (r *Route) readHostnames() (hostnames []string, refusal *problem.Problem) {
	if len(r.hostnames) == 0 {
		return []string{"*"}, nil
	}
	for _, written := range r.hostnames {
		hostname, valid := readHostname(written)
		if !valid || hostname == "*" {
			return nil, problem.New(problem.UnsupportedValue, "the hostname %s is not a DNS name, with or without a leading *.", typed.Quote(string(written)))
		}
		hostnames = append(hostnames, hostname)
	}
	return hostnames, nil
}

// intersection returns the narrower of a listener's hostname and each of a route's, where one covers the other.
func intersection(listener string, hostnames []string) (domains []string) {
	for _, hostname := range hostnames {
		if hosts.Covers(listener, hostname) {
			domains = append(domains, hostname)
		} else if hosts.Covers(hostname, listener) {
			domains = append(domains, listener)
		}
	}
	slices.Sort(domains)
	return slices.Compact(domains)
}
