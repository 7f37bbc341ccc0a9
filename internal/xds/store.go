package xds

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"

	"github.com/kourier/kourier/pkg/envoy"
)

// Store is the current snapshot. Publishing costs one map entry for each change and stream, and never waits for a gateway.
type Store struct {
	opened   chan struct{}
	openOnce sync.Once

	mu        sync.Mutex
	resources [kinds]map[string]*Resource
	// departed has the clusters and endpoints that were removed a moment ago; see recall.
	departed  map[Key]*Resource
	listeners *Listeners
	inboxes   map[*inbox]struct{}
}

// Update is one step from a consistent snapshot to the next.
type Update struct {
	// Resources maps a key to its new content, or to nil to remove it. Scopes follow their tables unasked.
	Resources map[Key]*Resource
	// Listeners is nil if they have not changed.
	Listeners *Listeners
	// Bulk lets other updates' tables overtake these.
	Bulk bool
}

// Listeners is all the listeners. They are large, so each layout is built only if a gateway needs it.
type Listeners struct {
	scoped, plain func() []*Resource
}

// NewListeners returns the listeners that build makes. It may be called later, from any goroutine.
func NewListeners(build func(scoped bool) []*listenerv3.Listener) *Listeners {
	now := time.Now()
	encode := func(scoped bool) func() []*Resource {
		return sync.OnceValue(func() (resources []*Resource) {
			for _, listener := range build(scoped) {
				r := Encode(listener)
				r.published = now
				resources = append(resources, r)
			}
			return resources
		})
	}
	return &Listeners{scoped: encode(true), plain: encode(false)}
}

func (l *Listeners) of(scoped bool) []*Resource {
	switch {
	case l == nil:
		return nil
	case scoped:
		return l.scoped()
	default:
		return l.plain()
	}
}

// NewStore returns an empty store that answers nobody until it is opened.
func NewStore() *Store {
	s := &Store{opened: make(chan struct{}), inboxes: map[*inbox]struct{}{}, departed: map[Key]*Resource{}}
	for kind := range kinds {
		s.resources[kind] = map[string]*Resource{}
	}
	return s
}

// Open declares the snapshot complete. A partial one would delete a running gateway's routes.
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
		s.set(key, r, now, update.Bulk)
		if key.Kind == Table && old == nil {
			s.set(Key{Scope, key.Name}, Encode(envoy.NewScope(key.Name)), now, update.Bulk)
		} else if key.Kind == Table && r == nil {
			s.set(Key{Scope, key.Name}, nil, now, update.Bulk)
		}
	}
	if update.Listeners != nil {
		s.listeners = update.Listeners
		for inbox := range s.inboxes {
			inbox.notify()
		}
	}
}

func (s *Store) set(key Key, r *Resource, now time.Time, bulk bool) {
	var how marks
	if !bulk {
		how = urgent
	}
	resources := s.resources[key.Kind]
	switch {
	case r == nil:
		s.remember(resources[key.Name])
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
		inbox.mark(key, how)
	}
}

// Snapshot returns the resources of one kind, by name, as a gateway with that layout gets them.
func (s *Store) Snapshot(kind Kind, scoped bool) []*Resource {
	s.mu.Lock()
	resources, listeners := slices.Collect(maps.Values(s.resources[kind])), s.listeners
	s.mu.Unlock()
	sortByName(resources)
	switch {
	case kind == Listener:
		return listeners.of(scoped)
	case kind == Scope && !scoped:
		return nil
	case kind == Table && !scoped:
		return []*Resource{PlainTable(resources)}
	default:
		return resources
	}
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
		gateway := inbox.gateway
		gateway.InSync = gateway.InSync && inbox.empty() && inbox.listeners == s.listeners && len(inbox.rejected) == 0
		gateways = append(gateways, gateway)
	}
	slices.SortFunc(gateways, func(a, b Gateway) int { return strings.Compare(a.Address, b.Address) })
	return gateways
}

// Rejection returns some gateway's complaint about the current version of any of these resources, or of the listeners.
func (s *Store) Rejection(keys []Key) (Rejection, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for inbox := range s.inboxes {
		for key, rejection := range inbox.rejected {
			if key.Kind == Listener || (slices.Contains(keys, key) && rejection.Resource.sameAs(s.resources[key.Kind][key.Name])) {
				return rejection, true
			}
		}
	}
	return Rejection{}, false
}

// Current reports whether what was rejected is still in the snapshot.
func (s *Store) Current(rejection Rejection) bool {
	if rejection.Kind == Listener {
		current := s.Snapshot(Listener, rejection.scoped)
		return !slices.ContainsFunc(rejection.listeners, func(c change) bool { return !slices.ContainsFunc(current, c.resource.sameAs) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return rejection.Resource.sameAs(s.resources[rejection.Kind][rejection.Name])
}
