package gatewayapi

import (
	"cmp"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
)

// Outcome is what has come of a route.
type Outcome struct {
	Parents  []Parent
	Problems []problem.Problem
	Faults   Faults
}

// With returns the outcome after something has happened to the route at one of its placements. Unless
// that is only a notice, it is not served there, and a parent that is left with no placement does not accept it.
func (o Outcome) With(at route.Placement, p problem.Problem) Outcome {
	if p.Reason.Severity() > problem.Notice {
		o.Parents = slices.Clone(o.Parents)
		for i, parent := range o.Parents {
			left := slices.DeleteFunc(slices.Clone(parent.Placements), func(other route.Placement) bool { return other == at })
			if o.Parents[i].Placements = left; len(left) == 0 {
				o.Parents[i].Refusal = cmp.Or(parent.Refusal, &p)
			}
		}
	}
	problems := problem.List(slices.Clip(o.Problems))
	problems.Add(p)
	o.Problems = problems
	return o
}

// Listeners returns those that have accepted the route, each once.
func (o Outcome) Listeners() (all []route.Listener) {
	for _, parent := range o.Parents {
		for _, at := range parent.Placements {
			if o.Faults != AllRules && !slices.Contains(all, at.Listener) {
				all = append(all, at.Listener)
			}
		}
	}
	return all
}

// Fault returns the reason of the first of the Findings that is no notice. It is empty for a route that is served whole.
func (o Outcome) Fault() problem.Reason {
	for _, p := range o.Findings() {
		if p.Reason.Severity() > problem.Notice {
			return p.Reason
		}
	}
	return ""
}

// unresolvedReasons has the API's reason for each of ours that is about a reference.
var unresolvedReasons = map[problem.Reason]gatewayv1.RouteConditionReason{
	problem.ServiceMissing: gatewayv1.RouteReasonBackendNotFound, problem.PortMissing: gatewayv1.RouteReasonBackendNotFound,
	problem.TargetMissing: gatewayv1.RouteReasonBackendNotFound, problem.SecretMissing: gatewayv1.RouteReasonBackendNotFound,
	problem.RefNotPermitted: gatewayv1.RouteReasonRefNotPermitted, problem.ForbiddenBackend: gatewayv1.RouteReasonRefNotPermitted,
	problem.InvalidKind: gatewayv1.RouteReasonInvalidKind, problem.UnsupportedProtocol: gatewayv1.RouteReasonUnsupportedProtocol,
}

// sorted returns the problems with references, the other faults and the notices, each as one. Any may be nil.
func (o Outcome) sorted() (unresolved, invalid, notice *problem.Problem) {
	var parts [3][]problem.Problem
	for _, p := range o.Problems {
		if reason, known := unresolvedReasons[p.Reason]; known {
			parts[0] = append(parts[0], *fault(reason, "%s", p.Message))
		} else if p.Reason.Severity() > problem.Notice {
			parts[1] = append(parts[1], *fault(gatewayv1.RouteReasonUnsupportedValue, "%s", p.Message))
		} else {
			parts[2] = append(parts[2], p)
		}
	}
	return problem.Join(parts[0]), problem.Join(parts[1]), problem.Join(parts[2])
}

// refusalBy says why one of the Parents does not accept the route, if it does not. A bad annotation is no
// such reason while any rule is served, since tools such as external-dns drop the hosts of a route that is not accepted.
func (o Outcome) refusalBy(parent Parent) *problem.Problem {
	if _, invalid, _ := o.sorted(); parent.Refusal == nil && o.Faults == AllRules {
		return invalid
	}
	return parent.Refusal
}

// StatusWith returns the route's status with an outcome in place of a controller's earlier one. Other controllers' parents stay as they are.
func (r *Route) StatusWith(o Outcome, controller gatewayv1.GatewayController) gatewayv1.RouteStatus {
	unresolved, invalid, notice := o.sorted()
	isOf := func(ref gatewayv1.ParentReference) func(gatewayv1.RouteParentStatus) bool {
		return func(s gatewayv1.RouteParentStatus) bool {
			return s.ControllerName == controller && reflect.DeepEqual(s.ParentRef, ref)
		}
	}
	// Each entry keeps its place, or two controllers would reorder each other's for ever.
	all := slices.DeleteFunc(append([]gatewayv1.RouteParentStatus{}, r.Status.Parents...), func(s gatewayv1.RouteParentStatus) bool {
		return s.ControllerName == controller && !slices.ContainsFunc(o.Parents, func(p Parent) bool { return isOf(p.Ref)(s) })
	})
	for _, parent := range o.Parents {
		i := slices.IndexFunc(all, isOf(parent.Ref))
		if i < 0 {
			i, all = len(all), append(all, gatewayv1.RouteParentStatus{ParentRef: parent.Ref, ControllerName: controller})
		}
		c, refusal := conditionsOver(all[i].Conditions, r.Meta.Generation), o.refusalBy(parent)
		if c.setUnless(accepted, refusal); refusal == nil && notice != nil {
			c.set(accepted, true, accepted, notice.Message)
		}
		c.setUnless(resolvedRefs, unresolved)
		switch {
		case refusal != nil || invalid == nil:
			meta.RemoveStatusCondition(&c.all, partiallyInvalid)
		case o.Faults == SomeRules: // The API asks for these first words.
			c.set(partiallyInvalid, true, string(invalid.Reason), "Dropped Rule: "+invalid.Message)
		default:
			c.set(partiallyInvalid, true, string(invalid.Reason), invalid.Message)
		}
		all[i].Conditions = c.all
	}
	return gatewayv1.RouteStatus{Parents: all}
}

// Acceptances returns that condition of each parent that a controller has recorded.
func (r *Route) Acceptances(controller gatewayv1.GatewayController) (all []metav1.Condition) {
	for _, parent := range r.Status.Parents {
		if c := meta.FindStatusCondition(parent.Conditions, accepted); c != nil && parent.ControllerName == controller {
			all = append(all, *c)
		}
	}
	return all
}

// Findings returns the refusals of the parents, and then the problems.
func (o Outcome) Findings() (all problem.List) {
	for _, parent := range o.Parents {
		if parent.Refusal != nil {
			all.Add(*parent.Refusal)
		}
	}
	all.Add(o.Problems...)
	return all
}
