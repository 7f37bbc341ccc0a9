package controller

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/envoy"
)

// lackNotice is what an Ingress's status says while a ready gateway lacks a feature that it uses.
type lackNotice struct {
	problem.Problem
	feature envoy.Features
}

var lackNotices = []lackNotice{{
	feature: envoy.CountedBodies,
	Problem: problem.Problem{
		Reason: problem.AnnotationIgnored,
		Message: "annotation " + annotation.Prefix + annotation.BodyLimit +
			" limits only requests with a Content-Length on some gateways: the rest needs Envoy 1.40 and Kourier's bootstrap",
	},
}, {
	feature: envoy.ProxyErrorRetries,
	Problem: problem.Problem{
		Reason:  problem.AnnotationIgnored,
		Message: "retry-on-knative-proxy-errors is left out on some gateways, which it would crash: it needs Envoy 1.37. Their other retries work",
	},
}}

func (n lackNotice) isIn(recorded status.Verdict) bool {
	return strings.Contains(recorded.Message, n.Message)
}

// withLackNotices adds to an Ingress's problems what some ready gateway cannot do for it.
// Gateways are asked only once it matters to a status.
func (c *Controller) withLackNotices(name types.NamespacedName, ing *v1alpha1.Ingress, problems []problem.Problem) []problem.Problem {
	used := c.snapshot.Features(name)
	if used == 0 || !c.index.source.Leads(name) {
		return problems
	}
	if c.lacks == nil {
		c.lacks = &readiness.Lacks{}
		c.Prober.WatchLacks(func(lacks readiness.Lacks) { c.post(func() { c.setLacks(lacks) }) })
	}
	for _, notice := range lackNotices {
		// Until the gateways have answered, the status stays as it is. Otherwise each restart would write it twice.
		lacked := c.lacks.Features&notice.feature != 0 || (!c.lacks.AllAnswered && notice.isIn(c.statuses.Recorded(ing)))
		if lacked && used&notice.feature != 0 {
			problems = append(slices.Clip(problems), notice.Problem)
		}
	}
	return problems
}

func (c *Controller) setLacks(lacks readiness.Lacks) {
	c.lacks = &lacks
	for name := range c.index.ingresses {
		if c.snapshot.Features(name) != 0 {
			c.marks.unjudged.add(name)
		}
	}
}
