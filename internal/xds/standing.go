package xds

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Standing is what the controller knows of the gateways and of itself. It decides who is served, and with what.
type Standing struct {
	// Pods are the addresses of the gateways, ready or not, and Ranges those that the operator admits besides.
	Pods   []netip.Addr
	Ranges []netip.Prefix
	Doubts Doubts
	// StaleSecrets names the secrets whose sources cannot be read. A gateway that connects keeps its own versions of those.
	StaleSecrets []string
	// Stuck means that routes cannot change until something is mended, so gateways are better off with another replica.
	Stuck bool
	// AllClosed means that the routes in the store refuse every request for want of a setting. A new gateway waits instead.
	AllClosed bool
	// Blocked means that something must be mended before the store can be opened. Health fails for as long.
	Blocked bool
}

func (a Standing) equal(b Standing) bool {
	return slices.Equal(a.Pods, b.Pods) && slices.Equal(a.Ranges, b.Ranges) && slices.Equal(a.StaleSecrets, b.StaleSecrets) &&
		a.Doubts == b.Doubts && a.Stuck == b.Stuck && a.AllClosed == b.AllClosed && a.Blocked == b.Blocked
}

// SetStanding replaces the standing, whose slices must not change afterwards.
func (s *Store) SetStanding(next Standing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.standing.equal(next) {
		return
	}
	// One that can be read again may be as it was, and so not be published. A gateway that kept an older version needs it.
	for name := range sets.New(s.standing.StaleSecrets...).Delete(next.StaleSecrets...) {
		for inbox := range s.inboxes {
			inbox.noteKnownLocked(Key{Secret, name}, urgent)
		}
	}
	s.standing = next
	close(s.standingChanged)
	s.standingChanged = make(chan struct{})
	s.strangers.forget(next.admitsAddress)
}

// Standing returns the current one, and a channel that is closed when it changes.
func (s *Store) Standing() (Standing, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.standing, s.standingChanged
}
