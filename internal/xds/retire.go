package xds

import "time"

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
