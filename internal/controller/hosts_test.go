package controller

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
)

const prize = "prize.example.com"

// upstreamReady is the status that upstream's controller leaves.
func upstreamReady(generation int64) (left v1alpha1.IngressStatus) {
	balancer := func(service string) []v1alpha1.LoadBalancerIngressStatus {
		return []v1alpha1.LoadBalancerIngressStatus{{DomainInternal: service + ".knative-serving.svc.cluster.local"}}
	}
	left.InitializeConditions()
	left.MarkNetworkConfigured()
	left.MarkLoadBalancerReady(balancer("kourier"), balancer("kourier-internal"))
	left.ObservedGeneration = generation
	return left
}

func TestWhoHoldsAHostAtStart(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(first, second *v1alpha1.Ingress)
		want string
	}{
		"first by name": {func(_, _ *v1alpha1.Ingress) {}, "ns/a"},
		"older":         {func(first, _ *v1alpha1.Ingress) { first.CreationTimestamp = metav1.Unix(1, 0) }, "ns/b"},
		"recorded": {func(_, second *v1alpha1.Ingress) {
			second.Status.Annotations = map[string]string{status.HostsAnnotation: "z," + prize}
		}, "ns/b"},
		"left Ready":         {func(_, second *v1alpha1.Ingress) { second.Status = upstreamReady(0) }, "ns/b"},
		"Ready too long ago": {func(_, second *v1alpha1.Ingress) { second.Generation, second.Status = 2, upstreamReady(1) }, "ns/a"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				first, second := site("first", "a", prize), site("second", "b", "PRIZE.example.com")
				c.edit(first, second)
				r.start(first, second).wantRoute(t, prize, c.want)
			})
		})
	}
}

func TestAnOlderIngressCannotTakeALiveHost(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start().apply(site("older", "a", "own.example.com"))
		elapse(time.Hour)
		holder, older := site("holder", "b", prize), site("older", "a", "own.example.com", prize)
		r.apply(holder)
		r.apply(older)
		r.wantRoute(t, prize, "ns/b")
		r.wantRoute(t, "own.example.com", "ns/a")
		r.wantState(t, older, corev1.ConditionFalse, "DomainConflict", `host "prize.example.com" belongs to Ingress ns/holder`)

		r.silentGateways = true
		r.apply(site("holder", "b", prize, "more.example.com"))
		r.wantRoute(t, prize, "ns/b")

		r.silentGateways = false
		r.apply(site("holder", "b", "more.example.com"))
		r.wantRoute(t, prize, "ns/a")
		r.wantReady(t, older)

		r.apply(holder)
		r.wantRoute(t, prize, "ns/a")
		r.drop(older)
		r.wantRoute(t, prize, "ns/b")
		r.wantReady(t, holder)
	})
}

func TestAHostThatUpstreamLeftReadySurvivesItsHoldersEdit(t *testing.T) {
	for _, rivalFirst := range []bool{true, false} {
		scenario(t, func(t *testing.T, r *replica) {
			holder := site("holder", "b", prize)
			holder.CreationTimestamp, holder.Status = metav1.Now(), upstreamReady(0)
			r.silentGateways = true
			r.start(holder)
			if rivalFirst {
				r.set(site("older", "a", prize))
			}
			r.apply(site("holder", "b", prize, "more.example.com"))
			if !rivalFirst {
				r.set(site("older", "a", prize))
			}
			r.wantRoute(t, prize, "ns/b")
		})
	}
}

func TestAnIngressOfAnotherClassIsNeitherServedNorWritten(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ours, theirs := site("app", "a", prize), site("app", "b", prize)
		theirs.Annotations[networking.IngressClassAnnotationKey] = "istio.ingress.networking.knative.dev"
		r.start().apply(ours)
		r.apply(theirs)
		elapse(time.Minute)
		r.wantRoute(t, prize, "")
		if r.writes != 1 {
			t.Errorf("%d writes, want only the one from before the change", r.writes)
		}
		r.apply(ours)
		r.wantRoute(t, prize, "ns/a")
		r.wantReady(t, ours)
	})
}

func TestAnIngressThatComesBackDoesNotTakeItsOldHost(t *testing.T) {
	elder, younger := site("elder", "a", prize), site("younger", "b", prize)
	away := func(ing *v1alpha1.Ingress) *v1alpha1.Ingress {
		ing = ing.DeepCopy()
		ing.Annotations[networking.IngressClassAnnotationKey] = "another"
		return ing
	}
	applying := func(versions ...*v1alpha1.Ingress) func(r *replica) {
		return func(r *replica) {
			for _, ing := range versions {
				r.apply(ing)
			}
		}
	}
	for name, c := range map[string]struct {
		history func(r *replica)
		back    *v1alpha1.Ingress
		want    string
	}{
		"the host was free":        {applying(elder, away(elder), younger), elder, "ns/b"},
		"the holder was waiting":   {applying(elder, younger, away(elder)), elder, "ns/b"},
		"each has left once":       {applying(elder, away(elder), younger, away(younger), elder), younger, "ns/a"},
		"the elder has left twice": {applying(elder, away(elder), younger, away(younger), elder, away(elder), younger), elder, "ns/b"},
		"the holder is not yet Ready": {func(r *replica) {
			applying(elder, away(elder))(r)
			r.silentGateways = true
			r.apply(younger)
		}, elder, "ns/b"},
		"upstream left both Ready": {func(r *replica) {
			left, holder := away(elder), younger.DeepCopy()
			left.Status, holder.Status = upstreamReady(0), upstreamReady(0)
			r.set(holder)
			r.set(left)
		}, elder, "ns/b"},
		"another installation has served it": {func(r *replica) {
			left := away(elder)
			left.Status = upstreamReady(0)
			left.Status.PublicLoadBalancer.Ingress[0].DomainInternal = "kourier.second.svc.cluster.local"
			left.Status.Annotations = map[string]string{status.HostsAnnotation: prize, status.HostsAnnotation + "-term": "9"}
			r.set(left)
			r.apply(younger)
		}, elder, "ns/b"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				c.history(r.start())
				r.follower = true // The statuses stay as they were, as if no controller were running.
				r.apply(c.back)
				r.wantRoute(t, prize, c.want)

				restarted := newReplica().start(slices.Collect(maps.Values(r.objects))...)
				defer restarted.stop()
				restarted.wantRoute(t, prize, c.want)
				restarted.wantState(t, c.back, corev1.ConditionFalse, "DomainConflict", prize)
			})
		})
	}
}

func TestCertificatesServeOnlyTheirHoldersHosts(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "default"}),
			system.Secret("default", anyCertificate), ns.Secret("wild", anyCertificate), ns.Secret("rival", anyCertificate))
		r.apply(site("holder", "a", prize))
		r.apply(withTLS(site("rival", "b", prize), "rival"))
		r.apply(withTLS(site("wild", "b", "*.example.com"), "wild"))
		for _, c := range []struct {
			host  string
			local bool
			want  string
		}{{prize, false, "knative-serving/default"}, {"free.example.com", false, "ns/wild"}, {"free.example.com", true, ""}} {
			if found, err := r.Lookup(t.Context(), snapshot.Query{ServerName: c.host, Local: c.local}); err != nil || found.Secret != c.want {
				t.Errorf("%+v got %q, %v", c, found.Secret, err)
			}
		}
	})
}
