package controller

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/test/fixture"
)

func TestExplainDescribesWhatGatewaysHave(t *testing.T) {
	for name, c := range map[string]struct{ before, after func(r *replica) }{
		"while paused": {
			before: func(r *replica) {
				r.Lagging(source.Services, nil)
				r.set(ns.Service("late"), ns.Slice("late", pod.Next()))
			},
			after: func(r *replica) { r.CaughtUp(source.Services) },
		},
		"while an edit is delayed": {
			before: func(*replica) {},
			after:  func(r *replica) { r.set(ns.Service("late"), ns.Slice("late", pod.Next())) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				want := func(service string, address netip.Addr, policies int) {
					t.Helper()
					answer := fixture.Must(explain.Explain(t.Context(), r, explain.Request{URL: prize}))
					pods := []string{netip.AddrPortFrom(address, fixture.HTTPPort).String()}
					if len(answer.Splits) != 1 || answer.Splits[0].Service != service || !slices.Equal(answer.Splits[0].Pods, pods) ||
						len(answer.Policies) != policies {
						t.Fatalf("the answer is %+v, want %s at %v with %d policies", answer, service, pods, policies)
					}
				}
				r.start().apply(site("app", "a", prize))
				c.before(r)
				edited := site("app", "late", prize)
				edited.Annotations["kourier.knative.dev/rate-limit"] = "1/s"
				r.apply(edited)
				want("ns/a", pod, 0)
				c.after(r)
				want("ns/late", pod.Next(), 1)
			})
		})
	}
}
