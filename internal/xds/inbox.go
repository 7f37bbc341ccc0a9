package xds

import (
	"maps"

	"github.com/kourier/kourier/internal/slots"
	"github.com/kourier/kourier/internal/wake"
)

// flags say how a resource has changed since a stream last looked, and how it is to be sent.
type flags uint8

const (
	// urgent changes are sent before those of a bulk update.
	urgent flags = 1 << iota
	// forced content is sent even if the gateway has acknowledged that version already.
	forced
	// created and removed say what happened in the store. Together they may cancel out; see noteLocked.
	created
	removed
	// leaving content has been removed from the store, and is sent only so that the gateway does not lose it too early.
	leaving
)

// change is a resource's content at one moment, on its way to a gateway.
type change struct {
	name string
	// resource is nil for a removal.
	resource *Resource
	flags    flags
	// refusals counts the rejected responses that it has been in.
	refusals uint8
}

// inbox is the part of a stream that other goroutines touch, under the store's lock. It notes names and
// not content, so however far a gateway lags, its backlog is never more than one entry for each resource.
type inbox struct {
	store *Store
	wake  wake.Signal
	// changed is nil for the kinds that the gateway has not asked for.
	changed [kindCount]map[string]flags
	// listeners is the set that the stream took last.
	listeners *Listeners

	// Only the stream's goroutine writes these two, so it may read them without the lock.
	gateway Gateway
	// rejections has that of any of the operator's listeners under a key with no name.
	rejections map[Key]Rejection
}

func (s *Store) openInbox(gateway Gateway) *inbox {
	b := &inbox{store: s, wake: wake.New(), gateway: gateway, rejections: map[Key]Rejection{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inboxes.Insert(b)
	return b
}

func (b *inbox) close() {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	b.store.inboxes.Delete(b)
}

// follow starts noting the changes of one kind.
func (b *inbox) follow(kind Kind) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	b.changed[kind] = map[string]flags{}
}

// noteLacking counts as changed every resource of a kind that a gateway with these versions lacks.
func (b *inbox) noteLacking(kind Kind, versions map[string]string) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	for name, r := range b.store.resources[kind] {
		if versions[name] != r.Version {
			b.noteLocked(r.Key, urgent)
		}
	}
}

// recognize returns the record of a resource that the gateway kept from an earlier stream, and notes it unless it is current.
// After a restart all gateways come back at once, and nearly all that they have is.
func (b *inbox) recognize(key Key, version string) *Resource {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	r := b.store.resources[key.Kind][key.Name]
	if r == nil || r.Version != version {
		r = &Resource{Key: key, Version: version, versionOnly: true}
	}
	// Listeners need no note, being compared as a whole set.
	if _, noted := b.changed[key.Kind][key.Name]; (noted || r.versionOnly) && key.Kind != Listener {
		b.noteKnownLocked(key, urgent)
	}
	return r
}

// note counts resources as changed, so that the stream takes their current content.
func (b *inbox) note(kind Kind, how flags, names ...string) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	for _, name := range names {
		b.noteKnownLocked(Key{kind, name}, how)
	}
}

// noteKnownLocked is for a name that the stream knows, so that the gateway may have a version of it.
func (b *inbox) noteKnownLocked(key Key, how flags) {
	b.noteLocked(key, how)
	if noted, found := b.changed[key.Kind][key.Name]; found {
		b.changed[key.Kind][key.Name] = noted &^ created
	}
}

func (b *inbox) noteLocked(key Key, how flags) {
	names := b.changed[key.Kind]
	if names == nil {
		return
	}
	before, noted := names[key.Name]
	switch {
	case how&removed != 0 && before&(created|forced) == created:
		delete(names, key.Name) // It was created and removed before the stream looked, so the gateway need not hear of it.
	case noted:
		// After a removal and a new creation, the gateway may still have the first version, so it must hear of another removal.
		names[key.Name] = before | how&^created
	default:
		names[key.Name] = how
	}
	b.wake.Send()
}

// take empties the inbox, and returns the content of what changed, all from one version of the store.
// Clusters, filters and tables are taken only for a new round. The listeners are nil unless they are wanted and have changed.
func (b *inbox) take(newRound, wantListeners bool) (taken [kindCount][]change, listeners *Listeners) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	for kind := range kindCount {
		if len(b.changed[kind]) > 0 && (newRound || !kinds[kind].inRounds) {
			taken[kind] = b.takeKindLocked(kind)
		}
	}
	if wantListeners && b.listeners != b.store.listeners {
		b.listeners, listeners = b.store.listeners, b.store.listeners
	}
	return taken, listeners
}

// retakeListeners counts the listeners as changed.
func (b *inbox) retakeListeners() {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	b.listeners = nil
	b.wake.Send()
}

// hasNewListeners reports whether the stream has yet to take the store's.
func (b *inbox) hasNewListeners() bool {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	return b.listeners != b.store.listeners
}

// takeKind takes the changes of one kind, whatever the round.
func (b *inbox) takeKind(kind Kind) []change {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	if len(b.changed[kind]) == 0 {
		return nil
	}
	return b.takeKindLocked(kind)
}

func (b *inbox) takeKindLocked(kind Kind) []change {
	changes := make([]change, 0, len(b.changed[kind]))
	left := map[string]flags{} // A cleared map would stay as slow to walk as it was large.
	for name, how := range b.changed[kind] {
		// Endpoints wait for their changed cluster. When internal TLS is turned on, the cluster starts to speak TLS and the
		// endpoints move to the pods' TLS port. If they went first, the old cluster would send plaintext to that port.
		if _, clusterWaits := b.changed[Cluster][name]; clusterWaits && kind == Endpoints && how&forced == 0 {
			left[name] = how
			continue
		}
		c := change{name: name, resource: b.store.resources[kind][name], flags: how}
		if last := b.store.recentlyRemoved[Key{kind, name}]; c.resource == nil && last != nil && how&forced != 0 {
			c.resource, c.flags = last, how|leaving
		}
		changes = append(changes, c)
	}
	b.changed[kind] = left
	return changes
}

// setProgress records whether the gateway has acknowledged all that the stream has taken, and where it has its certificates.
func (b *inbox) setProgress(inSync bool, usage *slots.Usage) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	b.gateway.InSync, b.gateway.CertificateSlots = inSync, usage
}

// delivered returns whether the gateway was in sync at the last setProgress.
func (b *inbox) delivered() bool {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	return b.gateway.InSync
}

// describeLocked counts a gateway as behind while its stream has anything left to take.
func (b *inbox) describeLocked() Gateway {
	gateway := b.gateway
	gateway.InSync = gateway.InSync && b.listeners == b.store.listeners && len(b.rejections) == 0
	for _, names := range b.changed {
		gateway.InSync = gateway.InSync && len(names) == 0
	}
	return gateway
}

func (b *inbox) addRejection(key Key, rejection Rejection) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	b.rejections[key], b.gateway.LastRejection = rejection, rejection.summary()
}

// forgetRejection reports whether there was one.
func (b *inbox) forgetRejection(key Key) bool {
	_, found := b.rejections[key]
	if found {
		b.store.mu.Lock()
		defer b.store.mu.Unlock()
		delete(b.rejections, key)
	}
	return found
}

func (b *inbox) forgetRejections(kind Kind) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	maps.DeleteFunc(b.rejections, func(key Key, _ Rejection) bool { return key.Kind == kind })
}
