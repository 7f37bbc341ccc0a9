package xds

import (
	"iter"
	"maps"
	"slices"
)

// subscription is what one gateway has of one kind, and what it is still owed.
// At most one response is unanswered; changes merge in the queue meanwhile.
type subscription struct {
	kind   Kind
	active bool
	// wildcard means that the gateway wants every resource, and not only the keys of held.
	wildcard bool
	// whole means that each response must repeat all that the gateway is to keep.
	whole bool
	// chunk limits the changes in a response, unless it is zero.
	chunk int
	// owed means that a response is due even if it has no changes, as a new gateway's first is.
	owed bool

	// held is what the gateway has acknowledged; a name that it has only asked for maps to nil.
	held         map[string]*Resource
	urgent, bulk map[string]change
	// suspects are the parts of a rejected response, to be sent again one by one, last first.
	suspects [][]change

	nonce    string
	inFlight map[string]change
}

func (s *subscription) wants(name string) bool {
	_, asked := s.held[name]
	return s.active && (s.wildcard || asked)
}

// latest is what the gateway will have if it accepts all that it was sent.
func (s *subscription) latest(name string) *Resource {
	if c, ok := s.inFlight[name]; ok {
		return c.resource
	}
	return s.held[name]
}

func (s *subscription) idle() bool {
	return s.nonce == "" && len(s.urgent)+len(s.bulk)+len(s.suspects) == 0
}

func (s *subscription) enqueue(c change) {
	c.marks |= s.urgent[c.name].marks | s.bulk[c.name].marks
	s.dequeue(c.name)
	_, flying := s.inFlight[c.name]
	if !s.wants(c.name) || (c.resource == nil && s.held[c.name] == nil && !flying && len(s.suspects) == 0) {
		return
	}
	queue := &s.bulk
	if c.marks&urgent != 0 {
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

// replacement returns the changes that leave the gateway with these resources and no others.
func (s *subscription) replacement(resources []*Resource) []change {
	changes := map[string]change{}
	for _, names := range []iter.Seq[string]{maps.Keys(s.held), maps.Keys(s.inFlight), maps.Keys(s.bulk)} {
		for name := range names {
			changes[name] = change{name: name}
		}
	}
	for _, r := range resources {
		changes[r.Name] = change{name: r.Name, resource: r}
	}
	return slices.Collect(maps.Values(changes))
}

// next takes the changes for one response out of the queue. They may all prove needless.
func (s *subscription) next() []change {
	var batch []change
	if last := len(s.suspects) - 1; last >= 0 {
		batch, s.suspects = s.suspects[last], s.suspects[:last]
	} else {
		batch = s.drain(&s.bulk, s.drain(&s.urgent, nil))
	}
	return slices.DeleteFunc(batch, func(c change) bool {
		needless := c.marks&forced == 0 && c.resource.sameAs(s.held[c.name])
		if needless && c.resource != nil {
			s.held[c.name] = c.resource // What the gateway brought may have been opaque until now.
		}
		return needless || !s.wants(c.name)
	})
}

func (s *subscription) drain(queue *map[string]change, batch []change) []change {
	for name, c := range *queue {
		if s.chunk > 0 && len(batch) >= s.chunk {
			return batch
		}
		batch = append(batch, c)
		delete(*queue, name)
	}
	*queue = nil
	return batch
}

// content returns the resources and removals that a response with the changes in flight must list.
func (s *subscription) content() (resources []*Resource, removals []string) {
	for name, c := range s.inFlight {
		if c.resource == nil {
			removals = append(removals, name)
		} else {
			resources = append(resources, c.resource)
		}
	}
	if s.whole {
		removals = nil
		for name, r := range s.held {
			if _, changing := s.inFlight[name]; !changing {
				resources = append(resources, r)
			}
		}
	}
	sortByName(resources)
	return resources, removals
}

// land ends the flight of a response, and returns its changes.
func (s *subscription) land() []change {
	batch := slices.Collect(maps.Values(s.inFlight))
	s.nonce, s.inFlight = "", nil
	return batch
}

func (s *subscription) commit(batch []change) {
	for _, c := range batch {
		switch {
		case c.resource == nil:
			delete(s.held, c.name)
		case s.wants(c.name):
			s.held[c.resource.Name] = c.resource
		}
	}
}

// each visits every version that the gateway has, or may yet be sent.
func (s *subscription) each(visit func(*Resource)) {
	for _, r := range s.held {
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
