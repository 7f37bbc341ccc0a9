package gatewayapi

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
)

// conditions writes ours over those that an object has. Any others stay, and so does the time of one whose status is as it was.
type conditions struct {
	all        []metav1.Condition
	generation int64
}

func conditionsOver(recorded []metav1.Condition, generation int64) *conditions {
	return &conditions{slices.Clone(recorded), generation}
}

func (c *conditions) set(kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&c.all, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: c.generation})
}

// setUnless sets a condition that holds, with its own name as the reason, unless something stands against it.
func (c *conditions) setUnless(kind string, against *problem.Problem) {
	if against == nil {
		c.set(kind, true, kind, "")
	} else {
		c.set(kind, false, string(against.Reason), against.Message)
	}
}

// The types of conditions, which are the same for every kind that has them.
const (
	accepted         = string(gatewayv1.GatewayConditionAccepted)
	programmed       = string(gatewayv1.GatewayConditionProgrammed)
	resolvedRefs     = string(gatewayv1.ListenerConditionResolvedRefs)
	conflicted       = string(gatewayv1.ListenerConditionConflicted)
	partiallyInvalid = string(gatewayv1.RouteConditionPartiallyInvalid)
)

// ClassStatus is for a GatewayClass that names our controller.
func ClassStatus(class *gatewayv1.GatewayClass) gatewayv1.GatewayClassStatus {
	c := conditionsOver(class.Status.Conditions, class.Generation)
	c.setUnless(accepted, checkClass(class))
	status := gatewayv1.GatewayClassStatus{Conditions: c.all}
	for _, name := range slices.Sorted(slices.Values(Features)) {
		status.SupportedFeatures = append(status.SupportedFeatures, gatewayv1.SupportedFeature{Name: gatewayv1.FeatureName(name)})
	}
	return status
}

// OrphanStatus is for a Gateway that was ours and has lost its class, or such a ListenerSet that has lost its Gateway.
func OrphanStatus(object *gatewayv1.Gateway, parent types.NamespacedName) gatewayv1.GatewayStatus {
	c := conditionsOver(object.Status.Conditions, object.Generation)
	why := fault(gatewayv1.GatewayReasonPending, "%s does not exist, or has no class, so nothing is served", owner.Describe(parent))
	if owner.KindOf(parent) == owner.GatewayClass {
		why = fault(gatewayv1.GatewayReasonPending, "%s does not exist, so nothing is served", owner.Describe(parent))
	}
	c.setUnless(accepted, why)
	c.setUnless(programmed, why)
	return gatewayv1.GatewayStatus{Conditions: c.all}
}

// Progress is what a Gateway's status depends on, besides its spec.
type Progress struct {
	Addresses []gatewayv1.GatewayStatusAddress
	// Attached counts the accepted routes of each listener, by its name.
	Attached map[string]int32
	// Waiting is why gateways are not known to serve the usable listeners. Its reason is one of a Gateway's.
	Waiting *problem.Problem
}

// Status returns what is to replace that of the object which the Gateway was read from.
func (g *Gateway) Status(object *gatewayv1.Gateway, progress Progress) gatewayv1.GatewayStatus {
	status, isSet := gatewayv1.GatewayStatus{}, g.Parent.Name != ""
	if !isSet {
		status.Addresses = progress.Addresses
	}
	if object.Spec.AllowedListeners != nil { // An older CRD has neither field.
		status.AttachedListenerSets = new(int32(len(slices.DeleteFunc(slices.Clone(g.Sets), func(set *Gateway) bool { return !set.isUsable() }))))
	}
	var refused []string
	for _, l := range g.Listeners {
		status.Listeners = append(status.Listeners, l.status(object, progress))
		if l.Refusal != nil {
			refused = append(refused, l.Name)
		}
	}
	c := conditionsOver(object.Status.Conditions, object.Generation)
	if c.setUnless(accepted, g.Refusal); g.Refusal == nil && len(refused) > 0 {
		c.set(accepted, len(refused) < len(g.Listeners), string(gatewayv1.GatewayReasonListenersNotValid), "these listeners are not accepted: "+strings.Join(refused, ", "))
	}
	switch {
	case isSet && !g.isUsable():
		why := cmp.Or(g.Refusal, fault(gatewayv1.ListenerSetReasonListenersNotValid, "none of its listeners can be served"))
		c = conditionsOver(object.Status.Conditions, object.Generation)
		c.setUnless(accepted, why)
		c.setUnless(programmed, why)
	case !g.isUsable():
		c.setUnless(programmed, fault(gatewayv1.GatewayReasonInvalid, "none of its listeners can be served"))
	case progress.Waiting == nil && len(progress.Addresses) == 0:
		c.setUnless(programmed, fault(gatewayv1.GatewayReasonAddressNotAssigned, "its Service, in the gateways' namespace, has no address yet"))
	default:
		c.setUnless(programmed, progress.Waiting)
	}
	status.Conditions = c.all
	return status
}

func (g *Gateway) isUsable() bool { return slices.ContainsFunc(g.Listeners, Listener.IsUsable) }

// noDefault is no fault of the Gateway's, so it is not among its Problems.
var noDefault = &problem.Problem{Message: "it has no tls.certificateRefs, and config-kourier names no default certificate"}

func (l Listener) status(object *gatewayv1.Gateway, progress Progress) gatewayv1.ListenerStatus {
	status := gatewayv1.ListenerStatus{Name: gatewayv1.SectionName(l.Name), AttachedRoutes: progress.Attached[l.Name]}
	for _, kind := range l.kinds {
		status.SupportedKinds = append(status.SupportedKinds, gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: gatewayv1.Kind(kind)})
	}
	c := conditionsOver(l.recorded(object), object.Generation)
	c.setUnless(accepted, l.Refusal)
	c.setUnless(resolvedRefs, l.Unresolved)
	conflicts := l.Refusal != nil && strings.HasSuffix(string(l.Refusal.Reason), "Conflict")
	if conflicts {
		c.set(conflicted, true, string(l.Refusal.Reason), l.Refusal.Message)
	} else {
		c.set(conflicted, false, string(gatewayv1.ListenerReasonNoConflicts), "")
	}
	switch {
	case conflicts:
		c.setUnless(programmed, l.Refusal)
	case !l.IsUsable():
		c.setUnless(programmed, fault(gatewayv1.ListenerReasonInvalid, "%s", cmp.Or(l.Refusal, l.Unresolved, noDefault).Message))
	case progress.Waiting != nil:
		c.setUnless(programmed, fault(gatewayv1.ListenerReasonPending, "%s", progress.Waiting.Message))
	default:
		c.setUnless(programmed, nil)
	}
	status.Conditions = c.all
	return status
}

func (l Listener) recorded(object *gatewayv1.Gateway) []metav1.Condition {
	for _, status := range object.Status.Listeners {
		if string(status.Name) == l.Name {
			return status.Conditions
		}
	}
	return nil
}

// IsProved reports whether an object's status says, for its generation, that gateways serve each usable listener.
func (g *Gateway) IsProved(object *gatewayv1.Gateway) bool {
	return !slices.ContainsFunc(g.Listeners, func(l Listener) bool {
		c := meta.FindStatusCondition(l.recorded(object), programmed)
		return l.IsUsable() && (c == nil || c.Status != metav1.ConditionTrue || c.ObservedGeneration != object.Generation)
	})
}

// Recorded returns those two conditions of a Gateway's status, whichever generation they are about. One that is not there is empty.
func Recorded(object *gatewayv1.Gateway) (isAccepted, isProgrammed metav1.Condition) {
	find := func(kind string) metav1.Condition {
		return ptr.Deref(meta.FindStatusCondition(object.Status.Conditions, kind), metav1.Condition{})
	}
	return find(accepted), find(programmed)
}

// Problems returns what is wrong with the Gateway's spec.
func (g *Gateway) Problems() (problems problem.List) {
	if g.Refusal != nil {
		return problem.List{*g.Refusal}
	}
	for _, l := range g.Listeners {
		if p := cmp.Or(l.Refusal, l.Unresolved); p != nil {
			problems.Addf(p.Reason, "listener %s: %s", l.Name, p.Message)
		}
	}
	return problems
}

// Summary puts the status of a Gateway, a ListenerSet or a route in one line, for a log. It is empty if there is none.
func Summary(object metav1.Object) string {
	if set, is := object.(*gatewayv1.ListenerSet); is {
		object = AsGateway(set)
	}
	var all []metav1.Condition
	good := accepted
	if gateway, is := object.(*gatewayv1.Gateway); is {
		all, good = slices.Clone(gateway.Status.Conditions), programmed
		for _, l := range gateway.Status.Listeners {
			all = append(all, l.Conditions...)
		}
	} else if r := RouteOf(object); r != nil {
		for _, parent := range r.Status.Parents {
			all = append(all, parent.Conditions...)
		}
	}
	if len(all) == 0 {
		return ""
	}
	parts := []string{good}
	if !meta.IsStatusConditionTrue(all, good) {
		parts[0] = "not " + good
	}
	for _, c := range all {
		if c.Message != "" && !slices.Contains(parts, c.Message) {
			parts = append(parts, c.Message)
		}
	}
	return strings.Join(parts, "; ")
}
