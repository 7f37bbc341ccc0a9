package gatewayapi

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

const maxListeners = 64

// GatewayObjects gives the reading of a Gateway what it refers to.
type GatewayObjects interface {
	Grants
	// Certificate returns what certificate.Parse makes of a Secret, or an earlier certificate with a problem that says why.
	Certificate(secret types.NamespacedName) (*certificate.Certificate, *problem.Problem)
}

// Gateway is one of our classes', or a ListenerSet of such a one, as it has been read.
type Gateway struct {
	// Name is an owner's name.
	Name  types.NamespacedName
	Space envoy.Space
	// Refusal is why none of it is served. Every listener then has the same.
	Refusal   *problem.Problem
	Listeners []Listener
	// Sets are a Gateway's, the oldest first. Parent is a ListenerSet's Gateway, and claims are the hostnames that it asks for on the public ports.
	Sets   []*Gateway
	Parent types.NamespacedName
	claims []string
}

// everyListener has those of the Sets too.
func (g *Gateway) everyListener() (all []*Listener) {
	for _, each := range slices.Concat([]*Gateway{g}, g.Sets) {
		for i := range each.Listeners {
			all = append(all, &each.Listeners[i])
		}
	}
	return all
}

// Listener is one of a Gateway's.
type Listener struct {
	route.Listener
	// Refusal is why it is not served, and takes no routes.
	Refusal *problem.Problem
	// Unresolved is about a certificate or a kind of route that it names.
	Unresolved *problem.Problem
	// Certificates are by the server names that get them.
	Certificates map[string]*certificate.Certificate
	// lacksCertificate means that it takes routes, but no handshake of its own.
	lacksCertificate bool
	// secrets are those that it may name. awaitsSecret means that one is yet to be read.
	secrets      []types.NamespacedName
	awaitsSecret bool
	kinds        []owner.Kind
	// namespaces chooses, by their labels, those whose routes it admits.
	namespaces labels.Selector
}

// IsUsable reports whether clients can reach the listener's routes.
func (l Listener) IsUsable() bool { return l.Refusal == nil && !l.lacksCertificate }

// ID stands for a Gateway in the names of its Service and its tables. It is long enough that nobody can find a name with another's.
func ID(gateway types.NamespacedName) string { return route.Digest(gateway.String(), 8) }

// ReadGateway takes a Gateway whose class names our controller.
func ReadGateway(written *gatewayv1.Gateway, class *gatewayv1.GatewayClass, objects GatewayObjects, cfg *config.Config) *Gateway {
	g := &Gateway{Name: owner.Gateway.Name(written.Namespace, written.Name), Refusal: checkGateway(written, class)}
	if _, name := owner.Split(g.Name); !IsShared(name, cfg.Environment) {
		g.Space = envoy.NewSpace(ID(name))
	} else if asked := written.Spec.Infrastructure; asked != nil && len(asked.Annotations) > 0 { // They may be meant to make it private.
		g.Refusal = cmp.Or(g.Refusal, fault(gatewayv1.GatewayReasonInvalid, "the shared Gateway has no Service of its own; put spec.infrastructure.annotations on the Service %s", config.PublicService))
	}
	for _, spec := range written.Spec.Listeners[:min(len(written.Spec.Listeners), maxListeners)] {
		l := g.readListener(spec, written)
		if l.Refusal = cmp.Or(g.Refusal, l.Refusal); l.Refusal == nil && l.Port.TLS {
			l.readCertificates(spec.TLS, objects, cfg)
		}
		g.Listeners = append(g.Listeners, l)
	}
	g.refuseConflicts()
	return g
}

// checkClass says why a GatewayClass is not accepted.
func checkClass(class *gatewayv1.GatewayClass) *problem.Problem {
	if class.Spec.ParametersRef != nil {
		return fault(gatewayv1.GatewayClassReasonInvalidParameters, "GatewayClass %s has a parametersRef, and Kourier's settings are in %s", class.Name, config.Name)
	}
	return nil
}

func checkGateway(written *gatewayv1.Gateway, class *gatewayv1.GatewayClass) *problem.Problem {
	spec := written.Spec
	// To serve on another address than the one that was asked for could make a private Gateway public.
	isChosen := func(address gatewayv1.GatewaySpecAddress) bool { return address.Value != "" }
	switch {
	case written.Annotations[source.UndecodableAnnotation] != "":
		return fault(gatewayv1.GatewayReasonInvalid, "%s", written.Annotations[source.UndecodableAnnotation])
	case len(spec.Listeners) == 0 || len(spec.Listeners) > maxListeners:
		return fault(gatewayv1.GatewayReasonInvalid, "a Gateway needs from 1 to %d listeners", maxListeners)
	case slices.ContainsFunc(spec.Addresses, isChosen):
		return fault(gatewayv1.GatewayReasonUnsupportedAddress, "an address cannot be chosen in spec.addresses; ask the balancer for it in spec.infrastructure.annotations")
	case spec.Infrastructure != nil && spec.Infrastructure.ParametersRef != nil:
		return fault(gatewayv1.GatewayReasonInvalidParameters, "it has a parametersRef, and Kourier's settings are in %s", config.Name)
	default:
		return checkClass(class)
	}
}

// readListener takes the Gateway that has the ports.
func (g *Gateway) readListener(spec gatewayv1.Listener, of *gatewayv1.Gateway) (l Listener) {
	hostname, validName := readHostname(ptr.Deref(spec.Hostname, ""))
	port := envoy.Port{Space: g.Space, Number: uint16(spec.Port), TLS: spec.Protocol == gatewayv1.HTTPSProtocolType}
	l.Listener = route.Listener{Gateway: g.Name, Name: string(spec.Name), Hostname: hostname, Port: port}
	allowed := ptr.Deref(spec.AllowedRoutes, gatewayv1.AllowedRoutes{})
	if spec.Protocol != gatewayv1.HTTPProtocolType && !port.TLS {
		if len(allowed.Kinds) > 0 {
			l.Unresolved = fault(gatewayv1.ListenerReasonInvalidRouteKinds, "no kind of route is served over that protocol")
		}
		l.Refusal = fault(gatewayv1.ListenerReasonUnsupportedProtocol, "the protocol %s is not served: want HTTP or HTTPS", typed.Quote(string(spec.Protocol)))
		return l
	}
	l.readKinds(allowed.Kinds)
	var err error
	switch l.namespaces, err = selectorOf(ptr.Deref(allowed.Namespaces, gatewayv1.RouteNamespaces{}), g.Name.Namespace); {
	case err != nil:
		l.Refusal = fault(gatewayv1.ListenerReasonUnsupportedValue, "allowedRoutes.namespaces: %v", err)
	case !validName:
		l.Refusal = fault(gatewayv1.ListenerReasonUnsupportedValue, "the hostname %s is not a DNS name, with or without a leading *.", typed.Quote(string(*spec.Hostname)))
	case spec.Port < 1 || spec.Port > math.MaxUint16:
		l.Refusal = fault(gatewayv1.ListenerReasonPortUnavailable, "%d is not a port", spec.Port)
	case g.Space == envoy.SharedSpace && port.Number != envoy.UsualPort(port.Scheme()):
		l.Refusal = fault(gatewayv1.ListenerReasonPortUnavailable, "the shared Gateway has only HTTP on port 80 and HTTPS on port 443")
	case spec.TLS != nil && (!port.TLS || ptr.Deref(spec.TLS.Mode, gatewayv1.TLSModeTerminate) != gatewayv1.TLSModeTerminate):
		l.Refusal = fault(gatewayv1.ListenerReasonUnsupportedValue, "tls needs the protocol HTTPS, and the mode Terminate")
	case port.TLS && of.Spec.TLS != nil && of.Spec.TLS.Frontend != nil:
		l.Refusal = fault(gatewayv1.ListenerReasonUnsupportedValue, "tls.frontend asks for clients' certificates, which Kourier does not check")
	}
	return l
}

func (l *Listener) readKinds(written []gatewayv1.RouteGroupKind) {
	if len(written) == 0 {
		l.kinds = []owner.Kind{owner.HTTPRoute, owner.GRPCRoute}
	}
	for _, each := range written {
		switch kind := owner.Kind(each.Kind); {
		case !kind.IsRoute() || ptr.Deref(each.Group, gatewayv1.GroupName) != gatewayv1.GroupName:
			l.Unresolved = fault(gatewayv1.ListenerReasonInvalidRouteKinds, "the kind %s is not served: want HTTPRoute or GRPCRoute", typed.Quote(string(each.Kind)))
		case !slices.Contains(l.kinds, kind):
			l.kinds = append(l.kinds, kind)
		}
	}
}

func selectorOf(allowed gatewayv1.RouteNamespaces, own string) (labels.Selector, error) {
	switch from := ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame); from {
	case gatewayv1.NamespacesFromAll:
		return labels.Everything(), nil
	case gatewayv1.NamespacesFromNone:
		return labels.Nothing(), nil
	case gatewayv1.NamespacesFromSame:
		return labels.SelectorFromValidatedSet(labels.Set{corev1.LabelMetadataName: own}), nil
	case gatewayv1.NamespacesFromSelector: // Without a selector, this matches none.
		return metav1.LabelSelectorAsSelector(allowed.Selector)
	default:
		return nil, fmt.Errorf("from is %s: want Same, Selector or All", typed.Quote(string(from)))
	}
}

// refuseConflicts refuses both of two listeners that cannot be told apart, since the API picks no winner.
func (g *Gateway) refuseConflicts() {
	accepted := g.Accepted()
	for i := range g.Listeners {
		l, alike := &g.Listeners[i], 0
		for _, other := range accepted {
			samePort := other.Port.Number == l.Port.Number
			if samePort && other.Port.TLS != l.Port.TLS {
				l.Refusal = cmp.Or(l.Refusal, fault(gatewayv1.ListenerReasonProtocolConflict, "listener %s has another protocol on the same port", other.Name))
			} else if other.Name == l.Name || (samePort && other.Hostname == l.Hostname) {
				alike++
			}
		}
		if alike > 1 {
			l.Refusal = cmp.Or(l.Refusal, fault(gatewayv1.ListenerReasonHostnameConflict, "another listener has the same name, or the same port and hostname"))
		}
	}
}

// Accepted returns the listeners that take routes, with those of its Sets.
func (g *Gateway) Accepted() (accepted []route.Listener) {
	for _, l := range g.everyListener() {
		if l.Refusal == nil {
			accepted = append(accepted, l.Listener)
		}
	}
	return accepted
}

// Ports returns those of the Accepted listeners, by number. One whose certificate is missing counts, so that its Service keeps it.
func (g *Gateway) Ports() (ports []envoy.Port) {
	for _, l := range g.Accepted() {
		ports = append(ports, l.Port)
	}
	slices.SortFunc(ports, func(a, b envoy.Port) int { return cmp.Compare(a.Number, b.Number) })
	return slices.Compact(ports)
}

// Refuse has none of the Gateway served.
func (g *Gateway) Refuse(why problem.Problem) {
	g.Refusal = &why
	for i := range g.Listeners {
		g.Listeners[i].Refusal = &why
	}
	for _, set := range g.Sets {
		set.Refuse(*cmp.Or(set.Refusal, fault(gatewayv1.ListenerSetReasonParentNotAccepted, "%s is not accepted; its status says why", owner.Describe(g.Name))))
	}
}

// RefusePort refuses the listeners of a port that gateways cannot open.
func (g *Gateway) RefusePort(number uint16, why string) {
	for _, l := range g.everyListener() {
		if l.Port.Number == number {
			l.Refusal = cmp.Or(l.Refusal, fault(gatewayv1.ListenerReasonPortUnavailable, "%s", why))
		}
	}
}

// Claims returns the hosts that new Ingresses are kept from, sorted: those that a listener of the shared Gateway names exactly, or that a ListenerSet of it asks for.
func (g *Gateway) Claims() []string {
	claims := slices.DeleteFunc(slices.Clone(g.claims), func(hostname string) bool { return hostname == "*" || g.Refusal != nil })
	for _, l := range g.Listeners {
		if l.Refusal == nil && g.Space == envoy.SharedSpace && !strings.HasPrefix(l.Hostname, "*") {
			claims = append(claims, l.Hostname)
		}
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}
