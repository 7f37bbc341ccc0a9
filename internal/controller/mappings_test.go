package controller

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/status"
)

func mapping(host string) *v1alpha1.Ingress {
	ing := ns.DomainMapping(host, "target")
	ing.Spec.Rules[0].HTTP.Paths[0].Splits[0].ServiceName = back.Name
	return ing
}

func TestAMappingFollowsItsTarget(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		shop, target := mapping(prize), ns.Route("target", ns.To("a"))
		r.start(back).apply(shop)
		elapse(status.Patience)
		r.wantState(t, shop, corev1.ConditionUnknown, "TargetMissing", ns.LocalHost("target"))

		r.apply(target)
		r.wantRoute(t, prize, "ns/a")
		r.wantReady(t, shop)

		r.apply(ns.Route("target", ns.To("late")))
		r.wantRoute(t, prize, "ns/a")
		r.set(ns.Service("late"), ns.Slice("late", pod))
		r.wantRoute(t, prize, "ns/late")
		r.wantCounts(t, 3, 4) // The rollout costs the mapping no probe and no write.

		r.drop(target)
		r.wantRoute(t, prize, "")
		elapse(status.Patience)
		r.wantState(t, shop, corev1.ConditionUnknown, "TargetMissing", ns.LocalHost("target"))
	})
}

func TestATargetIsProbedThroughEveryMappingThatItHasNow(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		wantProbed := func(want ...string) {
			t.Helper()
			var got []string
			for target := range r.probes {
				for _, p := range target.Probes {
					if p.RoutesOnly {
						got = append(got, p.Host)
					}
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("the target is probed through %q, want %q", got, want)
			}
		}
		broken := withTLS(mapping("broken.test"), "absent")
		r.start(back, ns.Route("target", ns.To("a")), mapping("a.test"), broken)
		r.silentGateways = true
		next := ns.Route("target", ns.To("b"))
		r.apply(next)
		wantProbed("a.test", "broken.test")
		r.apply(mapping("c.test"))
		r.drop(broken)
		wantProbed("a.test", "c.test")
		r.answer(readiness.Outcome{Passed: true})
		r.wantReady(t, next)
	})
}

func TestATargetWaitsForAMappingWhoseEditIsDelayed(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(back).apply(ns.Route("target", ns.To("a")))
		r.apply(mapping(prize))
		r.slowSecrets, r.silentGateways = true, true
		r.apply(withTLS(mapping(prize), "slow"))
		r.apply(ns.Route("target", ns.To("b")))
		r.wantRoute(t, prize, "ns/a")
		for target := range r.probes {
			if !slices.Contains(target.Probes, probe.Request{Host: prize, Backend: target.Hash, RoutesOnly: true}) {
				t.Errorf("the probes %+v would pass on the mapping's old routes", target.Probes)
			}
		}
		r.set(ns.Secret("slow", anyCertificate))
		r.wantRoute(t, prize, "ns/b")
	})
}

func TestAnIngressDoesNotLeadToItsOwnEarlierVersion(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(back).apply(site(prize, "a", ns.LocalHost("target")))
		r.apply(mapping(prize))
		elapse(delayLimit)
		r.wantRoute(t, prize, "")
	})
}

func TestOnlyANewVersionOfATargetTranslatesItsMappings(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		target := ns.Route("target", ns.To("a"))
		r.start(back, target, mapping("a.test"), mapping("b.test"), site("bystander", "a", prize))
		r.translated = 0
		r.set(r.stored(target).DeepCopy(), ns.Slice("a", pod.Next()))
		limited := r.stored(target).DeepCopy()
		limited.Annotations["kourier.knative.dev/rate-limit"] = "1/s"
		r.set(limited)
		if r.translated != 3 {
			t.Errorf("%d translations, want those of the target and its two mappings", r.translated)
		}
	})
}
