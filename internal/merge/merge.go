// Package merge makes one virtual host, for each space and domain, of the Gateway API's routes, or the Kubernetes Ingresses, that share it.
// Each route has been linked alone, so a change to one costs only its own hosts.
//
// merge.go keeps who is where, admission.go and limits.go choose the members that a group serves, and hosts.go orders their routes.
// What is particular to Kubernetes' Ingresses is in ingresses.go.
package merge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

// Member is one HTTPRoute, GRPCRoute or Kubernetes Ingress.
type Member struct {
	Name    types.NamespacedName
	Created time.Time
	// Routes are linked, and Size is what they cost at each of the Placements.
	Routes     []*route.Route
	Size       envoy.Size
	Placements []route.Placement
	// Excess is how many of the last of those would make it larger than one object may be.
	Excess int
	// Sites take the place of all that for an Ingress.
	Sites []route.Site
}

// Group is the virtual hosts that are made together: one exact domain, or all in a space's fallback table, since those repeat each other's routes.
type Group struct {
	Space envoy.Space
	// Domain is envoy.FallbackTable for the latter.
	Domain string
}

// GroupOf returns the group that has a domain.
func GroupOf(space envoy.Space, domain string) Group {
	if envoy.TableFor(domain) == envoy.FallbackTable {
		domain = envoy.FallbackTable
	}
	return Group{space, domain}
}

// Name is the owner's name under which the group's hosts are served.
func (g Group) Name() types.NamespacedName { return owner.Merged.Name("", string(g.Space)+g.Domain) }

// Merger has the listeners of each space, and the members of each group. It is not safe for concurrent use.
type Merger struct {
	members   map[types.NamespacedName]*Member
	listeners map[envoy.Space][]route.Listener
	// shared has those of the shared space again, by hostname. ListenerSets may bring thousands.
	shared map[string][]route.Listener
	groups map[Group]*group
	stale  sets.Set[Group]
}

type group struct {
	// members has the oldest first.
	members []*Member
	// remarks are from the last merge, by member. Most have none.
	remarks map[types.NamespacedName][]Remark
	// namespaces has the one whose Ingresses that merge gave each domain to, if any.
	namespaces map[string]string
}

// Remark is something that merging has done to a member at one of its placements.
type Remark struct {
	route.Placement
	problem.Problem
}

// New returns a merger with nothing in it.
func New() *Merger {
	return &Merger{members: map[types.NamespacedName]*Member{}, listeners: map[envoy.Space][]route.Listener{}, groups: map[Group]*group{}, stale: sets.New[Group]()}
}

// Set replaces the member of the same name. One with no placements is taken out.
func (m *Merger) Set(next Member) {
	if old := m.members[next.Name]; old != nil {
		for key := range old.groups() {
			g := m.groups[key]
			i, _ := slices.BinarySearchFunc(g.members, old, oldestFirst)
			g.members = slices.Delete(g.members, i, i+1)
			m.stale.Insert(key)
		}
	}
	delete(m.members, next.Name)
	for key := range next.groups() {
		if m.groups[key] == nil {
			m.groups[key] = &group{}
		}
		g := m.groups[key]
		i, _ := slices.BinarySearchFunc(g.members, &next, oldestFirst)
		g.members, m.members[next.Name] = slices.Insert(g.members, i, &next), &next
		m.stale.Insert(key)
	}
}

// Routes returns those of a member, or none.
func (m *Merger) Routes(name types.NamespacedName) []*route.Route {
	return cmp.Or(m.members[name], &Member{}).Routes
}

// Sites returns those of a member, or none.
func (m *Merger) Sites(name types.NamespacedName) []route.Site {
	return cmp.Or(m.members[name], &Member{}).Sites
}

// Serves reports whether the last Flush gave an Ingress the domain of one of its Sites.
func (m *Merger) Serves(name types.NamespacedName, domain string) bool {
	return !slices.ContainsFunc(m.groups[GroupOf(envoy.SharedSpace, domain)].remarks[name], func(r Remark) bool {
		return r.Domain == domain && r.Reason == problem.DomainConflict
	})
}

func (m *Member) groups() sets.Set[Group] {
	all := sets.New[Group]()
	for _, at := range m.Placements {
		all.Insert(GroupOf(at.Listener.Port.Space, at.Domain))
	}
	for _, site := range m.Sites {
		all.Insert(GroupOf(envoy.SharedSpace, site.Domain))
	}
	return all
}

func oldestFirst(a, b *Member) int {
	return cmp.Or(a.Created.Compare(b.Created), hosts.Compare(a.Name, b.Name))
}

// SetListeners replaces those of a space. A listener shapes the hosts under its name, and on a TLS port of its own, all others too.
func (m *Merger) SetListeners(space envoy.Space, next []route.Listener) {
	old := m.listeners[space]
	next = slices.SortedFunc(slices.Values(next), func(a, b route.Listener) int { // No host depends on their order in the spec.
		return cmp.Or(cmp.Compare(a.Port.Number, b.Port.Number), strings.Compare(a.Hostname, b.Hostname))
	})
	if m.listeners[space] = next; len(next) == 0 {
		delete(m.listeners, space)
	}
	if space == envoy.SharedSpace {
		m.shared = map[string][]route.Listener{}
		for _, l := range next {
			m.shared[l.Hostname] = append(m.shared[l.Hostname], l)
		}
	}
	changed := sets.New(old...).SymmetricDifference(sets.New(next...)).UnsortedList()
	if len(changed) == 0 {
		return
	}
	names := sets.New[string]()
	for _, l := range changed {
		names.Insert(l.Hostname)
		m.stale.Insert(GroupOf(space, l.Hostname))
	}
	shapesAll := slices.ContainsFunc(changed, detectsMisdirection)
	shapes := func(key Group) bool { return shapesAll || names.HasAny(hosts.Patterns(key.Domain)...) }
	groups := sets.KeySet(m.groups)
	for _, l := range next { // Its name has a virtual host, even with no route.
		groups.Insert(GroupOf(space, l.Hostname))
	}
	for key := range groups {
		if key.Space == space && (key.Domain == envoy.FallbackTable || shapes(key)) {
			m.stale.Insert(key)
		}
	}
}

// listenersFor returns at least those that shape a group's hosts.
func (m *Merger) listenersFor(key Group) (listeners []route.Listener) {
	if key.Space != envoy.SharedSpace || key.Domain == envoy.FallbackTable {
		return m.listeners[key.Space]
	}
	for _, pattern := range hosts.Patterns(key.Domain) {
		listeners = append(listeners, m.shared[pattern]...)
	}
	return listeners
}

// Touch says that what Holders say of a domain may have changed.
func (m *Merger) Touch(domain string) {
	key := GroupOf(envoy.SharedSpace, domain)
	if m.groups[key] != nil || m.shared[domain] != nil {
		m.stale.Insert(key)
	}
}

// Holders say who has a domain on the public ports.
type Holders struct {
	// Knative returns the Ingress that serves exactly that domain. It has no name if there is none.
	Knative func(domain string) types.NamespacedName
	// Recorded returns the namespace whose Kubernetes Ingresses had it first, if any.
	Recorded func(domain string) string
}

// Namespace returns the one whose Kubernetes Ingresses the last Flush gave a domain to, if any.
func (m *Merger) Namespace(domain string) string {
	return cmp.Or(m.groups[GroupOf(envoy.SharedSpace, domain)], &group{}).namespaces[domain]
}

// Flush passes on the hosts of each group that may have changed, and returns the members whose Remarks have.
func (m *Merger) Flush(holders Holders, serve func(Group, []*route.VirtualHost)) (remarked []types.NamespacedName) {
	if len(m.stale) == 0 {
		return nil
	}
	for key := range m.stale {
		merged := m.merge(key, holders)
		serve(key, merged.virtualHosts())
		g := m.groups[key]
		if g == nil {
			continue
		}
		for _, member := range g.members {
			if !slices.Equal(g.remarks[member.Name], merged.remarks[member.Name]) {
				remarked = append(remarked, member.Name)
			}
		}
		if g.remarks, g.namespaces = merged.remarks, merged.namespaces; len(g.members) == 0 {
			delete(m.groups, key)
		}
	}
	m.stale = sets.New[Group]()
	return remarked
}

// Remarks returns those of the last Flush. One that is no problem.Notice means that the member is not served at that placement.
func (m *Merger) Remarks(name types.NamespacedName) (remarks []Remark) {
	for key := range cmp.Or(m.members[name], &Member{}).groups() {
		remarks = append(remarks, m.groups[key].remarks[name]...)
	}
	slices.SortFunc(remarks, func(a, b Remark) int { return strings.Compare(a.Message, b.Message) })
	return remarks
}

// Find returns the virtual host that a space has for exactly one domain, or nil.
func (m *Merger) Find(space envoy.Space, domain string, holders Holders) *route.VirtualHost {
	if merged := m.merge(GroupOf(space, domain), holders); merged.domains.Has(domain) {
		return merged.virtualHost(domain)
	}
	return nil
}
