package merge

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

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
			"counting each backend of each match for each listener; all wildcards count as one host", limits.Routes, limits.Bytes>>20, at.Domain), 1)
		return
	}
	g.total, g.used[namespace] = plus(g.total, cost, 1), plus(g.used[namespace], cost, 1)
}

// refuse keeps the requests that a member's guards cover from falling to a route without them. It takes the first of these that its namespace has room for:
//
//  1. a stub for each guarded route, which takes just that route's requests, if so many copies of those are within the limits;
//  2. one route that takes all that no other route of the hostname does, and closes the namespace's own;
//  3. nothing, but the namespace's own routes for the hostname are closed all the same.
func (g *merging) refuse(member *Member, at route.Placement, why problem.Problem, copies int) {
	g.remark(member.Name, at, &why)
	namespace, stubs := member.Name.Namespace, member.stubs(why)
	if stubs == nil {
		return
	}
	if within(plus(envoy.Size{}, route.SizeOfStubs(stubs), copies), limits) && g.placeStubs(member.Name, stubs, at, half(g.stubShare)) {
		return
	}
	if closed := (closedAt{at, namespace}); !g.closed.Has(closed) {
		g.closed.Insert(closed)
		if closing := route.Closing(member.Name, why); !g.placeStubs(member.Name, []*route.Route{closing}, at, g.stubShare) {
			g.unserved[at] = append(g.unserved[at], closing)
		}
	}
}

type closedAt struct {
	route.Placement
	namespace string
}

// stubs returns one for each route with a guard.
func (m *Member) stubs(why problem.Problem) (stubs []*route.Route) {
	for _, r := range m.Routes {
		if r.Policy.KeepsAnyoneOut() {
			stubs = append(stubs, r.AsStub(&why))
		}
	}
	return stubs
}

// placeStubs reports whether they fit in some room, with the wider routes or else without.
func (g *merging) placeStubs(owner types.NamespacedName, stubs []*route.Route, at route.Placement, room envoy.Size) bool {
	member := &Member{Name: owner, Routes: stubs, Size: route.SizeOfStubs(stubs)}
	bare := plus(g.usedForStubs[owner.Namespace], g.costOf(member, at), 1)
	whole := plus(bare, g.repeatsIn(at.Domain), 1)
	repeats := within(whole, half(g.stubShare))
	switch {
	case repeats:
		g.usedForStubs[owner.Namespace] = whole
	case within(bare, room):
		g.usedForStubs[owner.Namespace] = bare
	default:
		return false
	}
	g.place(member, at, !repeats)
	return true
}

// half is what stubs and repeats may take of a namespace's room. The rest is kept for the routes that close.
func half(room envoy.Size) envoy.Size {
	return envoy.Size{Routes: room.Routes / 2, Bytes: room.Bytes / 2}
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
