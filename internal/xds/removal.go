package xds

import "time"

// A cluster that leaves the store is not taken from a gateway at once. The gateway's tables may still route to it, and a
// request that was routed a moment ago looks its cluster up again for each retry. So a stream removes a cluster only
// when none of its gateway's tables has named it for the removal delay.
const (
	defaultRemovalDelay = 4 * time.Second
	// keepRemovedFor is longer than a gateway takes to find another replica; see resendRemovedClusters.
	keepRemovedFor = 30 * time.Second
)

// enqueueCluster queues a new or changed cluster, and sets a time for a removal instead of queueing it.
func (s *stream) enqueueCluster(c change) {
	clusters := &s.subs[Cluster]
	if c.resource != nil {
		delete(s.removals, c.name)
		if c.flags&leaving != 0 {
			s.removals[c.name] = time.Now().Add(max(s.removalDelay, c.resource.RemovalDelay))
		}
		clusters.enqueue(c)
		return
	}
	clusters.dequeue(c.name)
	if last := clusters.latest(c.name); last != nil {
		s.removals[c.name] = time.Now().Add(max(s.removalDelay, last.RemovalDelay))
	} else if clusters.repeatsAll {
		// The gateway rejected it, but may have another version from an earlier stream, which it cannot tell us of.
		s.removals[c.name] = time.Now().Add(s.removalDelay)
	}
}

// removeDueClusters queues the removals whose time has come, and puts off those of clusters that are still routed to.
// It looks at every table, so it runs on a timer and not for each change.
func (s *stream) removeDueClusters(now time.Time) {
	clusters, tables := &s.subs[Cluster], &s.subs[Table]
	if len(s.removals) == 0 {
		return
	}
	postpone := func(name string) {
		if due, planned := s.removals[name]; planned && due.Before(now.Add(s.removalDelay)) {
			s.removals[name] = now.Add(s.removalDelay)
		}
	}
	// A gateway that has reconnected routes by tables from an earlier stream until it has ours. They could name any cluster.
	routesUnknown := !tables.active || (tables.repeatsAll && tables.acked.count == 0)
	visit := func(table *Resource) {
		routesUnknown = routesUnknown || (table != nil && table.versionOnly)
		for name := range table.clusters() {
			postpone(name)
		}
	}
	tables.eachVersion(visit)
	for _, c := range s.afterClusters[Table] {
		visit(c.resource)
	}

	for name, due := range s.removals {
		if routesUnknown {
			postpone(name)
		} else if !due.After(now) {
			delete(s.removals, name)
			clusters.enqueue(change{name: name})
			clusters.mustRespond = clusters.repeatsAll // Such a response removes even a cluster that we have no record of.
		}
	}
}

// resendRemovedClusters is for a state-of-the-world gateway that comes from another stream. It deletes every cluster that
// our first response omits, but its tables may still route to one that was removed while it was disconnected.
// So that response also has the recently removed clusters, which are then removed after the usual delay.
func (b *inbox) resendRemovedClusters() {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	for key := range b.store.recentlyRemoved {
		if key.Kind == Cluster {
			b.noteLocked(key, forced)
		}
	}
}

// keepRemovedLocked keeps a removed resource for resendRemovedClusters.
func (s *Store) keepRemovedLocked(r *Resource) {
	s.recentlyRemoved[r.Key] = r
	time.AfterFunc(keepRemovedFor, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.recentlyRemoved[r.Key] == r {
			delete(s.recentlyRemoved, r.Key)
		}
	})
}
