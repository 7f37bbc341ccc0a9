package xds

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/proxy"
)

// receive handles one request, which may both answer a response and change what the gateway wants.
func (s *stream) receive(req request) {
	sub := &s.subs[req.kind]
	if req.nonce != "" && req.nonce == sub.nonce { // Otherwise it answers nothing, or repeats an earlier answer.
		if req.kind == Listener {
			s.rest()
		}
		switch {
		case req.kind == Secret && s.placed.AwaitsAnswer():
			s.answerSlots(req)
		case req.rejected:
			s.reject(sub, sub.endResponse(), req.complaint)
		default:
			s.accept(sub, sub.endResponse())
		}
	}

	switch {
	case req.kind == Table && !s.scoped():
		s.subscribePlain(sub, req)
	case req.kind == Secret && s.scoped():
		s.subscribeByName(sub, s.subscribeSlots(req))
	case !kinds[req.kind].wildcard:
		s.subscribeByName(sub, req)
	case !sub.active:
		s.subscribeAll(sub, req.versions, !s.delta)
		if req.kind == Listener {
			s.sockets, s.generations = socketsOf(req), generationsIn(s.resumeSlots(req.versions))
			s.hadListeners = req.version != "" || len(req.versions) > 0
		}
		if req.kind == Cluster && req.version != "" {
			s.store.offerFormerClusters(req.version)
			s.inbox.resendRemovedClusters()
		}
	}
}

// accept records that the gateway has applied a response.
func (s *stream) accept(sub *subscription, batch []change) {
	sub.commit(batch)
	s.retryRejected(sub.kind, batch)
	if sub.kind == Listener {
		s.noteApplied(batch)
	}

	names := make([]string, len(batch))
	var slowest time.Duration
	for i, c := range batch {
		names[i] = c.name
		// The age of what was published before the gateway connected says nothing of how quickly it follows.
		if c.resource != nil && c.resource.published.After(s.started) {
			slowest = max(slowest, time.Since(c.resource.published))
		}
	}
	if slowest > 0 {
		s.metrics.Acknowledged(slowest)
	}
	if kinds[sub.kind].cuesProbes {
		s.observer.Acknowledged(names)
	}
}

// subscribeAll starts a wildcard subscription. A delta gateway that has reconnected lists the versions that it has.
func (s *stream) subscribeAll(sub *subscription, versions map[string]string, repeatsAll bool) {
	sub.reset()
	sub.active, sub.wildcard, sub.repeatsAll = true, true, repeatsAll
	sub.mustRespond = len(versions) == 0 && kinds[sub.kind].answeredWhenEmpty
	s.inbox.forgetRejections(sub.kind)
	s.inbox.follow(sub.kind)
	s.inbox.noteLacking(sub.kind, versions)
	for name, version := range versions {
		sub.acked.set(name, s.inbox.recognize(Key{sub.kind, name}, version))
	}
}

// subscribePlain serves a request for the plain table as a subscription to all the scoped ones, which sendNext joins.
// If the gateway rejects the result, the part at fault can then be found and left out, as in any other response.
func (s *stream) subscribePlain(sub *subscription, req request) {
	named := slices.Contains(req.names, proxy.PlainTable)
	switch {
	case named && (s.delta || !sub.active): // A state-of-the-world gateway repeats the name in every request.
		s.subscribeAll(sub, nil, true)
		s.afterClusters[Table] = nil
		s.keptPlainVersion = req.versions[proxy.PlainTable]
	case !named && (!s.delta || slices.Contains(req.unsubscribe, proxy.PlainTable)):
		sub.reset()
	}
}

func (s *stream) subscribeByName(sub *subscription, req request) {
	added, dropped := req.names, req.unsubscribe
	if !s.delta {
		added, dropped = sub.compare(req.names)
	}
	// The first request of a stream names what the gateway had before it.
	first := !sub.active
	if first {
		sub.active = true
		s.inbox.follow(sub.kind)
	}
	if first && sub.kind == Extension {
		s.noteKeys(req)
	}
	if sub.kind == Endpoints && s.withheld.Routes && len(added) > 0 {
		s.observer.KeptEndpoints(s.store.lacking(Endpoints, added))
	}
	for _, name := range dropped {
		sub.acked.delete(name)
		sub.dequeue(name)
		s.inbox.forgetRejection(Key{sub.kind, name})
	}
	// A state-of-the-world gateway that wants nothing of a kind drops our response unanswered, and we would wait for ever.
	// A delta gateway does answer, and applies the response if it has asked for one of its names again by then.
	if !s.delta && len(dropped) > 0 && sub.acked.count == 0 {
		sub.endResponse()
	}
	for _, name := range added {
		version, kept := req.versions[name]
		if first && sub.kind == Secret && (kept || req.version != "") && s.store.IsStale(name) {
			sub.acked.set(name, &Resource{Key: Key{Secret, name}, Version: version, versionOnly: true})
			continue
		}
		if kept {
			sub.acked.set(name, s.inbox.recognize(Key{sub.kind, name}, version))
		} else if !sub.wants(name) || sub.kind == Extension { // See offerManagers.
			sub.acked.set(name, nil)
		}
		// Whatever made Envoy ask is waiting for an answer, even if we have sent this version before. What it
		// kept from an earlier stream need not be sent again, except endpoints that a warming cluster waits for.
		if !kept || (sub.kind == Endpoints && s.mayAwaitEndpoints(name)) {
			s.inbox.note(sub.kind, urgent|forced, name)
		}
	}
}

// compare finds how a state-of-the-world request, which lists all the names that the gateway wants, changes them.
func (s *subscription) compare(names []string) (added, dropped []string) {
	for _, name := range names {
		if !s.wants(name) {
			added = append(added, name)
		}
	}
	// Most requests drop nothing, and the counts show that without building a set of thousands.
	if len(names)-len(added) != s.acked.count {
		dropped = slices.DeleteFunc(slices.Collect(s.acked.names()), sets.New(names...).Has)
	}
	return added, dropped
}
