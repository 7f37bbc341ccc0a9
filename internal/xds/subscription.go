package xds

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// subscription is what one gateway has of one kind, and what it is yet to be sent.
// At most one response is unanswered. Meanwhile changes wait in a queue, where a newer one replaces an older.
type subscription struct {
	kind Kind
	// active means that the gateway has asked for this kind.
	active bool
	// wildcard means that it wants every resource, and not only those that acked has.
	wildcard bool
	// repeatsAll means that each response must have all that the gateway is to keep, and not only the changes.
	repeatsAll bool
	// batchLimit is the most changes in one response, unless it is zero.
	batchLimit int
	// mustRespond means that a response is due even if it has no changes.
	mustRespond bool

	// acked is what the gateway has acknowledged. A name that it has only asked for maps to nil.
	acked ledger
	// urgent and bulk are the two halves of the queue: the changes with the flag urgent, and those without.
	urgent, bulk map[string]change
	// suspects are the parts of a rejected response. Each is sent as a response of its own, last first, before the queue.
	suspects [][]change

	// These describe the unanswered response. The nonce is empty if there is none.
	nonce    string
	sent     time.Time
	inFlight map[string]change
}

func (s *subscription) wants(name string) bool {
	return s.active && (s.wildcard || s.acked.has(name))
}

// reset forgets all that the gateway has asked for and been sent.
func (s *subscription) reset() {
	s.acked.clear()
	*s = subscription{kind: s.kind, batchLimit: s.batchLimit, acked: s.acked}
}

// latest is what the gateway will have if it accepts all that it was sent.
func (s *subscription) latest(name string) *Resource {
	if c, ok := s.inFlight[name]; ok {
		return c.resource
	}
	return s.acked.get(name)
}

func (s *subscription) idle() bool {
	return s.nonce == "" && len(s.urgent)+len(s.bulk)+len(s.suspects) == 0
}

func (s *subscription) enqueue(c change) {
	c.flags |= s.urgent[c.name].flags | s.bulk[c.name].flags
	s.dequeue(c.name)
	_, inFlight := s.inFlight[c.name]
	mayHaveIt := s.acked.get(c.name) != nil || inFlight || len(s.suspects) > 0
	if !s.wants(c.name) || (c.resource == nil && !mayHaveIt) {
		return
	}
	queue := &s.bulk
	if c.flags&urgent != 0 {
		queue = &s.urgent
	}
	if *queue == nil {
		*queue = map[string]change{}
	}
	(*queue)[c.name] = c
}

func (s *subscription) dequeue(name string) {
	delete(s.urgent, name)
	delete(s.bulk, name)
}

// changesTo returns the changes that leave the gateway with these resources and no others.
func (s *subscription) changesTo(resources []*Resource) []change {
	changes := map[string]change{}
	for _, names := range []iter.Seq[string]{s.acked.names(), maps.Keys(s.inFlight), maps.Keys(s.bulk)} {
		for name := range names {
			changes[name] = change{name: name}
		}
	}
	for _, r := range resources {
		changes[r.Name] = change{name: r.Name, resource: r}
	}
	return slices.Collect(maps.Values(changes))
}

// nextBatch takes the changes for one response out of the queue. It leaves out what the gateway has already, which may be all.
func (s *subscription) nextBatch() []change {
	var batch []change
	if last := len(s.suspects) - 1; last >= 0 {
		batch, s.suspects = s.suspects[last], s.suspects[:last]
	} else {
		batch = s.fill(batch, &s.urgent)
		batch = s.fill(batch, &s.bulk)
	}
	return slices.DeleteFunc(batch, func(c change) bool {
		needless := c.flags&forced == 0 && c.resource.sameAs(s.acked.get(c.name))
		if needless && c.resource != nil {
			s.acked.set(c.name, c.resource) // Only its version may have been known until now.
		}
		return needless || !s.wants(c.name)
	})
}

// fill moves changes from a queue to a batch, up to the limit.
func (s *subscription) fill(batch []change, queue *map[string]change) []change {
	for name, c := range *queue {
		if s.batchLimit > 0 && len(batch) >= s.batchLimit {
			return batch
		}
		batch = append(batch, c)
		delete(*queue, name)
	}
	*queue = nil // An emptied map would stay as slow to walk as it was large.
	return batch
}

// startResponse notes a batch as in flight, and returns the response that carries it.
func (s *subscription) startResponse(nonce string, batch []change) response {
	s.nonce, s.sent, s.inFlight, s.mustRespond = nonce, time.Now(), make(map[string]change, len(batch)), false
	out := response{kind: s.kind, nonce: nonce}
	for _, c := range batch {
		s.inFlight[c.name] = c
		if c.resource != nil {
			out.resources = append(out.resources, c.outgoing())
		} else if !s.repeatsAll {
			out.removals = append(out.removals, c.name)
		}
	}
	if s.repeatsAll {
		for r := range s.acked.resources() {
			if _, changing := s.inFlight[r.Name]; !changing {
				out.resources = append(out.resources, r)
			}
		}
	}
	sortByName(out.resources)
	return out
}

// endResponse stops waiting for an answer, and returns the changes that were in flight.
func (s *subscription) endResponse() []change {
	batch := slices.Collect(maps.Values(s.inFlight))
	s.nonce, s.inFlight = "", nil
	return batch
}

// commit records changes as acknowledged.
func (s *subscription) commit(batch []change) {
	for _, c := range batch {
		switch {
		case c.resource == nil:
			s.acked.delete(c.name)
		case s.wants(c.name):
			s.acked.set(c.name, c.resource)
		}
	}
}

// eachVersion visits every resource that the gateway has, or may yet be sent. Some are nil.
func (s *subscription) eachVersion(visit func(*Resource)) {
	for r := range s.acked.resources() {
		visit(r)
	}
	for _, changes := range []map[string]change{s.inFlight, s.urgent, s.bulk} {
		for _, c := range changes {
			visit(c.resource)
		}
	}
	for _, c := range slices.Concat(s.suspects...) {
		visit(c.resource)
	}
}
