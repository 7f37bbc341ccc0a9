package generator

import (
	"net/http"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// layer is the annotations of one Ingress that a request passes: a mapping, its target, or one behind a second hop.
// A request must satisfy the rules of every layer, so a mapping can add to its target's but not lift them.
type layer struct {
	annotations
	ingress   types.NamespacedName
	secondHop bool
}

// withLayer returns the layers with one more behind them. An Ingress that a request passes twice has one.
func withLayer(layers []layer, next layer) []layer {
	if slices.ContainsFunc(layers, func(l layer) bool { return l.ingress == next.ingress }) {
		return layers
	}
	return append(slices.Clip(layers), next)
}

// layered is what one layer says of an annotation.
type layered[T any] struct {
	value T
	from  value
	// found means that there is a good value, and faulty that a stronger one, or the only one, is bad.
	found, faulty bool
	// depth is the layer's place.
	depth int
}

// readEach is read for each layer. A bad value of one of policy.AccessRules becomes a refusal.
func readEach[T any](p *policies, parse func(string) (T, error), a annotation) []layered[T] {
	p.declare(a)
	all := make([]layered[T], len(p.layers))
	for i, l := range p.layers {
		each, known := &all[i], len(p.faults)
		each.from, each.found = readFrom(p, l.annotations[a.name], &each.value, parse, a)
		each.faulty, each.depth = len(p.faults) > known, i
		if slices.Contains(policy.AccessRules, a.name) {
			for j := known; j < len(p.faults); j++ {
				p.faults[j] = p.refuse(p.faults[j])
			}
		}
	}
	return all
}

func (p *policies) refuse(cause fault) fault {
	cause.Message += "; the hosts that it would guard refuse all requests"
	p.refusals = append(p.refusals, cause)
	return cause
}

// clusterLocalPolicy has no option: it decides whether the rows after it apply.
func clusterLocalPolicy(p *policies) {
	p.guarded = p.public
	for _, protect := range readEach(p, typed.Bool, annotation{policy.ProtectClusterLocal, "false", "Apply source ranges and tokens to the cluster-local hosts too."}) {
		p.guarded = p.guarded || protect.value || protect.faulty
		if protect.value && !p.public {
			p.explainers = append(p.explainers, summary(policy.ProtectClusterLocal+": source ranges and tokens apply here too"+from(protect.from)))
		}
	}
	hasRule := func(l layer) bool {
		return len(l.annotations[policy.SourceRanges])+len(l.annotations[policy.Issuer]) > 0
	}
	if !p.guarded && slices.ContainsFunc(p.layers, hasRule) {
		p.explainers = append(p.explainers, summary("access: source ranges and tokens apply to a cluster-local host only with "+policy.ProtectClusterLocal))
	}
}

// refusalPolicy follows the rows that can find a reason to refuse.
func refusalPolicy(p *policies) {
	if len(p.refusals) == 0 || !p.guarded {
		return
	}
	p.apply(envoy.WithRefusal(), func(map[string]string, *routev3.Route) policy.Effect {
		return policy.Effect{Status: http.StatusForbidden, Outcome: p.refusals[0].Message, Summary: "access: nobody"}
	})
}

// from ends a rule's line in an explanation.
func from(v value) string { return " (from " + v.origin() + ")" }

// reportRefusals says why some path refuses everyone. Rules that are bad only in combination count only where a path has them.
func (t *translation) reportRefusals(groups []*hostGroup) {
	for _, group := range groups {
		for _, p := range group.paths {
			applied := p.policies.of(group)
			if p.challenge || !applied.guarded {
				continue
			}
			for _, refusal := range applied.refusals {
				switch cause := refusal.from.ingress; {
				case p.mounted: // What is wrong with the host's own rules is reported for its own paths.
					t.report(PathTargetMissing, "%s refuses all requests, because of Ingress %s: %s", p.name, cause, refusal.Message)
				case cause == t.name:
					t.add(refusal.Problem)
				case cause.Name != "": // A missing target has been reported.
					t.report(TargetMissing, "Ingress %s, which this one leads to, refuses all requests: its status says why", cause)
				}
			}
		}
	}
}
