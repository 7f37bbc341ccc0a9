package merge

import (
	"cmp"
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
	// and ownSize has what each domain adds to them. total is the cost of the group, and stubs that of refused members.
	hostsUnder   map[string]int
	ownSize      map[string]envoy.Size
	total, stubs envoy.Size
	// used has the size of each namespace's members, not counting repeats, which may be at most share.
	used  map[string]envoy.Size
	share envoy.Size
}

func (m *Merger) merge(key Group, holders Holders) *merging {
	g := &merging{
		Group: key, listeners: m.listeners[key.Space], domains: sets.New[string](), placed: map[route.Placement][]*Member{},
		namespaces: map[string]string{}, sites: map[string][]site{}, hostsUnder: map[string]int{}, ownSize: map[string]envoy.Size{}, used: map[string]envoy.Size{},
	}
	if key.Space != envoy.SharedSpace {
		holders.Knative = func(string) types.NamespacedName { return types.NamespacedName{} }
	}
	members := cmp.Or(m.groups[key], &group{}).members
	var sites []site
	asked := map[string]envoy.Size{}
	for _, member := range members {
		namespace := member.Name.Namespace
		for i, each := range member.Sites {
			if GroupOf(envoy.SharedSpace, each.Domain) == key {
				sites, asked[namespace] = append(sites, site{&member.Sites[i], member}), plus(asked[namespace], each.Size, 1)
			}
		}
		for _, at := range member.Placements {
			if GroupOf(at.Listener.Port.Space, at.Domain) == key {
				asked[namespace] = plus(asked[namespace], member.Size, 1)
			}
		}
	}
	g.share = fairShare(asked)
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
	used := plus(g.used[member.Name.Namespace], member.Size, 1)
	if used.Routes <= g.share.Routes && used.Bytes <= g.share.Bytes && g.place(member, at, &g.total) {
		g.used[member.Name.Namespace] = used
		return
	}
	g.remark(member.Name, at, problem.New(problem.LimitExceeded, "older routes have taken this namespace's share of the %d routes or %d MiB that host %q may have, "+
		"counting each backend of each match for each listener; all wildcards count as one host", route.MaxRoutes, route.MaxBytes>>20, at.Domain))
	// The requests that its guards cover must not fall to a route without them.
	stub := Member{Name: member.Name, Created: member.Created}
	for _, r := range member.Routes {
		if r.Policy.KeepsAnyoneOut() {
			stub.Routes, stub.Size.Routes = append(stub.Routes, r.Refused()), stub.Size.Routes+1
		}
	}
	if stub.Routes != nil {
		g.place(&stub, at, &g.stubs)
	}
}

// place adds a member, unless that would take a budget past the limits.
func (g *merging) place(member *Member, at route.Placement, budget *envoy.Size) bool {
	size := plus(*budget, member.Size, 1+g.hostsUnder[at.Domain])
	if !g.domains.Has(at.Domain) {
		for _, wildcard := range g.widerThan(at.Domain) {
			size = plus(size, g.ownSize[wildcard], 1)
		}
	}
	if size.Routes > route.MaxRoutes || size.Bytes > route.MaxBytes {
		return false
	}
	g.addDomain(at.Domain)
	*budget, g.ownSize[at.Domain], g.placed[at] = size, plus(g.ownSize[at.Domain], member.Size, 1), append(g.placed[at], member)
	return true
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
