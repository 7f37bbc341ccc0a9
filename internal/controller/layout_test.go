package controller

import (
	"testing"
	"time"

	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/test/fixture"
)

func TestTheNoticeOfUncountedBodiesChangesOnlyWhenGatewaysAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := ns.Route("app", ns.To("new"))
		r.start(ns.Service("new"), ns.Slice("new", pod)).apply(ing)
		elapse(time.Minute)
		fixture.Equal(t, "gateways are asked with no limit in use", r.reportLayout != nil, false)

		ing = r.stored(ing).DeepCopy()
		ing.Annotations["kourier.knative.dev/max-request-body"] = "1Mi"
		r.set(ing)
		for _, step := range []struct {
			layout readiness.Layout
			notice string
		}{
			{readiness.SomePlain, uncountedBodies.Message}, {readiness.LayoutUnknown, uncountedBodies.Message},
			{readiness.AllScoped, ""}, {readiness.LayoutUnknown, ""},
		} {
			elapse(time.Minute)
			r.reportLayout(step.layout)
			elapse(time.Minute)
			fixture.Equal(t, "Ready", r.stored(ing).IsReady(), true)
			fixture.Equal(t, "the notice", status.Read(&r.stored(ing).Status).Message, step.notice)
		}
		r.wantCounts(t, 1, 3)
	})
}
