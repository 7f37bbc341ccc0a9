package xds

import (
	"context"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/slots"
)

// tablesPerResponse is about 50 ms of Envoy's work, which is the longest that a new Ingress waits behind a bulk update.
const tablesPerResponse = 200

// clustersPerResponse bounds the memory that both sides need for a new gateway's clusters, beyond what they keep.
const clustersPerResponse = 500

// stream brings one gateway up to date. Envoy applies a route at once, and answers 503 until it has the route's
// cluster and that cluster's endpoints. So a stream works in rounds:
//
//  1. It takes the changed clusters, filters, tables and listeners from one version of the store, and sends the clusters.
//  2. It sends their endpoints, and waits until the gateway has acknowledged the clusters.
//  3. It queues the filters, tables and listeners, which can now name no missing cluster, and starts the next round.
//
// Endpoints, secrets and scopes name no cluster, and go at once. Clusters are removed later; see removal.go.
type stream struct {
	*Server
	inbox *inbox
	send  func(response) error
	// delta is the gateway's protocol. listenerForm also has its tier.
	delta bool
	listenerForm
	// withheld is what the gateway keeps as it is; see doubts.go.
	withheld  Doubts
	started   time.Time
	lastNonce int
	subs      [kindCount]subscription

	// afterClusters has the filters, tables and listeners of this round, until its clusters are acknowledged.
	afterClusters [kindCount][]change
	// afterTables has the filters that wait, by name; see Resource.AfterTables.
	afterTables map[string]change
	// warming has the endpoints that have not been sent, and whose clusters have.
	warming sets.Set[string]
	// blocked has the tables that route to a cluster which the gateway rejected.
	blocked sets.Set[string]
	// removals maps each cluster that has left the store to when the gateway may lose it.
	removals map[string]time.Time
	// keptPlainVersion is the version of the plain table that the gateway has from an earlier stream.
	keptPlainVersion string
	// managers are those of the listeners that were taken last. They are made with those, and so are not in the store.
	managers []*Resource
	// generations and keys are what the gateway has been given, here or by another replica; see managers.go and keys.go.
	generations generations
	keys        []Issuer
	// placed is where the gateway has its certificates, with certificate-slots; see slots.go.
	placed *slots.Gateway
	// appliedSlots is from the last listener with slots that the gateway applied: the part of its version that package slots made.
	appliedSlots string
	// hadListeners and hadFilters say what the gateway had before this stream.
	hadListeners, hadFilters bool
	// restsUntil is when the gateway may be sent listeners again.
	restsUntil time.Time
}

func (s *stream) run(ctx context.Context, requests <-chan request) error {
	ticks := time.NewTicker(s.removalDelay / 2)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case req := <-requests:
			s.receive(req)
		case <-s.inbox.wake:
		case now := <-ticks.C:
			s.removeDueClusters(now)
			s.releaseSlots(now)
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
		inRound := !s.clustersSettled()
		for kind := range kindCount {
			if err := s.sendNext(&s.subs[kind]); err != nil {
				return err
			}
		}
		// If the gateway had the round's clusters already, none was sent, and no answer will come to start the next round.
		again = inRound && s.clustersSettled()
	}
	if err := s.sendSlots(); err != nil {
		return err
	}
	inSync := s.clustersSettled() && len(s.afterTables) == 0 && s.subs[Listener].active && s.subs[Table].active
	for kind := range kindCount {
		inSync = inSync && s.subs[kind].idle()
	}
	s.inbox.setProgress(inSync, s.placed.Usage())
	return nil
}

// clustersSettled reports whether the gateway has answered for every cluster so far, which ends a round.
func (s *stream) clustersSettled() bool {
	return s.subs[Cluster].active && s.subs[Cluster].idle() && len(s.warming) == 0
}

// mayAwaitEndpoints reports whether a cluster may be warming for these endpoints. While Envoy has
// a warming cluster it asks for no clusters, so until it has asked, any of them may be. A gateway that keeps its
// routes is sent no cluster, and the empty endpoints that end a wait would take away those that it has.
func (s *stream) mayAwaitEndpoints(name string) bool {
	return !s.withheld.Routes && (!s.subs[Cluster].active || s.warming.Has(name))
}

// collect moves changes from the inbox towards the subscriptions' queues.
func (s *stream) collect() {
	if s.withheld.Routes { // It is sent no clusters, so there are no rounds.
		for _, c := range s.inbox.takeKind(Extension) {
			s.enqueueExtension(c)
		}
	}
	newRound := s.clustersSettled()
	if newRound {
		s.finishRound()
	}
	taken, listeners := s.inbox.take(newRound, newRound && s.wantsListeners())
	for _, kind := range []Kind{Cluster, Endpoints, Secret, Scope} {
		for _, c := range taken[kind] {
			s.enqueue(kind, c)
		}
	}
	s.followSlots(taken[Secret])
	if listeners != nil {
		var own []*Resource
		own, s.managers = s.withSlots(listeners).forGateway(s.generations)
		s.afterClusters[Listener] = s.subs[Listener].changesTo(own)
	}
	s.dropUnusedGenerations()
	s.offerManagers()
	if !newRound {
		return
	}
	s.afterClusters[Extension], s.afterClusters[Table] = taken[Extension], taken[Table]
	if s.clustersSettled() { // No cluster has changed, so there is nothing to wait for.
		s.finishRound()
		s.releaseFilters()
	}
}

// releaseFilters is called when the inbox has no table left.
func (s *stream) releaseFilters() {
	if tables := &s.subs[Table]; tables.active && tables.idle() && len(s.blocked) == 0 {
		for _, c := range s.afterTables {
			s.enqueueExtension(c)
		}
		clear(s.afterTables)
	}
}

func (s *stream) finishRound() {
	for kind := range kindCount {
		for _, c := range s.afterClusters[kind] {
			s.enqueue(kind, c)
		}
		s.afterClusters[kind] = nil
	}
}

// enqueue queues a change, or what has to be sent in its place.
func (s *stream) enqueue(kind Kind, c change) {
	sub := &s.subs[kind]
	switch {
	case kind == Extension && c.resource != nil && c.resource.AfterTables && s.mayHaveFilter(c.name):
		s.afterTables[c.name] = c
	case kind == Extension:
		delete(s.afterTables, c.name)
		s.enqueueExtension(c)
	case s.wasRejected(kind, c):
	case kind == Cluster:
		s.enqueueCluster(c)
	case c.resource != nil:
		// In a bulk update, every old table would otherwise stay in memory until the gateway acknowledged the new one.
		if old := sub.acked.get(c.name); kind == Table && s.scoped() && old != nil && !old.versionOnly && !old.sameAs(c.resource) {
			sub.acked.set(c.name, old.withoutContent())
		}
		sub.enqueue(c)
	case kind == Endpoints && c.flags&forced != 0 && s.mayAwaitEndpoints(c.name):
		// Envoy acknowledges no cluster while one is warming. If a cluster is deleted before its endpoints
		// were sent, send it the last that it had, or empty ones, or every later update waits. A cluster that is not
		// warming gets no answer: it may be serving, while its next version takes its endpoints from another name.
		c.resource = sub.latest(c.name)
		if c.resource == nil || c.resource.versionOnly {
			c.resource = Encode(proxy.NewLoadAssignment(c.name, nil))
		}
		sub.enqueue(c)
	case sub.wildcard:
		sub.enqueue(c)
	case kind == Table:
		// The removal of a resource that Envoy asked for by name is never sent. Envoy would ignore it, and stops asking once
		// nothing needs the resource. Nor is a name that we never had answered: when a gateway comes to us from the
		// original Kourier's controller, its draining listeners must keep that controller's tables.
		// But a queued version of a removed table must go, since its clusters are about to.
		sub.dequeue(c.name)
	}
}

// mayHaveFilter is false for a gateway whose listeners wait for it. In state of the world, a gateway tells only that it has some filters.
func (s *stream) mayHaveFilter(name string) bool {
	return s.subs[Extension].latest(name) != nil || (!s.delta && s.hadFilters)
}

// sendNext sends one response, if there is anything to send and the gateway has answered the last one of its kind.
func (s *stream) sendNext(sub *subscription) error {
	if sub.nonce != "" {
		return nil
	}
	var batch []change
	for len(batch) == 0 && !sub.idle() {
		batch = sub.nextBatch()
		if sub.kind == Table {
			batch = s.withoutBlockedTables(batch)
		}
	}
	if len(batch) == 0 && !sub.mustRespond {
		return nil
	}
	out := sub.startResponse(s.nextNonce(), batch)

	if sub.kind == Table && !s.scoped() {
		plain, kept := PlainTable(out.resources, s.tier), s.keptPlainVersion
		out.resources, s.keptPlainVersion = []*Resource{plain}, ""
		if plain.Version == kept { // The gateway has it already, and would spend seconds on building it again.
			sub.commit(sub.endResponse())
			return nil
		}
	}
	if sub.kind == Extension && s.keys != nil { // In state of the world, a gateway reports one version for the whole kind.
		out.version = keysVersion(s.keys)
	}
	s.trackWarming(sub.kind, batch)
	s.metrics.Pushed(sub.kind.String())
	return s.send(out)
}

func (s *stream) nextNonce() string {
	s.lastNonce++
	return strconv.Itoa(s.lastNonce)
}

// trackWarming has each cluster that is sent followed by its endpoints. Envoy asks for those of a new cluster. For a
// modified one it does not ask, but still waits until they come again, and acknowledges no cluster meanwhile.
func (s *stream) trackWarming(kind Kind, batch []change) {
	for _, c := range batch {
		switch {
		case kind == Endpoints:
			s.warming.Delete(c.name)
		case kind == Cluster && c.resource != nil && c.resource.endpoints != "":
			awaited := c.resource.endpoints
			s.warming.Insert(awaited)
			if s.subs[Endpoints].wants(awaited) {
				s.inbox.note(Endpoints, urgent|forced, awaited)
			}
		}
	}
}
