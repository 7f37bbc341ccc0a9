package xds

import (
	"net/netip"
	"slices"
)

// Standing is what the controller knows of the gateways and of itself. It decides who is served, and with what.
type Standing struct {
	// Pods are the addresses of the gateways, ready or not, and Ranges those that the operator admits besides.
	Pods   []netip.Addr
	Ranges []netip.Prefix
	Doubts Doubts
	// Stuck means that routes cannot change until something is mended, so gateways are better off with another replica.
	Stuck bool
	// AllClosed means that the routes in the store refuse every request for want of a setting. A new gateway waits instead.
	AllClosed bool
	// Blocked means that something must be mended before the store can be opened. Health fails for as long.
	Blocked bool
}

func (a Standing) equal(b Standing) bool {
	return slices.Equal(a.Pods, b.Pods) && slices.Equal(a.Ranges, b.Ranges) &&
		a.Doubts == b.Doubts && a.Stuck == b.Stuck && a.AllClosed == b.AllClosed && a.Blocked == b.Blocked
}

// SetStanding replaces the standing, whose slices must not change afterwards.
func (s *Store) SetStanding(next Standing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.standing.equal(next) {
		return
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
