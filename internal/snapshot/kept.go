package snapshot

import (
	"maps"
	"slices"

	"github.com/kourier/kourier/internal/backend"
)

// While gateways keep the routes that they have, those go on naming backends that the Ingresses have left. A rollout is the
// usual case: the old revision scales to zero, and its Service moves to the activator. So the snapshot can count itself as a
// user of such backends. Their endpoints then keep flowing, and their clusters outlast the routes when those are replaced.

// SetKeeping says whether a backend outlives its last user. Turning it off releases all that were kept.
func (s *Snapshot) SetKeeping(keeping bool) {
	switch kept := s.kept; {
	case !keeping:
		s.kept = nil
		s.replaceBackends(slices.Collect(maps.Values(kept)), nil)
		for _, b := range kept {
			s.UpdateEndpoints(b.Service) // One that Keep renamed may have shared its endpoints with a backend that stays.
		}
	case kept == nil:
		s.kept = map[string]backend.Backend{}
	}
}

// Keep serves a backend until SetKeeping is turned off. It does nothing while that is off.
func (s *Snapshot) Keep(b backend.Backend) {
	if s.kept == nil {
		return
	}
	// The gateway's cluster speaks TLS, and ours of that name does not. Its endpoints still need a backend.
	if ours := s.backend(b); ours != nil && ours.EndpointsName() != b.EndpointsName() {
		b.Name = b.EndpointsName()
	}
	if _, known := s.kept[b.Name]; !known {
		s.kept[b.Name] = b
		s.use(b, false)
	}
}
