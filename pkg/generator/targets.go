package generator

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/hosts"
)

// TargetFinder may be implemented by an Objects. A path that leads back to the gateway with a rewriteHost, as a
// DomainMapping's does, is then given the paths of the Ingress that serves that host, and crosses the gateway only once.
type TargetFinder interface {
	// IngressServing returns the Ingress whose routes have exactly this domain, which may be a wildcard, or else nil.
	IngressServing(domain string) *v1alpha1.Ingress
}

// Target is an Ingress whose paths another serves as its own.
type Target struct {
	Ingress types.NamespacedName
	// Probes pass once a gateway has this version of the target's paths on the other's hosts. The target must not turn Ready sooner.
	Probes []Probe
}

// maxDestinations bounds the hosts that one Ingress has looked up. Paths to further ones take the second hop.
const maxDestinations = 100

// target is the translation of a Target's paths, under the policies that they have on the mapped hosts.
type target struct {
	*translation
	rulesOf map[string][]rule
}

// destination is the host of a target that a rewriteHost leads to.
type destination struct {
	*target
	// group is given its paths only if there is room for them.
	group *hostGroup
	size  size
}

// destinationOf finds where a second hop to a host would end. It is nil if that is not known.
func (t *translation) destinationOf(host string) *destination {
	if found, known := t.destinations[host]; known || len(t.destinations) >= maxDestinations {
		return found
	}
	t.destinations[host] = nil
	for _, domain := range hosts.Patterns(host) {
		ing := t.ingress
		if !t.holds(domain) {
			ing = t.finder.IngressServing(domain)
		}
		if ing != nil {
			target := t.targetOf(ing)
			group := &hostGroup{rules: target.rulesOf[domain]}
			t.destinations[host] = &destination{target, group, target.measure([]*hostGroup{group})}
			return t.destinations[host]
		}
	}
	t.report(TargetMissing, "no Ingress holds the host %q, which rewriteHost leads to", host)
	return nil
}

func (t *translation) targetOf(ing *v1alpha1.Ingress) *target {
	for _, known := range t.destinations {
		if known != nil && known.ingress == ing {
			return known.target
		}
	}
	// It has no finder, so its own paths back to the gateway keep their second hop, and a chain or a loop ends here.
	found := &target{translation: newTranslation(ing, t.objects, t.cfg)}
	found.policies = t.inheritPolicies(ing)
	_, found.rulesOf = found.claims()
	found.Problems = nil // Those of its other hosts are no concern of ours.
	return found
}

// version tells this spec of the target from others, in a probe's header.
func (t *target) version() string { return t.Hash[:16] }

// targetsOf lists the targets that a virtual host has paths of.
func targetsOf(group *hostGroup) (targets []*target) {
	for _, p := range group.paths {
		if p.target != nil && !slices.Contains(targets, p.target) {
			targets = append(targets, p.target)
		}
	}
	return targets
}
