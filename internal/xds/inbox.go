package xds

// marks say how a name has changed since its stream last looked.
type marks uint8

const (
	// urgent changes go before bulk ones.
	urgent marks = 1 << iota
	// forced content is sent even if the gateway seems to have it.
	forced
	created
	removed
	// recalled content has left the snapshot, and is sent only so that the gateway does not lose it too early.
	recalled
)

// inbox is the part of a stream that others may touch, under the store's lock. It holds names and
// not content, so however far a gateway lags, its backlog is never more than one snapshot.
type inbox struct {
	wake chan struct{}
	// changed is nil for the kinds that the gateway has not asked for.
	changed [kinds]map[string]marks
	// listeners is the set that the stream took last.
	listeners *Listeners

	gateway  Gateway
	rejected map[Key]Rejection
}

// Gateway describes a connected Envoy.
type Gateway struct {
	Address      string `json:"address"`
	EnvoyVersion string `json:"envoyVersion"`
	Protocol     string `json:"protocol"`
	ScopedRoutes bool   `json:"scopedRoutes"`
	// InSync means that it has acknowledged the whole of the current snapshot.
	InSync        bool   `json:"inSync"`
	LastRejection string `json:"lastRejection,omitempty"`
}

func (b *inbox) mark(key Key, how marks) {
	names := b.changed[key.Kind]
	if names == nil {
		return
	}
	before, seen := names[key.Name]
	switch {
	case how&removed != 0 && before&(created|forced) == created:
		delete(names, key.Name) // It came and went unseen.
	case seen:
		names[key.Name] = before | how&^created
	default:
		names[key.Name] = how
	}
	b.notify()
}

func (b *inbox) notify() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *inbox) empty() bool {
	for _, names := range b.changed {
		if len(names) > 0 {
			return false
		}
	}
	return true
}

// change is a resource's content at one moment, on its way to a gateway.
type change struct {
	name string
	// resource is nil for a removal.
	resource *Resource
	marks    marks
}

// take empties the inbox of one kind. The caller holds the store's lock.
func (s *Store) take(b *inbox, kind Kind) []change {
	if len(b.changed[kind]) == 0 {
		return nil
	}
	changes := make([]change, 0, len(b.changed[kind]))
	left := map[string]marks{} // A cleared map would stay as slow to walk as it was large.
	for name, how := range b.changed[kind] {
		// Endpoints must not overtake their cluster, which may be about to speak another protocol to another port.
		if _, pending := b.changed[Cluster][name]; pending && kind == Endpoints && how&forced == 0 {
			left[name] = how
			continue
		}
		c := change{name, s.resources[kind][name], how}
		if gone := s.departed[Key{kind, name}]; c.resource == nil && gone != nil && how&forced != 0 {
			c.resource, c.marks = gone, how|recalled
		}
		changes = append(changes, c)
	}
	b.changed[kind] = left
	return changes
}
