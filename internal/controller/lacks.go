package controller

import (
	"maps"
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

// lacks knows what the ready gateways cannot do.
type lacks struct {
	*core
	// known is nil until the gateways are asked.
	known *readiness.Lacks
}

// ask returns what is known so far. Gateways are asked only once it matters to a status.
func (l *lacks) ask() readiness.Lacks {
	if l.known == nil {
		l.known = &readiness.Lacks{}
		l.Prober.WatchLacks(func(next readiness.Lacks) { l.post(func() { l.set(next) }) })
	}
	return *l.known
}

func (l *lacks) set(next readiness.Lacks) {
	if !next.AllAnswered { // One that is silent for a moment still lacks what it did.
		next.Features |= l.known.Features
	}
	l.known = &next
	for name := range l.index.ingresses {
		if l.snapshot.Features(name) != 0 {
			l.marks.unjudged.add(name)
		}
	}
	l.marks.unjudged.add(slices.Collect(maps.Keys(l.index.api.gateways))...)
	l.marks.unjudged.add(slices.Collect(maps.Keys(l.index.kube.ingresses))...)
}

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
func (j *judge) withLackNotices(name types.NamespacedName, ing *v1alpha1.Ingress, problems []problem.Problem) []problem.Problem {
	used := j.snapshot.Features(name)
	if used == 0 || !j.index.source.Leads(name) {
		return problems
	}
	lacks := j.lacks.ask()
	for _, notice := range lackNotices {
		// Until the gateways have answered, the status stays as it is. Otherwise each restart would write it twice.
		lacked := lacks.Features&notice.feature != 0 || (!lacks.AllAnswered && notice.isIn(j.statuses.Recorded(ing)))
		if lacked && used&notice.feature != 0 {
			problems = append(slices.Clip(problems), notice.Problem)
		}
	}
	return problems
}
