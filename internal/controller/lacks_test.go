package controller

import (
	"testing"
	"time"

	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

func TestTheNoticeOfUncountedBodiesChangesOnlyWhenGatewaysAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := ns.Route("app", ns.To("new"))
		r.start(ns.Service("new"), ns.Slice("new", pod)).apply(ing)
		elapse(time.Minute)
		fixture.Equal(t, "gateways are asked with no limit in use", r.reportLacks != nil, false)

		ing = r.stored(ing).DeepCopy()
		ing.Annotations["kourier.knative.dev/max-request-body"] = "1Mi"
		r.set(ing)
		uncounted := lackNotices[0].Message
		for _, step := range []struct {
			lacks  readiness.Lacks
			notice string
		}{
			{readiness.Lacks{Features: envoy.Plain136.Lacks()}, uncounted}, {readiness.Lacks{}, uncounted},
			{readiness.Lacks{AllAnswered: true}, ""}, {readiness.Lacks{}, ""},
		} {
			elapse(time.Minute)
			r.reportLacks(step.lacks)
			elapse(time.Minute)
			fixture.Equal(t, "Ready", r.stored(ing).IsReady(), true)
			fixture.Equal(t, "the notice", status.Read(&r.stored(ing).Status).Message, step.notice)
		}
		r.wantCounts(t, 1, 3)
	})
}
