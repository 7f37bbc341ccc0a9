package slots

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A set without a placement still serves clients: its listener is being replaced, or the gateway keeps listeners that may be
// newer than this replica's. Where that listener leads each name cannot change, but what its slots hold can.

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

// keepUp has hosts come, go and change hands as they do in the successor, whose slots take many seconds to fill among thousands.
func (s *set) keepUp(changed sets.Set[string], successor *placement) {
	plan, old := successor.plan, s.keptUpWith
	if !s.subscribed() || plan == nil {
		return
	}
	s.keptUpWith = plan
	var names []string
	if old != nil {
		names = slices.Concat(plan.changesSince(old), plan.namesOf(changed))
	} else {
		names = s.allNames(plan)
	}
	for _, name := range names {
		s.imitate(successor, name)
	}
}

// imitate gives a name what it has in the successor's slots. One that is to have some other chain stays as it is: only a listener can lead it there.
func (s *set) imitate(successor *placement, name string) {
	secret := successor.plan.byName[name]
	slot, hasRoom := s.slotFor(name)
	if !hasRoom || s.wanted(slot).isFrom(secret) || successor.bypasses(name) {
		return
	}
	if secret == "" {
		s.put(slot, occupant{})
		s.unreviewed = true // renew may have held a default certificate back for this name.
		return
	}
	// The host turns Ready on what this slot shows, so the successor must show the same from its first connection on.
	if content, _ := successor.secrets(secret); content != nil && successor.willShow(name, secret) && s.mayTake(name, content) && !s.defaultMayList(name) {
		s.put(slot, occupant{name, content})
	}
}

// defaultMayList reports whether Envoy might choose the default certificate for a name. That of an earlier stream may list any name without a slot.
func (s *set) defaultMayList(name string) bool {
	return !s.holds(name) && slices.ContainsFunc([]occupant{s.held[defaultSlot], s.wanted(defaultSlot)}, func(o occupant) bool {
		return !o.vacant() && (o.content.Certificate == nil || slices.Contains(o.content.Certificate.PossibleNames(), name))
	})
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
