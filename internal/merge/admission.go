package merge

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// bare are those of them whose virtual host repeats no wider routes, for want of room.
	bare   sets.Set[string]
	placed map[route.Placement][]*Member
	// closed has each placement and namespace with a closing route. unserved are those routes that there was no room for; see refuse.
	closed   sets.Set[closedAt]
	unserved map[route.Placement][]*route.Route
	remarks  map[types.NamespacedName][]Remark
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
	g := m.admitAll(key, holders, unlimited, limits)
	var stubs envoy.Size
	for _, used := range g.usedForStubs {
		stubs = plus(stubs, used, 1)
	}
	if within(g.total, limits) && within(stubs, limits) {
		return g
	}
	namespaces := sets.KeySet(g.used).Union(sets.KeySet(g.usedForStubs)).Len()
	return m.admitAll(key, holders, fairShare(g.used), envoy.Size{Routes: limits.Routes / namespaces, Bytes: limits.Bytes / namespaces})
}

func (m *Merger) admitAll(key Group, holders Holders, share, stubShare envoy.Size) *merging {
	g := &merging{
		Group: key, listeners: m.listenersFor(key), domains: sets.New[string](), bare: sets.New[string](), placed: map[route.Placement][]*Member{},
		closed: sets.New[closedAt](), unserved: map[route.Placement][]*route.Route{},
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
			g.addDomain(l.Hostname, false)
		}
	}
	for _, member := range members {
		for i, at := range member.Placements {
			if GroupOf(at.Listener.Port.Space, at.Domain) == key {
				g.admit(member, at, holders.Knative(at.Domain), i+1-(len(member.Placements)-member.Excess))
			}
		}
	}
	for _, s := range sites {
		g.admitSite(s, holders.Knative(s.Domain))
	}
	return g
}

// admit takes the placement's number among those in Excess, which is less than 1 for any other.
func (g *merging) admit(member *Member, at route.Placement, ingress types.NamespacedName, excess int) {
	earlier := slices.IndexFunc(g.placed[at], (*Member).servesClients)
	switch {
	case ingress.Name != "":
		g.remark(member.Name, at, problem.New(problem.DomainConflict, "host %q belongs to %s", at.Domain, owner.Describe(ingress)))
	case g.namespaces[at.Domain] != "":
		g.remark(member.Name, at, problem.New(problem.DomainConflict, "host %q belongs to the Ingresses of namespace %q", at.Domain, g.namespaces[at.Domain]))
	case earlier >= 0 && member.servesClients() && owner.KindOf(g.placed[at][earlier].Name) != owner.KindOf(member.Name):
		g.remark(member.Name, at, problem.New(problem.DomainConflict, "host %q belongs to the older %s, and an HTTPRoute and a GRPCRoute cannot share one",
			at.Domain, owner.Describe(g.placed[at][earlier].Name)))
	case excess > 0: // Its stubs on all hosts together stay within the limits too.
		g.refuse(member, at, *problem.New(problem.LimitExceeded, "it is not served on host %q of listener %s: it would make more than %d routes or %d MiB, "+
			"counting each backend of each match for each host and listener", at.Domain, at.Listener.Name, limits.Routes, limits.Bytes>>20), excess)
	default:
		g.placeOrRefuse(member, at)
	}
}

// servesClients is false for cert-manager's solver, which is an HTTPRoute, and must be reached on a GRPCRoute's host too.
func (m *Member) servesClients() bool {
	return slices.ContainsFunc(m.Routes, func(r *route.Route) bool { return !r.Challenge })
}

func (g *merging) remark(member types.NamespacedName, at route.Placement, p *problem.Problem) {
	if g.remarks == nil {
		g.remarks = map[types.NamespacedName][]Remark{}
	}
	if next := (Remark{at, *p}); !slices.Contains(g.remarks[member], next) {
		g.remarks[member] = append(g.remarks[member], next)
	}
}
