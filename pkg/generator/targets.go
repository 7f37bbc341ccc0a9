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
	// ProbeHosts has one of the other's hosts for each table. The target must not turn Ready before
	// a Probe with RoutesOnly, and the target's Hash as its Backend, passes on each.
	ProbeHosts []string
}

// maxDestinations bounds the hosts that one Ingress has looked up. Paths to further ones take the second hop.
const maxDestinations = 100

// Messages that a path gets whether or not it takes a second hop.
const (
	missingTarget = "no Ingress holds the host %q, which rewriteHost leads to"
	tokenKept     = `%s: header "authorization" is not set, because the target must get the token that was verified`
)

// target is the translation of a Target's paths, under the policies that they have on the mapped hosts.
type target struct {
	*translation
	rulesOf map[string][]rule
	// asPublic has its policies for a public host, whichever kind of host they are put on.
	asPublic *policySet
	// broken means that a path which was inherited lacks a backend.
	broken bool
}

// destination is the host of a target that a rewriteHost leads to.
type destination struct {
	*target
	// group is given its paths only if there is room for them.
	group     *hostGroup
	size      size
	inherited *policySet
}

// destinationOf finds where a second hop to a host would end. It is nil if that is not known.
func (t *translation) destinationOf(host string) *destination {
	if found, known := t.destinations[host]; known {
		return found
	} else if len(t.destinations) >= maxDestinations {
		t.report(TargetIgnored, "rewriteHost names more than %d hosts, so requests for the rest cross the gateway twice", maxDestinations)
		return nil
	}
	t.destinations[host] = nil
	if ing, domain := t.ingressFor(host); ing != nil {
		t.destinations[host] = t.targetOf(ing).destination(domain)
	} else {
		t.report(TargetMissing, missingTarget, host)
	}
	return t.destinations[host]
}

// ingressFor returns the Ingress that a request for a host would reach, if any, and its domain that matches.
func (t *translation) ingressFor(host string) (*v1alpha1.Ingress, string) {
	for _, domain := range hosts.Patterns(host) {
		if ing := t.ingressServing(domain); ing != nil {
			return ing, domain
		}
	}
	return nil, ""
}

// ingressServing answers for the Ingress itself from this version, not from the one that is served.
func (t *translation) ingressServing(domain string) *v1alpha1.Ingress {
	if t.holds(domain) {
		return t.ingress
	}
	if ing := t.finder.IngressServing(domain); ing != nil && nameOf(ing) != t.name {
		return ing
	}
	return nil
}

func (t *target) destination(domain string) *destination {
	group := &hostGroup{rules: t.rulesOf[domain]}
	dest := &destination{target: t, group: group, size: t.measure([]*hostGroup{group}), inherited: t.policies}
	// What a public host limits stays limited, even under a cluster-local name.
	if slices.ContainsFunc(group.rules, func(r rule) bool { return !r.local }) {
		dest.inherited = t.asPublic
	}
	return dest
}

func (t *translation) targetOf(ing *v1alpha1.Ingress) *target {
	for _, known := range t.destinations {
		if known != nil && known.ingress == ing {
			return known.target
		}
	}
	return t.newTarget(ing, t.inheritPolicies(ing))
}

func (t *translation) newTarget(ing *v1alpha1.Ingress, inherited *policySet) *target {
	// It has no finder, so its own paths back to the gateway keep their second hop, and a chain or a loop ends here.
	found := &target{translation: newTranslation(ing, t.objects, t.cfg), asPublic: &policySet{inherited.public, inherited.public, inherited.bytes}}
	found.policies = inherited
	_, found.rulesOf = found.claims()
	return found
}

// targetsOf lists the targets that a virtual host leads to.
func targetsOf(group *hostGroup) (targets []*target) {
	for _, p := range group.paths {
		if p.target != nil && !slices.Contains(targets, p.target) {
			targets = append(targets, p.target)
		}
	}
	return targets
}
