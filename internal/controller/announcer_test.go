package controller

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// takeAnnounced returns the remarks since the last call, sorted.
func (r *replica) takeAnnounced() []string {
	elapse(0)
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := slices.Sorted(slices.Values(r.announced))
	r.announced = nil
	return taken
}

func (r *replica) wantAnnounced(t *testing.T, when, want string) {
	t.Helper()
	fixture.Equal(t, "the remarks "+when, fmt.Sprint(r.takeAnnounced()), want)
}

func withUnknownAnnotation(ing *v1alpha1.Ingress) *v1alpha1.Ingress {
	ing.Annotations["kourier.knative.dev/colour"] = "red"
	return ing
}

func TestARemarkIsMadeWhenItIsNew(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start().apply(site("app", "absent", "app.test"))
		r.wantAnnounced(t, "while a Service is awaited", "[]")
		r.apply(withUnknownAnnotation(site("app", "a", "app.test")))
		r.wantAnnounced(t, "of a warning", "[app:AnnotationIgnored]")
		r.apply(withUnknownAnnotation(site("app", "b", "app.test")))
		r.wantAnnounced(t, "of a rollout", "[]")

		r.set(system.ConfigMap(config.Name, map[string]string{"policy-defaults": "[{set: {timeout: 1s}}, {namespaces: other, enforced: true, set: {timeout: 2s}}]"}))
		r.wantAnnounced(t, "of a default, and of another's rule", "[]")
		r.set(system.ConfigMap(config.Name, map[string]string{"policy-defaults": "[{namespaces: n*, enforced: true, set: {timeout: 2s}}]"}))
		r.wantAnnounced(t, "of an enforced rule", "[app:PolicyEnforced]")
		r.set(system.ConfigMap(config.Name, map[string]string{"policy-defaults": "[{set: {compression: gzip}}, {enforced: true, set: {timeout: '2s # why'}}]"}))
		r.wantAnnounced(t, "of the same rule in another place", "[]")
		reworded := site("app", "b", "app.test")
		reworded.Annotations["kourier.knative.dev/colours"] = "red"
		r.apply(reworded)
		r.wantAnnounced(t, "of a warning in other words", "[app:AnnotationIgnored]")
		r.apply(site("app", "b", "app.test"))
		r.wantAnnounced(t, "once it is mended", "[app:ProblemResolved]")
		r.set(system.ConfigMap(config.Name, nil))
		r.wantAnnounced(t, "once the rule has gone", "[app:PolicyLifted]")
	})
}

func TestANewLeaderTellsWhatHappenedWithoutOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		lead := func(leads bool) {
			r.follower = !leads
			r.LeadershipChanged()
			elapse(0)
		}
		r.start().apply(withUnknownAnnotation(site("known", "a", "known.test")))
		r.apply(withUnknownAnnotation(site("mended", "a", "mended.test")))
		r.apply(site("edited", "a", "edited.test"))
		// A status shows neither all of many warnings, nor any beside something worse.
		many, broken := site("many", "a", "many.test"), withUnknownAnnotation(site("broken", "a", "broken.test"))
		for i := range 5 {
			many.Annotations[fmt.Sprint("kourier.knative.dev/colour", i)] = "red"
		}
		broken.Annotations["kourier.knative.dev/timeout"] = "soon"
		r.apply(many)
		r.apply(broken)
		r.apply(withUnknownAnnotation(site("waiting", "absent", "waiting.test")))
		elapse(status.Patience)
		r.takeAnnounced()

		lead(false)
		r.apply(site("mended", "a", "mended.test"))
		r.apply(withUnknownAnnotation(site("edited", "a", "edited.test")))
		r.apply(withUnknownAnnotation(site("new", "a", "new.test")))
		elapse(time.Hour)
		r.wantAnnounced(t, "of a follower", "[]")
		lead(true)
		r.wantAnnounced(t, "of the new leader", "[edited:AnnotationIgnored mended:ProblemResolved new:AnnotationIgnored]")
	})
}

func TestRemarksAreRepeatedEvenlyAndNotAtAStart(t *testing.T) {
	const count = 200
	scenario(t, func(t *testing.T, first *replica) {
		first.start()
		r := newReplica()
		r.set(ns.Service("a"), ns.Slice("a", pod))
		for i := range count {
			ing := withUnknownAnnotation(site(fmt.Sprint("app", i), "a", fmt.Sprint("app", i, ".test")))
			first.apply(ing)
			r.set(first.stored(ing))
		}
		defer r.start().stop()
		elapse(reviewPeriod)
		r.wantAnnounced(t, "after a restart", "[]")

		var perMinute []int
		total := 0
		for range repeatMinutes {
			elapse(time.Minute)
			perMinute = append(perMinute, len(r.takeAnnounced()))
			total += perMinute[len(perMinute)-1]
		}
		fixture.Equal(t, "the remarks in one period", total, count)
		fixture.Equal(t, fmt.Sprint("an even spread in ", perMinute), slices.Max(perMinute) <= count/10, true)
	})
}
