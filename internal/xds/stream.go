package xds

import (
	"context"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/pkg/envoy"
)

// tablesPerResponse is about 50 ms of Envoy's work, which is the longest that a new Ingress waits behind a bulk change.
const tablesPerResponse = 200

// stream brings one gateway up to date. One goroutine owns it, and works in rounds:
//
//  1. It takes the changed clusters, tables and listeners from the store at one moment, and sends the clusters.
//  2. It sends their endpoints, and waits until the gateway has acknowledged the clusters.
//  3. It queues the tables and listeners, which can now name no missing cluster, and starts the next round.
//
// Endpoints, secrets and scopes need no cluster and go at once. Clusters are removed later, by retire.
type stream struct {
	*Server
	*inbox
	send    func(response) error
	delta   bool
	scoped  bool
	started time.Time
	nonces  int
	subs    [kinds]subscription

	// staged is the round's tables and listeners, and warming its clusters whose endpoints are unsent.
	staged  [kinds][]change
	warming sets.Set[string]
	// parked is the tables that need a cluster which the gateway rejected.
	parked sets.Set[string]
	// retiring maps each removed cluster to when the gateway may lose it.
	retiring map[string]time.Time
	// plainVersion is the version of the plain table that the gateway brought from an earlier stream.
	plainVersion string
}

// request and response are what the two protocols have in common.
type request struct {
	kind      Kind
	nonce     string
	rejected  bool
	complaint string
	// names is the whole subscription in state of the world, and the additions in delta.
	names       []string
	unsubscribe []string
	versions    map[string]string
	// resumed means that a state-of-the-world gateway has resources of this kind, though it cannot say which.
	resumed bool
}

type response struct {
	kind      Kind
	nonce     string
	resources []*Resource
	removals  []string
}

func (s *stream) run(ctx context.Context, requests <-chan request) error {
	sweeps := time.NewTicker(s.grace / 2)
	defer sweeps.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case req := <-requests:
			s.receive(req)
		case <-s.wake:
		case now := <-sweeps.C:
			s.retire(now)
		}
		if err := s.advance(); err != nil {
			return err
		}
	}
}

// advance sends all that may be sent now.
func (s *stream) advance() error {
	for again := true; again; {
		s.collect()
		betweenRounds := s.clustersSettled()
		for kind := range kinds {
			if err := s.flush(&s.subs[kind]); err != nil {
				return err
			}
		}
		// A round whose clusters proved needless ends without a word from the gateway.
		again = !betweenRounds && s.clustersSettled()
	}
	inSync := s.clustersSettled() && s.subs[Listener].active && s.subs[Table].active
	for kind := range kinds {
		inSync = inSync && s.subs[kind].idle()
	}
	s.store.mu.Lock()
	s.gateway.InSync = inSync
	s.store.mu.Unlock()
	return nil
}

func (s *stream) clustersSettled() bool {
	return s.subs[Cluster].active && s.subs[Cluster].idle() && len(s.warming) == 0
}

// collect moves changes from the inbox to the queues.
func (s *stream) collect() {
	newRound := s.clustersSettled()
	if newRound {
		s.releaseStaged()
	}

	var taken [kinds][]change
	previous := s.listeners
	s.store.mu.Lock()
	for kind := range kinds {
		if newRound || (kind != Cluster && kind != Table) {
			taken[kind] = s.store.take(s.inbox, kind)
		}
	}
	if newRound && s.subs[Listener].active {
		s.listeners = s.store.listeners
	}
	s.store.mu.Unlock()

	for _, kind := range []Kind{Cluster, Endpoints, Secret, Scope} {
		for _, c := range taken[kind] {
			s.enqueue(kind, c)
		}
	}
	if newRound {
		s.staged[Table] = taken[Table]
		if s.listeners != previous {
			s.staged[Listener] = s.subs[Listener].replacement(s.listeners.of(s.scoped))
		}
		if s.clustersSettled() {
			s.releaseStaged()
		}
	}
}

func (s *stream) releaseStaged() {
	for kind := range kinds {
		for _, c := range s.staged[kind] {
			s.enqueue(kind, c)
		}
		s.staged[kind] = nil
	}
}

func (s *stream) enqueue(kind Kind, c change) {
	sub := &s.subs[kind]
	if !s.supersede(kind, c) {
		return
	}
	switch {
	case kind == Cluster && c.marks&recalled != 0:
		s.retiring[c.name] = time.Now().Add(max(s.grace, c.resource.Linger))
	case c.resource != nil:
		if kind == Cluster {
			delete(s.retiring, c.name)
		}
		// In a bulk change, the old tables would otherwise stay in memory beside the new until the gateway caught up.
		if old := sub.held[c.name]; kind == Table && s.scoped && old != nil && !old.opaque && !old.sameAs(c.resource) {
			sub.held[c.name] = old.hollow()
		}
	case kind == Cluster:
		sub.dequeue(c.name)
		if old := sub.latest(c.name); old != nil {
			s.retiring[c.name] = time.Now().Add(max(s.grace, old.Linger))
		} else if sub.whole {
			// It was rejected, but the gateway may have a version from an earlier stream.
			s.retiring[c.name] = time.Now().Add(s.grace)
		}
		return
	case kind == Endpoints && c.marks&forced != 0:
		// Its cluster is on the way out, but holds up all others until it has some answer.
		if c.resource = sub.latest(c.name); c.resource == nil || c.resource.opaque {
			c.resource = Encode(envoy.NewLoadAssignment(c.name, nil))
		}
	case !sub.wildcard:
		// Envoy ignores these removals; it unsubscribes when nothing needs the resource.
		// This is also what leaves another controller's tables to the listeners that still drain.
		if kind == Table {
			sub.dequeue(c.name)
		}
		return
	}
	sub.enqueue(c)
}

func (s *stream) flush(sub *subscription) error {
	var batch []change
	for len(batch) == 0 {
		if sub.nonce != "" || (sub.idle() && !sub.owed) {
			return nil
		}
		if batch = sub.next(); sub.kind == Table {
			batch = s.park(batch)
		}
		if sub.owed {
			sub.owed = false
			break
		}
	}

	s.nonces++
	sub.nonce, sub.inFlight = strconv.Itoa(s.nonces), make(map[string]change, len(batch))
	for _, c := range batch {
		sub.inFlight[c.name] = c
	}
	out := response{kind: sub.kind, nonce: sub.nonce}
	out.resources, out.removals = sub.content()

	if sub.kind == Table && !s.scoped {
		plain, brought := PlainTable(out.resources), s.plainVersion
		out.resources, s.plainVersion = []*Resource{plain}, ""
		if plain.Version == brought {
			sub.commit(sub.land())
			return nil
		}
	}
	s.trackWarming(sub.kind, batch)
	s.metrics.Pushed(sub.kind.String())
	return s.send(out)
}

// trackWarming follows each cluster with its endpoints. Envoy warms a modified cluster
// until they come again, even unchanged, and acknowledges no cluster meanwhile.
func (s *stream) trackWarming(kind Kind, batch []change) {
	var again []string
	for _, c := range batch {
		switch {
		case kind == Endpoints:
			s.warming.Delete(c.name)
		case kind == Cluster && c.resource != nil && c.resource.needsEndpoints:
			s.warming.Insert(c.name)
			if s.subs[Endpoints].wants(c.name) {
				again = append(again, c.name)
			}
		}
	}
	s.request(Endpoints, again, urgent|forced)
}

// request has the current content of some resources collected.
func (s *stream) request(kind Kind, names []string, how marks) {
	if len(names) == 0 {
		return
	}
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for _, name := range names {
		s.mark(Key{kind, name}, how)
	}
}
