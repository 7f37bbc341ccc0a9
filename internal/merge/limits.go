package merge

import (
	"slices"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

// limits are those of one group.
var limits = envoy.Size{Routes: route.MaxRoutes, Bytes: route.MaxBytes}

// placeOrRefuse keeps a member's namespace within its share. A new virtual host does without the wider routes before its own are
// refused, since those may be anyone's, and of any size.
func (g *merging) placeOrRefuse(member *Member, at route.Placement) {
	namespace, own := member.Name.Namespace, g.costOf(member, at)
	fits := func(cost envoy.Size) bool { return within(plus(g.used[namespace], cost, 1), g.share) }
	cost := plus(own, g.repeatsIn(at.Domain), 1)
	switch {
	case fits(cost):
		g.place(member, at, false)
	case fits(own):
		cost = own
		g.place(member, at, true)
		g.remark(member.Name, at, problem.New(problem.PathIgnored, "on host %q, what it does not take gets 404, since there is no room to repeat the routes of wider hosts", at.Domain))
	default:
		g.refuse(member, at, *problem.New(problem.LimitExceeded, "older routes have taken this namespace's share of the %d routes or %d MiB that host %q may have, "+
			"counting each backend of each match for each listener; all wildcards count as one host", limits.Routes, limits.Bytes>>20, at.Domain), g.stubShare)
		return
	}
	g.total, g.used[namespace] = plus(g.total, cost, 1), plus(g.used[namespace], cost, 1)
}

// refuse keeps the requests that a member's guards cover from falling to a route without them. If its namespace has some room for
// that, a stub takes exactly those requests. Otherwise nothing is added, and the namespace's other routes there admit nobody.
func (g *merging) refuse(member *Member, at route.Placement, why problem.Problem, room envoy.Size) {
	g.remark(member.Name, at, &why)
	guarded := slices.DeleteFunc(slices.Clone(member.Routes), func(r *route.Route) bool { return !r.Policy.KeepsAnyoneOut() })
	namespace, stub := member.Name.Namespace, &Member{Name: member.Name, Created: member.Created, Size: envoy.Size{Routes: len(guarded)}}
	switch used := plus(g.usedForStubs[namespace], plus(g.costOf(stub, at), g.repeatsIn(at.Domain), 1), 1); {
	case len(guarded) == 0:
	case within(used, room):
		stub.Routes, g.usedForStubs[namespace] = route.Stubs(guarded, &why), used
		g.place(stub, at, false)
	case !slices.ContainsFunc(g.closings[at], func(other *route.Route) bool { return other.Owner.Namespace == namespace }):
		g.closings[at] = append(g.closings[at], route.Closing(member.Name, why))
	}
}

// hold gives a domain a virtual host, even if all that was meant for it has been refused.
func (g *merging) hold(domain, namespace string) {
	used := plus(g.usedForStubs[namespace], g.repeatsIn(domain), 1)
	if within(used, g.stubShare) {
		g.usedForStubs[namespace] = used
	}
	g.addDomain(domain, !within(used, g.stubShare))
}

// costOf is what a member's routes add at a placement, with their repeats in the narrower hosts that there are.
func (g *merging) costOf(member *Member, at route.Placement) envoy.Size {
	if !isRepeated(at) {
		return member.Size
	}
	return plus(member.Size, member.Size, g.hostsUnder[at.Domain])
}

// repeatsIn is what the wider routes add to a domain's virtual host, unless there is one already.
func (g *merging) repeatsIn(domain string) (size envoy.Size) {
	if !g.domains.Has(domain) {
		for _, wildcard := range g.widerThan(domain) {
			size = plus(size, g.ownSize[wildcard], 1)
		}
	}
	return size
}

// isRepeated is false for a Kubernetes Ingress's wildcard, which covers one label.
func isRepeated(at route.Placement) bool { return at != placementOf(at.Domain) || at.Domain == "*" }

func (g *merging) place(member *Member, at route.Placement, bare bool) {
	g.addDomain(at.Domain, bare)
	if g.placed[at] = append(g.placed[at], member); isRepeated(at) {
		g.ownSize[at.Domain] = plus(g.ownSize[at.Domain], member.Size, 1)
	}
}

// addDomain leaves one that is there as it is.
func (g *merging) addDomain(domain string, bare bool) {
	if g.domains.Has(domain) {
		return
	}
	if g.domains.Insert(domain); bare {
		g.bare.Insert(domain)
	}
	for _, wildcard := range g.widerThan(domain) {
		g.hostsUnder[wildcard]++
	}
}

// widerThan returns the wildcards whose routes a domain's virtual host repeats, the narrowest first.
// One with a table of its own needs none, since the requests that it does not take go on to the fallback table.
func (g *merging) widerThan(domain string) []string {
	if g.Domain != envoy.FallbackTable || g.bare.Has(domain) {
		return nil
	}
	return slices.DeleteFunc(hosts.Patterns(domain), func(pattern string) bool { return pattern == domain })
}

func plus(size, added envoy.Size, copies int) envoy.Size {
	return envoy.Size{Routes: size.Routes + copies*added.Routes, Bytes: size.Bytes + copies*added.Bytes}
}

func within(size, most envoy.Size) bool {
	return size.Routes <= most.Routes && size.Bytes <= most.Bytes
}

// fairShare returns the most that one namespace may have of a group's limits, given what each asks for. Those that ask for little
// get it all, so a tenant that enlarges its old routes pushes out its own, and not a neighbour's.
func fairShare(asked map[string]envoy.Size) envoy.Size {
	var routes, bytes []int
	for _, size := range asked {
		routes, bytes = append(routes, size.Routes), append(bytes, size.Bytes)
	}
	return envoy.Size{Routes: level(routes, limits.Routes), Bytes: level(bytes, limits.Bytes)}
}

// level returns the highest cap on each demand with which all stay within a limit.
func level(demands []int, limit int) int {
	slices.Sort(demands)
	left := limit
	for i, demand := range demands {
		if share := left / (len(demands) - i); demand > share {
			return share
		}
		left -= demand
	}
	return limit
}
