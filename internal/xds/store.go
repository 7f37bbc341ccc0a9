package xds

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/envoy"
)

// Store has the resources that gateways should have now. Publishing costs one map entry for each change and stream, and never waits for a gateway.
type Store struct {
	opened   chan struct{}
	openOnce sync.Once
	// strangers has a lock of its own.
	strangers strangers

	mu        sync.Mutex
	resources [kindCount]map[string]*Resource
	// recentlyRemoved has the clusters and endpoints that were removed a moment ago; see removal.go.
	recentlyRemoved map[Key]*Resource
	// formerClusters are by owner; see swap.go.
	formerClusters map[string][]*Resource
	listeners      *Listeners
	inboxes        sets.Set[*inbox]
	staleSecrets   sets.Set[string]
	// standingChanged is closed and replaced at each change of standing.
	standing        Standing
	standingChanged chan struct{}
}

// Update is one step between two consistent sets of resources, in which no route names a missing cluster.
type Update struct {
	// Resources maps a key to its new content, or to nil to remove it. The store adds and removes each table's scope.
	Resources map[Key]*Resource
	// FormerClusters replaces those of each owner that it names; see swap.go.
	FormerClusters map[string][]*Resource
	// Listeners is nil if they have not changed.
	Listeners *Listeners
	// Bulk marks part of a change to every Ingress. Gateways are sent the tables of later updates first.
	Bulk bool
}

// NewStore returns an empty store that answers nobody until it is opened.
func NewStore() *Store {
	s := &Store{
		opened: make(chan struct{}), standingChanged: make(chan struct{}), strangers: newStrangers(), staleSecrets: sets.New[string](),
		inboxes: sets.New[*inbox](), recentlyRemoved: map[Key]*Resource{}, formerClusters: map[string][]*Resource{},
	}
	for kind := range kindCount {
		s.resources[kind] = map[string]*Resource{}
	}
	return s
}

// Open declares that everything has been published. A gateway that was answered sooner would delete the rest.
func (s *Store) Open() { s.openOnce.Do(func() { close(s.opened) }) }

// Opened is closed by Open.
func (s *Store) Opened() <-chan struct{} { return s.opened }

// Publish applies an update, passing over the resources whose content is as it was.
func (s *Store) Publish(update Update) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, r := range update.Resources {
		old := s.resources[key.Kind][key.Name]
		if r.sameAs(old) {
			continue
		}
		s.setLocked(key, r, now, update.Bulk)
		if key.Kind == Table && old == nil {
			s.setLocked(Key{Scope, key.Name}, Encode(proxy.NewScope(key.Name)), now, update.Bulk)
		} else if key.Kind == Table && r == nil {
			s.setLocked(Key{Scope, key.Name}, nil, now, update.Bulk)
		}
	}
	s.setFormerClustersLocked(update.FormerClusters)
	if update.Listeners != nil {
		s.listeners = update.Listeners
		for inbox := range s.inboxes {
			inbox.wake.Send()
		}
	}
}

func (s *Store) setLocked(key Key, r *Resource, now time.Time, bulk bool) {
	var how flags
	if !bulk {
		how = urgent
	}
	resources := s.resources[key.Kind]
	switch {
	case r == nil:
		if kinds[key.Kind].keptWhenRemoved {
			s.keepRemovedLocked(resources[key.Name])
		}
		delete(resources, key.Name)
		how |= removed
	case resources[key.Name] == nil:
		how |= created
		fallthrough
	default:
		r.published = now
		resources[key.Name] = r
	}
	for inbox := range s.inboxes {
		inbox.noteLocked(key, how)
	}
}

// List returns the resources of one kind, by name, as a gateway of Envoy 1.40 gets them, with scoped tables or without.
// Slots differ from one gateway to the next, so here each certificate has a chain of its own.
func (s *Store) List(kind Kind, scoped bool) []*Resource {
	form := listenerForm{tier: envoy.Plain}
	if scoped {
		form.tier = envoy.Scoped
	}
	s.mu.Lock()
	resources, listeners := slices.Collect(maps.Values(s.resources[kind])), s.listeners
	s.mu.Unlock()
	sortByName(resources)
	switch {
	case kind == Listener:
		all, _ := listeners.of(form).forGateway(generations{})
		return all
	case kind == Extension:
		_, managers := listeners.of(form).forGateway(generations{})
		return append(resources, managers...)
	case kind == Scope && !scoped:
		return nil
	case kind == Table && !scoped:
		return []*Resource{PlainTable(resources, form.tier)}
	default:
		return resources
	}
}

// lacking returns those of some names that the store has no resource for.
func (s *Store) lacking(kind Kind, names []string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return s.resources[kind][name] != nil })
}

func sortByName(resources []*Resource) {
	slices.SortFunc(resources, func(a, b *Resource) int { return strings.Compare(a.Name, b.Name) })
}

// Gateways describes the connected gateways, by address.
func (s *Store) Gateways() []Gateway {
	s.mu.Lock()
	defer s.mu.Unlock()
	gateways := []Gateway{}
	for inbox := range s.inboxes {
		gateways = append(gateways, inbox.describeLocked())
	}
	slices.SortFunc(gateways, func(a, b Gateway) int { return strings.Compare(a.Address, b.Address) })
	return gateways
}

// Rejection returns some gateway's complaint about the current version of any of these resources, or of the operator's listeners.
func (s *Store) Rejection(keys []Key) (Rejection, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for inbox := range s.inboxes {
		for key, rejection := range inbox.rejections {
			current := key.Kind == Listener || rejection.Resource.sameAs(s.resources[key.Kind][key.Name])
			if key == (Key{Kind: Listener}) || (slices.Contains(keys, key) && current) {
				return rejection, true
			}
		}
	}
	return Rejection{}, false
}

// Current reports whether what was rejected is still in the store.
func (s *Store) Current(rejection Rejection) bool {
	if rejection.Kind == Listener {
		s.mu.Lock()
		listeners := s.listeners
		s.mu.Unlock()
		current := listeners.of(rejection.form)
		return !slices.ContainsFunc(rejection.listeners, func(c change) bool { return !current.has(c.resource) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return rejection.Resource.sameAs(s.resources[rejection.Kind][rejection.Name])
}
