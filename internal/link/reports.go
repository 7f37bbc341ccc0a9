package link

import (
	"slices"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// hostsShown is how many of the hosts that a problem affects are named.
const hostsShown = 10

// reportGuards says which hosts refuse everyone and why, and which are guarded under another gateway's
// annotation. Guards that are bad only in combination count only where a route has them.
func (l *linker) reportGuards() {
	var problems []problem.Problem
	affected := map[problem.Problem][]string{}
	note := func(p problem.Problem, hosts []string) {
		if _, known := affected[p]; !known {
			problems = append(problems, p)
		}
		affected[p] = append(affected[p], hosts...)
	}
	own := l.policyOf(l.self).Guards()[0]
	l.HasGuard = own.IsOwn()
	for _, fault := range own.Refusals() { // They count even if there is no host to close.
		note(l.describeRefusal(fault, false), nil)
	}
	for _, host := range l.VirtualHosts {
		seen := map[*policy.Policy]bool{}
		for _, r := range host.Routes() {
			if r.Challenge || seen[r.Policy] || !r.Policy.IsGuarded(host.Public) {
				continue
			}
			seen[r.Policy] = true
			l.Issuers = slices.Compact(slices.Sorted(slices.Values(append(l.Issuers, r.Policy.Issuers()...))))
			for _, fault := range r.Policy.Refusals() {
				note(l.describeRefusal(fault, r.UnderPrefix), host.Domains)
			}
			for _, guard := range r.Policy.Guards() {
				for _, notice := range l.noticesOf(guard, host.Public) {
					note(notice, host.Domains)
				}
				if guard.IsOwn() && !slices.Contains(l.GuardsInUse, guard.Ingress) {
					l.GuardsInUse = append(l.GuardsInUse, guard.Ingress)
				}
			}
		}
	}
	for _, p := range problems {
		if hosts := slices.Compact(affected[p]); len(hosts) > 0 {
			p.Message += " (on " + typed.FirstFew(hosts, hostsShown) + ")"
		}
		l.Problems.Add(p)
	}
}

// noticesOf says how a guard that is in force on a public or a cluster-local host differs from what was written.
func (l *linker) noticesOf(guard policy.Guard, public bool) (notices problem.List) {
	for _, fault := range guard.Renamings() {
		notices.Add(fault.Problem)
	}
	if public && l.cfg.HidesClients() && guard.MayAdmitNodes() {
		notices.Addf(problem.ClientsHidden, "private source ranges admit nobody on the public ports, because Service %s gives every outside client a node's address. "+
			"The operator can set its externalTrafficPolicy to Local, or %s in %s", l.cfg.HidingService, config.TrustPrivateRangesKey, config.Name)
	}
	return notices
}

// describeRefusal keeps the text of another namespace's annotations to that namespace.
func (l *linker) describeRefusal(fault policy.Fault, underPrefix bool) problem.Problem {
	p := fault.Problem
	switch {
	case fault.Ingress == l.self.Name || fault.Ingress.Name == "":
	case fault.Ingress.Namespace == l.self.Name.Namespace:
		p = *problem.New(problem.TargetMissing, "in Ingress %s, which this one leads to, %s", fault.Ingress, p.Message)
	default:
		p = *problem.New(problem.TargetMissing, "Ingress %s, which this one leads to, has a guard that cannot be read", fault.Ingress)
	}
	if underPrefix {
		return *problem.New(problem.PathTargetMissing, "prefixes of the annotation paths refuse all requests: %s", p.Message)
	}
	p.Message += policy.RefusesAll
	return p
}

// reportAmbiguity tells a mapping whose routes were copied that it has the guards of Routes which may not be its target.
func (l *linker) reportAmbiguity(owners []checkpoint) {
	var names []string
	restricted := false
	for _, owner := range owners {
		names = append(names, owner.object.Name.Name)
		restricted = restricted || l.policyOf(owner.object).Guards()[0].Restricts()
	}
	if len(names) > 1 && restricted {
		l.Problems.Addf(problem.TargetAmbiguous, "the Routes %s share a revision, and Serving does not say which this mapping is for, so the guards of all apply",
			typed.FirstFew(names, hostsShown))
	}
}
