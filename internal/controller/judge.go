package controller

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// judge gathers the facts that a status depends on, and hands them to the status.Reporter.
type judge struct {
	*core
	issuers    *issuers
	settings   *settings
	delays     *delays
	announcer  *announcer
	review     review
	guardUsers guardUsers
	// lacks is nil until the gateways are asked.
	lacks *readiness.Lacks
}

// reprove has an Ingress that is being probed look again at what would prove it.
func (j *judge) reprove(name types.NamespacedName) {
	beingProbed := j.statuses.Outdate(name)
	if beingProbed {
		j.marks.unjudged.add(name)
	}
}

func (j *judge) judgeMarked() {
	if !j.running {
		return
	}
	allClosed := j.settings.allClosed()
	if !allClosed {
		j.marks.unjudged.add(slices.Collect(maps.Keys(j.marks.leftReady.take()))...)
	}
	for name := range j.marks.unjudged.take() {
		switch ing := j.index.ingresses[name]; {
		case ing == nil || j.delays.timers[name] != nil:
		case allClosed && j.statuses.Recorded(ing.object).IsReady():
			// No gateway is given this translation. Each has the routes that made the Ingress Ready.
			j.marks.leftReady.add(name)
		default:
			served := j.served(name)
			served.Problems = j.withLackNotices(name, ing.object, served.Problems)
			endpointProblems := j.index.endpointProblems(served.Backends)
			leads := j.statuses.Judge(name, status.Facts{
				Ingress: ing.object, Edited: ing.edited, Served: served, EndpointProblems: endpointProblems, LeastTerm: j.hosts.LeastTerm(name),
			})
			j.announcer.update(ing, slices.Concat(served.Problems, endpointProblems), leads)
		}
	}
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
// Gateways are asked only once it matters to a status.
func (j *judge) withLackNotices(name types.NamespacedName, ing *v1alpha1.Ingress, problems []problem.Problem) []problem.Problem {
	used := j.snapshot.Features(name)
	if used == 0 || !j.index.source.Leads(name) {
		return problems
	}
	if j.lacks == nil {
		j.lacks = &readiness.Lacks{}
		j.Prober.WatchLacks(func(lacks readiness.Lacks) { j.post(func() { j.setLacks(lacks) }) })
	}
	for _, notice := range lackNotices {
		// Until the gateways have answered, the status stays as it is. Otherwise each restart would write it twice.
		lacked := j.lacks.Features&notice.feature != 0 || (!j.lacks.AllAnswered && notice.isIn(j.statuses.Recorded(ing)))
		if lacked && used&notice.feature != 0 {
			problems = append(slices.Clip(problems), notice.Problem)
		}
	}
	return problems
}

func (j *judge) setLacks(lacks readiness.Lacks) {
	if !lacks.AllAnswered { // One that is silent for a moment still lacks what it did.
		lacks.Features |= j.lacks.Features
	}
	j.lacks = &lacks
	for name := range j.index.ingresses {
		if j.snapshot.Features(name) != 0 {
			j.marks.unjudged.add(name)
		}
	}
}

// guardUsers counts, for each Ingress, the Ingresses on whose hosts its own guard is in force.
type guardUsers map[types.NamespacedName]int

// replace returns those whose guards may have come into use, or gone out of it.
func (e guardUsers) replace(old, next []types.NamespacedName) (changed []types.NamespacedName) {
	for _, name := range next {
		if e[name]++; e[name] == 1 {
			changed = append(changed, name)
		}
	}
	for _, name := range old {
		if e[name]--; e[name] == 0 {
			delete(e, name)
			changed = append(changed, name)
		}
	}
	return changed
}

// withUnusedGuard adds a notice that no translation can, since it depends on those of all other Ingresses.
func (j *judge) withUnusedGuard(name types.NamespacedName, result generator.Result) generator.Result {
	if result.HasGuard && len(result.Hosts) > 0 && j.guardUsers[name] == 0 {
		result.Problems = append(slices.Clip(result.Problems), policy.UnusedGuard)
	}
	return result
}
