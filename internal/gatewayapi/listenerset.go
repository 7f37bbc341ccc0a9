package gatewayapi

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// A ListenerSet has listeners as a Gateway has, the same status for them, and routes attach to it alike. So it is read into a Gateway too, whose Parent has its ports.

// AsGateway returns a ListenerSet's metadata, listeners and status in a Gateway's shape.
func AsGateway(set *gatewayv1.ListenerSet) *gatewayv1.Gateway {
	g := &gatewayv1.Gateway{ObjectMeta: set.ObjectMeta, Status: gatewayv1.GatewayStatus{Conditions: set.Status.Conditions}}
	for _, l := range set.Spec.Listeners {
		g.Spec.Listeners = append(g.Spec.Listeners, gatewayv1.Listener(l))
	}
	for _, l := range set.Status.Listeners {
		g.Status.Listeners = append(g.Status.Listeners, gatewayv1.ListenerStatus(l))
	}
	return g
}

// SetWithStatus is the reverse, for a status.
func SetWithStatus(set *gatewayv1.ListenerSet, status gatewayv1.GatewayStatus) *gatewayv1.ListenerSet {
	next := *set
	next.Status = gatewayv1.ListenerSetStatus{Conditions: status.Conditions}
	for _, l := range status.Listeners {
		next.Status.Listeners = append(next.Status.Listeners, gatewayv1.ListenerEntryStatus(l))
	}
	return &next
}

// ParentOf returns the owner's name of a ListenerSet's Gateway. It is empty if the parent is of another kind.
func ParentOf(set *gatewayv1.ListenerSet) types.NamespacedName {
	ref := set.Spec.ParentRef
	name, known := GatewayOf(gatewayv1.ParentReference{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}, set.Namespace)
	if !known || owner.KindOf(name) != owner.Gateway {
		return types.NamespacedName{}
	}
	return name
}

// SetObjects gives the reading of ListenerSets what they depend on.
type SetObjects interface {
	GatewayObjects
	// NamespaceLabels returns nil for a namespace that has not been seen.
	NamespaceLabels(namespace string) map[string]string
	// Holder returns whoever has the strongest claim to a host on the public ports.
	Holder(host string) types.NamespacedName
}

// Join reads the ListenerSets that name the Gateway, which must be the oldest first. Of two listeners that conflict, the earlier is served.
func (g *Gateway) Join(written *gatewayv1.Gateway, sets []*gatewayv1.ListenerSet, objects SetObjects, cfg *config.Config) {
	allowed := ptr.Deref(ptr.Deref(written.Spec.AllowedListeners, gatewayv1.AllowedListeners{}).Namespaces, gatewayv1.ListenerNamespaces{})
	namespaces, err := selectorOf(gatewayv1.RouteNamespaces{From: cmp.Or(allowed.From, new(gatewayv1.NamespacesFromNone)), Selector: allowed.Selector}, written.Namespace)
	taken := takenListeners{map[uint16]bool{}, map[hostOnPort]bool{}}
	for _, l := range g.Listeners {
		taken.add(l)
	}
	for _, each := range sets {
		set := &Gateway{Name: owner.ListenerSet.Name(each.Namespace, each.Name), Parent: g.Name, Space: g.Space}
		switch {
		case err != nil || !namespaces.Matches(labelsOf(each.Namespace, objects.NamespaceLabels(each.Namespace))):
			set.Refusal = fault(gatewayv1.ListenerSetReasonNotAllowed, "the allowedListeners of %s do not admit namespace %q", owner.Describe(g.Name), each.Namespace)
		case g.Refusal != nil:
			set.Refusal = fault(gatewayv1.ListenerSetReasonParentNotAccepted, "%s is not accepted; its status says why", owner.Describe(g.Name))
		case each.Annotations[source.UndecodableAnnotation] != "":
			set.Refusal = fault(gatewayv1.ListenerSetReasonInvalid, "%s", each.Annotations[source.UndecodableAnnotation])
		case len(each.Spec.Listeners) == 0 || len(each.Spec.Listeners) > maxListeners:
			set.Refusal = fault(gatewayv1.ListenerSetReasonInvalid, "a ListenerSet needs from 1 to %d listeners", maxListeners)
		}
		for _, entry := range each.Spec.Listeners[:min(len(each.Spec.Listeners), maxListeners)] {
			spec := gatewayv1.Listener(entry)
			l := set.readListener(spec, written)
			l.Refusal = cmp.Or(set.Refusal, taken.conflictOf(l, spec), l.Refusal)
			if l.Refusal == nil && g.Space == envoy.SharedSpace {
				l.Refusal = set.claim(l, spec, objects, cfg)
			}
			if l.Refusal == nil && l.Port.TLS {
				l.readCertificates(spec.TLS, objects, cfg)
			}
			set.Listeners = append(set.Listeners, l)
		}
		set.refuseConflicts()
		for _, l := range set.Listeners {
			taken.add(l)
		}
		g.Sets = append(g.Sets, set)
	}
}

func labelsOf(namespace string, stored map[string]string) labels.Set {
	return labels.Merge(stored, labels.Set{corev1.LabelMetadataName: namespace})
}

type hostOnPort struct {
	hostname string
	port     uint16
}

// takenListeners are those that are served so far. A Gateway may have thousands.
type takenListeners struct {
	// tls says of each port whether it speaks that.
	tls   map[uint16]bool
	hosts map[hostOnPort]bool
}

func (t takenListeners) add(l Listener) {
	if l.Refusal == nil {
		t.tls[l.Port.Number], t.hosts[hostOnPort{l.Hostname, l.Port.Number}] = l.Port.TLS, true
	}
}

// conflictOf does not name the other listener, which may be another tenant's.
func (t takenListeners) conflictOf(l Listener, spec gatewayv1.Listener) *problem.Problem {
	switch tls, inUse := t.tls[l.Port.Number]; {
	case inUse && (tls != l.Port.TLS || (!tls && spec.Protocol != gatewayv1.HTTPProtocolType)):
		return fault(gatewayv1.ListenerReasonProtocolConflict, "a listener of the Gateway, or of an older ListenerSet, has another protocol on the same port")
	case t.hosts[hostOnPort{l.Hostname, l.Port.Number}]:
		return fault(gatewayv1.ListenerReasonHostnameConflict, "a listener of the Gateway, or of an older ListenerSet, has the same port and hostname")
	default:
		return nil
	}
}

// claim asks for the hostname of a ListenerSet's listener on the public ports. It says why not, if that would change a host which is another's.
func (g *Gateway) claim(l Listener, spec gatewayv1.Listener, objects SetObjects, cfg *config.Config) *problem.Problem {
	if forbidden := hosts.Check(l.Hostname, l.Hostname, g.Name.Namespace, cfg.ClusterDomain); forbidden != nil {
		return fault(gatewayv1.ListenerReasonUnsupportedValue, "%s", forbidden.Message)
	}
	holder := objects.Holder(l.Hostname)
	g.claims = append(g.claims, l.Hostname)
	switch kind := owner.KindOf(holder); {
	case l.Hostname == "*":
		return fault(gatewayv1.ListenerReasonUnsupportedValue, "on the shared Gateway, a ListenerSet's listener needs a hostname")
	case spec.TLS != nil && len(spec.TLS.CertificateRefs) > 1:
		return fault(gatewayv1.ListenerReasonUnsupportedValue, "on the shared Gateway, a ListenerSet's listener has one certificate")
	case holder.Name != "" && (kind == owner.Ingress || kind == owner.Host):
		return fault(gatewayv1.ListenerReasonHostnameConflict, "host %q belongs to %s", l.Hostname, owner.Describe(holder))
	case spec.TLS == nil || !strings.HasPrefix(l.Hostname, "*") || cfg.PublicCertificate.Name == "":
		return nil
	}
	if usual, _ := objects.Certificate(cfg.PublicCertificate); usual != nil && slices.ContainsFunc(usual.Names(), func(name string) bool { return strings.EqualFold(name, l.Hostname) }) {
		return fault(gatewayv1.ListenerReasonHostnameConflict, "the default certificate is for %s, so leave out tls", l.Hostname)
	}
	return nil
}
