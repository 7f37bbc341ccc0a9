package controller

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/generator"
)

// uncountedBodies is what an Ingress loses in the plain table; see envoy.ForPlainTable.
var uncountedBodies = generator.Problem{
	Reason: generator.AnnotationIgnored,
	Message: "annotation " + policy.AnnotationPrefix + policy.BodyLimitAnnotation +
		" limits only requests with a Content-Length on some gateways: the rest needs Envoy 1.40 and Kourier's bootstrap",
}

// withLayoutProblems adds to an Ingress's problems what some ready gateway cannot do for it.
// Gateways are asked for their layout only once it matters to a status.
func (c *Controller) withLayoutProblems(name types.NamespacedName, ing *v1alpha1.Ingress, problems []generator.Problem) []generator.Problem {
	if !c.snapshot.DiffersInPlainTable(name) || !c.index.source.Leads(name) {
		return problems
	}
	if c.layout == 0 {
		c.layout = readiness.LayoutUnknown
		c.Prober.WatchLayout(func(layout readiness.Layout) { c.post(func() { c.setLayout(layout) }) })
	}
	// Until the gateways have answered, the status stays as it is. Otherwise each restart would write it twice.
	if c.layout == readiness.SomePlain || (c.layout == readiness.LayoutUnknown && recordsUncountedBodies(c.statuses.Recorded(ing))) {
		return append(slices.Clip(problems), uncountedBodies)
	}
	return problems
}

func recordsUncountedBodies(recorded status.Verdict) bool {
	return strings.Contains(recorded.Message, uncountedBodies.Message)
}

func (c *Controller) setLayout(layout readiness.Layout) {
	c.layout = layout
	for name := range c.index.ingresses {
		if c.snapshot.DiffersInPlainTable(name) {
			c.marks.unjudged.add(name)
		}
	}
}
