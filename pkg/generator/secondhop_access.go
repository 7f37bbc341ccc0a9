package generator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/pkg/envoy"
)

// maxOnwardSteps bounds the hosts that one Ingress visits in search of rules. Paths that need more are not served.
const maxOnwardSteps = 2 * maxRoutes

// onward is what lies behind an Ingress's second hops.
type onward struct {
	steps int
	stops map[*v1alpha1.Ingress]stop
	// guarded has the policies of the paths that are done, so that those which are alike can share a virtual host's.
	guarded map[hop]*policySet
	// full means that there was no room for some path's rules, so no more are read.
	full bool
}

// hop is a way to an Ingress from a path with some policies.
type hop struct {
	policies *policySet
	to       *v1alpha1.Ingress
}

// stop is one Ingress on the way.
type stop struct {
	// rules is nil if it has none.
	rules annotations
	// next are the hosts that its own second hops and prefixes lead to.
	next []string
}

// guardSecondHop gives a path that leads back to the gateway the access rules of every Ingress that it may reach. On
// the second hop a request comes from the gateway and names a cluster-local host, so those rules would not stop it there.
func (t *translation) guardSecondHop(p *path, virtualHosts int) {
	if t.finder == nil || p.rewriteHost == "" || !slices.ContainsFunc(p.splits, func(s split) bool { return s.backend.mayBeGateway() }) {
		return
	}
	host := normalHost(p.rewriteHost)
	ing, _ := t.ingressFor(host)
	if ing == nil {
		t.closeHop(p, host)
		return
	}
	if t.onward.guarded == nil {
		t.onward.guarded, t.onward.stops = map[hop]*policySet{}, map[*v1alpha1.Ingress]stop{}
	}
	key := hop{p.policies, ing}
	if t.onward.guarded[key] == nil {
		t.onward.guarded[key] = t.policiesOfHop(p.policies, host)
	}
	guarded := t.onward.guarded[key]
	if guarded == p.policies {
		return
	}
	if guarded == nil || !t.makeRoomForRules(guarded, virtualHosts) {
		t.report(LimitExceeded, "%s: the Ingresses that rewriteHost leads to are too many, or have too many access rules", p.name)
		p.splits, t.onward.full = nil, true
		return
	}
	if guarded.public.verifiesTokens && !p.policies.public.verifiesTokens {
		t.keepToken(p)
	}
	// Nor may a challenge, which is exempt from all rules, lead to what they guard.
	p.policies, p.challenge = guarded, false
}

// closeHop answers at once what would find no Ingress on its second hop. A request that was on its
// way when the Ingress came would otherwise reach it without ever having met its rules.
func (t *translation) closeHop(p *path, host string) {
	isGateway := func(s split) bool { return s.backend.IsGateway() }
	if !slices.ContainsFunc(p.splits, isGateway) { // An alias may lead to another class's gateway.
		return
	}
	t.report(p.reasonForTarget(), missingTarget, host)
	if len(p.splits) == 1 {
		p.splits, p.notFound = nil, true
		return
	}
	p.splits = slices.Clone(p.splits)
	for i, s := range p.splits {
		if isGateway(s) {
			p.splits[i] = split{Split: envoy.Split{Cluster: unavailableCluster, Weight: s.Weight}}
		}
	}
}

// keepToken takes Authorization out of the headers that a path sets.
func (t *translation) keepToken(p *path) {
	without := func(headers map[string]string) map[string]string {
		if _, set := headers["authorization"]; set {
			t.report(HeaderIgnored, tokenKept, p.name)
			headers = maps.Clone(headers)
			delete(headers, "authorization")
		}
		return headers
	}
	p.headers, p.splits = without(p.headers), slices.Clone(p.splits)
	for i := range p.splits {
		p.splits[i].Headers = without(p.splits[i].Headers)
	}
}

// policiesOfHop returns nil if there are too many hosts to visit, or no room for more rules.
func (t *translation) policiesOfHop(base *policySet, host string) *policySet {
	in := base.public.policyInput
	visited := map[*v1alpha1.Ingress]bool{nil: true}
	for queue := []string{host}; len(queue) > 0; queue = queue[1:] {
		t.onward.steps++
		if t.onward.steps+len(queue) > maxOnwardSteps {
			return nil
		}
		ing, _ := t.ingressFor(queue[0])
		if visited[ing] {
			continue
		}
		visited[ing] = true
		found := t.stopAt(ing)
		queue = append(queue, found.next...)
		if found.rules != nil {
			in.layers = withLayer(in.layers, layer{found.rules, nameOf(ing), true})
		}
	}
	if len(in.layers) == len(base.public.layers) {
		return base
	} else if t.onward.full || len(in.layers) > maxDestinations {
		return nil
	}
	set := newPolicySet(in, base.public.labels)
	if base.local == base.public { // See target.asPublic.
		set.local = set.public
	}
	return set
}

func (t *translation) stopAt(ing *v1alpha1.Ingress) stop {
	found, known := t.onward.stops[ing]
	if known {
		return found
	}
	written := annotationsOf(ing, t.cfg)
	if hasAccessRules(written) {
		found.rules = written
	}
	other := &translation{name: nameOf(ing), objects: t.objects, cfg: t.cfg}
	leadsBack := func(s v1alpha1.IngressBackendSplit) bool {
		backend, _ := other.resolve(&path{rewriteHost: "any", policies: t.policies}, s.IngressBackend)
		return backend.mayBeGateway()
	}
	next := map[string]bool{}
	for _, rule := range ing.Spec.Rules {
		for _, spec := range cmp.Or(rule.HTTP, &v1alpha1.HTTPIngressRuleValue{}).Paths {
			if spec.RewriteHost != "" && slices.ContainsFunc(spec.Splits, leadsBack) {
				next[normalHost(spec.RewriteHost)] = true
			}
		}
	}
	if mounts := written[pathsAnnotation]; mounts != nil {
		prefixes := newPolicies(policyInput{cfg: t.cfg, written: annotations{pathsAnnotation: mounts}}, nil)
		for _, m := range prefixes.mounts {
			next[prefixes.hostOf(m)] = true
		}
	}
	found.next = slices.Sorted(maps.Keys(next))
	t.onward.stops[ing] = found
	return found
}

func hasAccessRules(written annotations) bool {
	asksOnPublicOnly := slices.ContainsFunc(written[policy.Authorization], func(v value) bool { return strings.EqualFold(v.text, publicOnly) })
	return asksOnPublicOnly || written[clientRateLimitAnnotation] != nil ||
		slices.ContainsFunc(policy.AccessRules, func(name string) bool { return written[name] != nil })
}

// mayBeGateway is also true of an alias for another Service, since a Route's Service is an alias for the gateway.
func (b Backend) mayBeGateway() bool {
	return b.IsGateway() || strings.Contains(b.externalName+".", ".svc.")
}
