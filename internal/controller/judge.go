package controller

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/status"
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
	lacks      *lacks
	gatewayAPI *gatewayAPI
	ingressAPI *ingressAPI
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
		case owner.KindOf(name) == owner.KubernetesIngress:
			j.ingressAPI.unjudged.add(name)
		case owner.KindOf(name) != owner.Ingress:
			j.gatewayAPI.unjudged.add(name)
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
	j.gatewayAPI.judgeMarked()
	j.ingressAPI.judgeMarked()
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
