package status

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/problem"
)

// countsDelay is how long a Gateway's status may have old counts of its routes. Each new route would otherwise cost a second write.
const countsDelay = 500 * time.Millisecond

// GatewayFacts are what a Gateway's status is judged from.
type GatewayFacts struct {
	// For a ListenerSet, Object is what gatewayapi.AsGateway makes of Set.
	Object *gatewayv1.Gateway
	Set    *gatewayv1.ListenerSet
	Read   *gatewayapi.Gateway
	// Progress has something Waiting if no probe could tell. If its reason is Pending, that is likely to pass in a moment.
	gatewayapi.Progress
}

// JudgeGateway is Judge for a Gateway that this replica leads. Like an Ingress, one whose status has it proved is not probed again.
func (r *Reporter) JudgeGateway(f GatewayFacts) {
	p := r.progressOf(f.Read.Name)
	p.stopTimer()
	if f.Waiting != nil || p.proved || f.Read.IsProved(f.Object) {
		p.stopProbing()
	} else if waiting, passed := r.askProbes(p); !passed {
		f.Waiting = problem.New(problem.Reason(gatewayv1.GatewayReasonPending), "%s", waiting.Message)
	} else {
		p.stopProbing()
		p.proved = true
	}

	next := *f.Object
	if next.Status = f.Read.Status(f.Object, f.Progress); equality.Semantic.DeepEqual(next.Status, f.Object.Status) {
		if p.wrongSince = (time.Time{}); p.probe == nil {
			r.Forget(p.name)
		}
		return
	}
	if p.wrongSince.IsZero() {
		p.wrongSince = time.Now()
	}
	if wait := time.Until(p.wrongSince.Add(patienceFor(f, next.Status))); wait > 0 {
		p.timer = time.AfterFunc(wait, func() { r.Revisit(p.name) })
		return
	}
	p.wrongSince = time.Time{}
	if f.Set != nil {
		r.Writer.WriteAPIStatus(gatewayapi.SetWithStatus(f.Set, next.Status))
	} else {
		r.Writer.WriteAPIStatus(&next)
	}
}

func patienceFor(f GatewayFacts, next gatewayv1.GatewayStatus) time.Duration {
	sameButForCounts := func(a, b gatewayv1.ListenerStatus) bool {
		a.AttachedRoutes = b.AttachedRoutes
		return equality.Semantic.DeepEqual(a, b)
	}
	recorded := f.Object.Status
	switch {
	case f.Waiting != nil && f.Waiting.Reason == problem.Reason(gatewayv1.GatewayReasonPending):
		return Patience
	case slices.EqualFunc(next.Listeners, recorded.Listeners, sameButForCounts) && equality.Semantic.DeepEqual(next.Addresses, recorded.Addresses):
		return countsDelay
	default:
		return 0
	}
}

// PlaceIn is PlaceOf for a Gateway or a route, by each Accepted condition that we have written for it.
func PlaceIn(acceptances ...metav1.Condition) Place {
	place := Undecided
	for _, accepted := range acceptances {
		if accepted.Status == metav1.ConditionTrue {
			return Placed
		} else if accepted.Reason == string(problem.GatewaysFull) {
			place = Refused
		}
	}
	return place
}
