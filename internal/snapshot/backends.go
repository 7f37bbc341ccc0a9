package snapshot

import (
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/xds"
)

// servedBackend is a cluster and its endpoints. It is served for as long as it has users.
type servedBackend struct {
	backend.Backend
	users     int
	addresses []netip.AddrPort
	// whyEmpty is set if it has no addresses.
	whyEmpty problem.Reason
}

func (s *Snapshot) backend(wanted backend.Backend) *servedBackend {
	for _, b := range s.backends[wanted.Service] {
		if b.Name == wanted.Name {
			return b
		}
	}
	return nil
}

// use counts one more user of a backend. One that is served under the same name is replaced, unless the user is only keeping it.
func (s *Snapshot) use(wanted backend.Backend, replacing bool) {
	wanted.Awaited = false // That differs by Ingress, and changes nothing in the cluster.
	b := s.backend(wanted)
	if b == nil {
		b, replacing = &servedBackend{}, true
		s.backends[wanted.Service] = append(s.backends[wanted.Service], b)
	}
	b.users++
	if replacing && b.Backend != wanted {
		if b.Name != "" {
			s.remove(xds.Endpoints, b.EndpointsName()) // Unless it is assigned again below.
		}
		b.Backend = wanted
		s.put(xds.Encode(b.Cluster()))
		s.assignEndpoints(b)
	}
}

// replaceBackends counts the new backends before it releases the old ones, so that one in both is not encoded again.
func (s *Snapshot) replaceBackends(old, next []backend.Backend) {
	for _, wanted := range next {
		s.use(wanted, true)
	}
	for _, released := range old {
		b := s.backend(released)
		if b.users == 1 {
			s.Keep(b.Backend)
		}
		b.users--
		if b.users == 0 {
			s.remove(xds.Cluster, b.Name)
			s.remove(xds.Endpoints, b.EndpointsName())
			s.backends[b.Service] = slices.DeleteFunc(s.backends[b.Service], func(other *servedBackend) bool { return other == b })
		}
		if len(s.backends[b.Service]) == 0 {
			delete(s.backends, b.Service)
		}
	}
}

func (s *Snapshot) replaceFormerBackends(old, next *share) {
	if slices.Equal(old.Former, next.Former) {
		return
	}
	var clusters []*xds.Resource
	for _, b := range next.Former {
		clusters = append(clusters, encodeOutlastingDrain(b.Cluster()))
	}
	s.formerClusters[next.owner.String()] = clusters
}

// UpdateEndpoints encodes a Service's load assignments again, and nothing else.
// It reports whether one of its backends gained its first address, lost its last, or has none for a new reason.
func (s *Snapshot) UpdateEndpoints(service types.NamespacedName) (availabilityChanged bool) {
	for _, b := range s.backends[service] {
		before := b.whyEmpty
		s.assignEndpoints(b)
		availabilityChanged = availabilityChanged || b.whyEmpty != before
	}
	return availabilityChanged
}

// WouldEmpty reports whether UpdateEndpoints would take the last address from one of a Service's backends.
func (s *Snapshot) WouldEmpty(service types.NamespacedName) bool {
	return slices.ContainsFunc(s.backends[service], func(b *servedBackend) bool {
		next, _ := b.Endpoints(s.endpoints.Slices(service))
		return len(b.addresses) > 0 && len(next) == 0
	})
}

func (s *Snapshot) assignEndpoints(b *servedBackend) {
	b.addresses, b.whyEmpty = nil, ""
	if !b.HasEndpoints() {
		return
	}
	var fault *problem.Problem
	if b.addresses, fault = b.Endpoints(s.endpoints.Slices(b.Service)); fault != nil {
		b.whyEmpty = fault.Reason
	}
	s.put(xds.Encode(proxy.NewLoadAssignment(b.EndpointsName(), b.addresses)))
}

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
