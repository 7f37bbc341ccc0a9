package controller

import (
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

func guarded(ing *v1alpha1.Ingress) *v1alpha1.Ingress {
	ing.Annotations["kourier.knative.dev/allow-source-ranges"] = "192.0.2.0/24"
	return ing
}

// copyOf returns the Ingress of a DomainMapping into which Serving has copied the path to a revision.
func copyOf(revision string) *v1alpha1.Ingress {
	ing := ns.Ingress("copy", fixture.Rule([]string{prize}, ns.To(revision)))
	ing.Labels = map[string]string{"serving.knative.dev/domainMappingUID": "1"}
	return ing
}

func TestACopyOutlastsItsRoutesRolloutButNotItsRoute(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		wantAdmitted := func(who netip.Addr, want bool) {
			t.Helper()
			reached := simulation{r.objects, r.virtualHosts()}.send(caller{address: who}, envoy.PublicHTTP, prize, "/", 3)
			fixture.Equal(t, "admitted from "+who.String(), len(reached) > 0, want)
		}
		r.start().apply(ns.Route("byhand", ns.To("a")))
		r.apply(copyOf("a"))
		elapse(time.Minute)
		wantAdmitted(outsider, true)
		r.apply(ns.Route("byhand", ns.To("b"))) // A rollout that is undone does not shorten the next one's wait.
		r.apply(ns.Route("byhand", ns.To("a")))
		elapse(rolloutLimit * 3 / 4)
		moved := guarded(ns.Route("byhand", ns.To("b")))
		r.apply(moved)
		elapse(rolloutLimit / 2)
		wantAdmitted(insider, true)
		wantAdmitted(outsider, false)
		moved = moved.DeepCopy()
		moved.Labels["edited"] = "yes" // This does not lengthen the wait.
		r.apply(moved)
		elapse(rolloutLimit * 3 / 4)
		wantAdmitted(insider, false)
		r.apply(copyOf("b"))
		wantAdmitted(insider, true)

		r.drop(moved)
		wantAdmitted(insider, false)
		elapse(status.Patience)
		r.wantState(t, copyOf("b"), corev1.ConditionUnknown, "TargetMissing", "no Route leads to the revision ns/b")
	})
}

func TestAGuardSaysSoWhileItCoversNothing(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		target := guarded(ns.Route("target", ns.To("a")))
		target.Spec.Rules = target.Spec.Rules[:1]
		r.start(back).apply(target)
		site := ns.Route("site", ns.To("b"))
		site.Annotations["kourier.knative.dev/paths"] = "/api=target"
		for _, user := range []*v1alpha1.Ingress{mapping(prize), site} {
			r.wantState(t, target, corev1.ConditionTrue, "GuardUnused", "protect-cluster-local")
			r.apply(user)
			r.wantReady(t, target)
			r.drop(user)
		}
		target.Annotations["kourier.knative.dev/protect-cluster-local"] = "true"
		r.apply(target)
		r.wantReady(t, target)
	})
}

func TestExplainDescribesWhatIsServedWhileTheObjectsAreAhead(t *testing.T) {
	target := guarded(ns.Route("target", ns.To("a")))
	for name, c := range map[string]struct {
		ing    *v1alpha1.Ingress
		paused bool
		change func(*replica)
	}{
		"it is deleted":               {site("s", "a", prize), true, func(r *replica) { r.drop(site("s", "a", prize)) }},
		"its target is deleted":       {mapping(prize), true, func(r *replica) { r.drop(target) }},
		"its Route loses its guard":   {copyOf("a"), true, func(r *replica) { r.apply(ns.Route("target", ns.To("a"))) }},
		"its Route has left it there": {copyOf("a"), false, func(r *replica) { r.apply(guarded(ns.Route("target", ns.To("b")))) }},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				explained := func() (outcomes string) {
					for _, client := range []netip.Addr{insider, outsider} {
						outcomes += fixture.Must(explain.Explain(t.Context(), r, explain.Request{URL: prize, Client: client})).Outcome + "; "
					}
					return outcomes
				}
				r.start(back).apply(target)
				r.apply(c.ing)
				elapse(time.Minute)
				before := explained()
				if c.paused {
					r.Lagging(source.Services, nil)
				}
				c.change(r)
				fixture.Equal(t, "the outcomes", explained(), before)
				elapse(time.Minute)
			})
		})
	}
}
