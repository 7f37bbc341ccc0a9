package xds

import "time"

// memory is how long a removed cluster can be recalled, which is longer than a gateway takes to find another replica.
const memory = 30 * time.Second

// remember keeps a removed cluster or load assignment for recall. The caller holds the store's lock.
func (s *Store) remember(r *Resource) {
	if r.Kind != Cluster && r.Kind != Endpoints {
		return
	}
	s.departed[r.Key] = r
	time.AfterFunc(memory, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.departed[r.Key] == r {
			delete(s.departed, r.Key)
		}
	})
}

// recall adds the clusters that were just removed to a returning state-of-the-world gateway's first response.
// It deletes whatever that omits, and its routes may be from before the removal.
func (s *stream) recall() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for key := range s.store.departed {
		if key.Kind == Cluster {
			s.mark(key, forced)
		}
	}
}

// retire removes the clusters that none of the gateway's routes has named for a grace period, which
// lets requests that were routed earlier find their cluster. It runs on a timer, off the path of changes.
func (s *stream) retire(now time.Time) {
	clusters, tables := &s.subs[Cluster], &s.subs[Table]
	if len(s.retiring) == 0 {
		return
	}
	// Until a reconnected gateway has current tables, there is no telling what they name.
	unknown := !tables.active || (tables.whole && len(tables.held) == 0)
	postpone := func(name string) {
		if due, ok := s.retiring[name]; ok && due.Before(now.Add(s.grace)) {
			s.retiring[name] = now.Add(s.grace)
		}
	}
	visit := func(table *Resource) {
		unknown = unknown || (table != nil && table.opaque)
		for name := range table.clusters() {
			postpone(name)
		}
	}
	tables.each(visit)
	for _, c := range s.staged[Table] {
		visit(c.resource)
	}

	for name, due := range s.retiring {
		if unknown {
			postpone(name)
		} else if !due.After(now) {
			delete(s.retiring, name)
			clusters.enqueue(change{name: name})
			clusters.owed = clusters.whole
		}
	}
}
