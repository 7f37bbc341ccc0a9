package controller

import (
	"fmt"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func (r *replica) wantAnnounced(t *testing.T, when, want string) {
	t.Helper()
	elapse(0)
	fixture.Equal(t, "the remarks "+when, fmt.Sprint(r.announced), want)
	r.announced = nil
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
		r.apply(site("app", "b", "app.test"))
		r.wantAnnounced(t, "once it is mended", "[app:ProblemsResolved]")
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

		for range repeatMinutes {
			before := len(r.announced)
			if elapse(time.Minute); len(r.announced)-before > count/10 {
				t.Errorf("%d of %d are repeated in one minute", len(r.announced)-before, count)
			}
		}
		fixture.Equal(t, "the remarks in one period", len(r.announced), count)
	})
}
