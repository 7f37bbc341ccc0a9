package slots

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A set without a placement still serves clients: its listener is being replaced, or the gateway keeps listeners that may be
// newer than this replica's. Where that listener leads each name cannot change, so only slots that are in use are kept up to date.

// renew replaces certificates by later ones from the same Secrets, and changes nothing else.
func (s *set) renew(changed sets.Set[string], secrets Secrets) {
	if !s.subscribed() || (len(changed) == 0 && !s.unreviewed) {
		return
	}
	for slot := defaultSlot; slot < len(s.held); slot++ {
		o := s.wanted(slot)
		if o.vacant() || (!s.unreviewed && !changed.Has(o.content.Secret)) {
			continue
		}
		if content, stale := secrets(o.content.Secret); content != nil && !stale && s.mayTake(o.serverName, content) {
			s.put(slot, occupant{o.serverName, content})
		}
	}
	s.unreviewed = false
}

// handOver takes a host's former certificate away as soon as the host has changed hands or gone, since the successor's
// slots may take most of a minute to fill. A host that is to have some other chain keeps its slot: only a listener can lead it there.
func (s *set) handOver(changed sets.Set[string], successor *placement) {
	plan := successor.plan
	if !s.subscribed() || plan == nil || (plan == s.handedOver && len(changed) == 0) {
		return
	}
	s.handedOver = plan
	for slot := firstSlot; slot < len(s.held); slot++ {
		o := s.wanted(slot)
		secret := plan.byName[o.serverName]
		if o.vacant() || o.isFrom(secret) || successor.bypasses(o.serverName) {
			continue
		}
		if secret == "" {
			s.put(slot, occupant{})
			continue
		}
		// The host turns Ready on what this slot shows, so the successor must show the same from its first connection on.
		if content, _ := successor.secrets(secret); content != nil && s.mayTake(o.serverName, content) && successor.willShow(o.serverName, secret) {
			s.put(slot, occupant{o.serverName, content})
		}
	}
}

// mayTake reports whether a certificate would be shown for this name alone. With no name, it is the default, and must list none that has a slot.
func (s *set) mayTake(serverName string, content *Content) bool {
	switch {
	case s.refused.Has(content.Version):
		return false
	case serverName == "":
		return !slices.ContainsFunc(content.Certificate.PossibleNames(), s.holds)
	default:
		return content.fits(serverName, s.id.shape)
	}
}
