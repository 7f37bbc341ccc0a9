package merge

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

// merging is the state of one merge of a group.
type merging struct {
	Group
	listeners []route.Listener
	// domains are those that get a virtual host, and placed has the members at each placement, the oldest first.
	domains sets.Set[string]
	placed  map[route.Placement][]*Member
	remarks map[types.NamespacedName][]Remark
	// namespaces has the one whose Kubernetes Ingresses hold each domain, and sites what they bring to it, the oldest first.
	namespaces map[string]string
	sites      map[string][]site

	// A wildcard's routes are repeated in each virtual host under it. So hostsUnder counts those for each wildcard,
	// and ownSize has what each domain adds to them. total is the cost of the group.
	hostsUnder map[string]int
	ownSize    map[string]envoy.Size
	total      envoy.Size
	// used and usedForStubs have what each namespace has added to it, by its members and by what stands for those that are refused. It may be at most share, or stubShare.
	used, usedForStubs map[string]envoy.Size
	share, stubShare   envoy.Size
}

// merge first admits all. Only if that is past the limits does it begin again, with a share for each namespace.
func (m *Merger) merge(key Group, holders Holders) *merging {
	unlimited := envoy.Size{Routes: math.MaxInt, Bytes: math.MaxInt}
	g := m.admitAll(key, holders, unlimited, unlimited)
	if within(g.total, limits) {
		return g
	}
	return m.admitAll(key, holders, fairShare(g.used), envoy.Size{Routes: limits.Routes / len(g.used), Bytes: limits.Bytes})
}

func (m *Merger) admitAll(key Group, holders Holders, share, stubShare envoy.Size) *merging {
	g := &merging{
		Group: key, listeners: m.listenersFor(key), domains: sets.New[string](), placed: map[route.Placement][]*Member{},
		namespaces: map[string]string{}, sites: map[string][]site{}, hostsUnder: map[string]int{}, ownSize: map[string]envoy.Size{},
		used: map[string]envoy.Size{}, usedForStubs: map[string]envoy.Size{}, share: share, stubShare: stubShare,
	}
	if key.Space != envoy.SharedSpace {
		holders.Knative = func(string) types.NamespacedName { return types.NamespacedName{} }
	}
	members := cmp.Or(m.groups[key], &group{}).members
	sites := sitesIn(key, members)
	g.chooseNamespaces(sites, holders)
	// A listener's name keeps requests from the routes of wider listeners, even while it has none itself.
	for _, l := range g.listeners {
		if GroupOf(key.Space, l.Hostname) == key && holders.Knative(l.Hostname).Name == "" && (l.Hostname != "*" || detectsMisdirection(l)) {
			g.addDomain(l.Hostname)
		}
	}
	for _, member := range members {
		for _, at := range member.Placements {
			if GroupOf(at.Listener.Port.Space, at.Domain) == key {
				g.admit(member, at, holders.Knative(at.Domain))
			}
		}
	}
	for _, s := range sites {
		g.admitSite(s, holders.Knative(s.Domain))
	}
	return g
}

func (g *merging) admit(member *Member, at route.Placement, ingress types.NamespacedName) {
	earlier := slices.IndexFunc(g.placed[at], (*Member).servesClients)
	switch {
	case ingress.Name != "":
		g.remark(member.Name, at, problem.New(problem.DomainConflict, "host %q belongs to %s", at.Domain, owner.Describe(ingress)))
	case g.namespaces[at.Domain] != "":
		g.remark(member.Name, at, problem.New(problem.DomainConflict, "host %q belongs to the Ingresses of namespace %q", at.Domain, g.namespaces[at.Domain]))
	case earlier >= 0 && member.servesClients() && owner.KindOf(g.placed[at][earlier].Name) != owner.KindOf(member.Name):
		g.remark(member.Name, at, problem.New(problem.DomainConflict, "host %q belongs to the older %s, and an HTTPRoute and a GRPCRoute cannot share one",
			at.Domain, owner.Describe(g.placed[at][earlier].Name)))
	default:
		g.placeOrRefuse(member, at)
	}
}

// servesClients is false for cert-manager's solver, which is an HTTPRoute, and must be reached on a GRPCRoute's host too.
func (m *Member) servesClients() bool {
	return slices.ContainsFunc(m.Routes, func(r *route.Route) bool { return !r.Challenge })
}

func (g *merging) placeOrRefuse(member *Member, at route.Placement) {
	namespace := member.Name.Namespace
	if cost := g.costOf(member, at); within(plus(g.used[namespace], cost, 1), g.share) {
		g.total, g.used[namespace] = plus(g.total, cost, 1), plus(g.used[namespace], cost, 1)
		g.place(member, at)
		return
	}
	why := problem.New(problem.LimitExceeded, "older routes have taken this namespace's share of the %d routes or %d MiB that host %q may have, "+
		"counting each backend of each match for each listener; all wildcards count as one host", route.MaxRoutes, route.MaxBytes>>20, at.Domain)
	g.remark(member.Name, at, why)
	// The requests that its guards cover must not fall to a route without them.
	stub := &Member{Name: member.Name, Created: member.Created}
	for _, r := range member.Routes {
		if r.Policy.KeepsAnyoneOut() {
			stub.Routes, stub.Size.Routes = append(stub.Routes, r.Refused()), stub.Size.Routes+1
		}
	}
	if stub.Routes == nil {
		return
	}
	if !within(plus(g.usedForStubs[namespace], g.costOf(stub, at), 1), g.stubShare) {
		// One such route does for all of a namespace's. A host that has no route yet has none that could take its requests.
		isClosed := slices.ContainsFunc(g.placed[at], func(other *Member) bool { return other.closes && other.Name.Namespace == namespace })
		if isClosed || len(g.placed[at]) == 0 {
			return
		}
		stub.Routes, stub.Size.Routes, stub.closes = []*route.Route{route.Closing(member.Name, "/", *why)}, 1, true
	}
	g.usedForStubs[namespace] = plus(g.usedForStubs[namespace], g.costOf(stub, at), 1)
	g.place(stub, at)
}

// costOf is what a member would add at a placement, with the repeats of its own routes, and of the wider ones in a new virtual host.
func (g *merging) costOf(member *Member, at route.Placement) envoy.Size {
	cost := member.Size
	if isRepeated(at) {
		cost = plus(cost, member.Size, g.hostsUnder[at.Domain])
	}
	if !g.domains.Has(at.Domain) {
		for _, wildcard := range g.widerThan(at.Domain) {
			cost = plus(cost, g.ownSize[wildcard], 1)
		}
	}
	return cost
}

// isRepeated is false for a Kubernetes Ingress's wildcard, which covers one label.
func isRepeated(at route.Placement) bool { return at != placementOf(at.Domain) || at.Domain == "*" }

func (g *merging) place(member *Member, at route.Placement) {
	g.addDomain(at.Domain)
	if g.placed[at] = append(g.placed[at], member); isRepeated(at) {
		g.ownSize[at.Domain] = plus(g.ownSize[at.Domain], member.Size, 1)
	}
}

func plus(size, added envoy.Size, copies int) envoy.Size {
	return envoy.Size{Routes: size.Routes + copies*added.Routes, Bytes: size.Bytes + copies*added.Bytes}
}

func (g *merging) addDomain(domain string) {
	if !g.domains.Has(domain) {
		g.domains.Insert(domain)
		for _, wildcard := range g.widerThan(domain) {
			g.hostsUnder[wildcard]++
		}
	}
}

// widerThan returns the wildcards whose routes a domain's virtual host repeats, the narrowest first.
// One with a table of its own needs none, since the requests that it does not take go on to the fallback table.
func (g *merging) widerThan(domain string) []string {
	if g.Domain != envoy.FallbackTable {
		return nil
	}
	return slices.DeleteFunc(hosts.Patterns(domain), func(pattern string) bool { return pattern == domain })
}

func (g *merging) remark(member types.NamespacedName, at route.Placement, p *problem.Problem) {
	if g.remarks == nil {
		g.remarks = map[types.NamespacedName][]Remark{}
	}
	if next := (Remark{at, *p}); !slices.Contains(g.remarks[member], next) {
		g.remarks[member] = append(g.remarks[member], next)
	}
}
