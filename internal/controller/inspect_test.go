package controller

import (
	"fmt"
	"testing"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

func TestTheReportHasWarningsThatNoStatusShows(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		broken, limited := site("broken", "absent", "broken.test"), site("limited", "a", "limited.test")
		broken.Annotations["kourier.knative.dev/allow-ips"], limited.Annotations["kourier.knative.dev/max-request-body"] = "10.0.0.0/8", "1Mi"
		r.start().apply(broken)
		r.apply(limited)
		r.reportLacks(readiness.Lacks{Features: envoy.CountedBodies})
		elapse(reviewPeriod)
		r.wantState(t, broken, "Unknown", "ServiceMissing", "")
		fixture.Equal(t, "warnings", fmt.Sprint(fixture.Must(r.Report(t.Context())).Warnings), fmt.Sprint([]Finding{
			{fixture.NameOf(broken).String(), problem.Problem{Reason: problem.AnnotationIgnored, Message: `annotation "kourier.knative.dev/allow-ips" is unknown`}},
			{fixture.NameOf(limited).String(), problem.Problem{Reason: problem.AnnotationIgnored, Message: lackNotices[0].Message}},
		}))
	})
}
