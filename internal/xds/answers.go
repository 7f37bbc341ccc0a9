package xds

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const maxComplaintBytes = 1024

// Rejection is a gateway's refusal of a resource.
type Rejection struct {
	Key
	Gateway   string
	Complaint string
	Resource  *Resource

	// listeners are all that were refused together, in the layout that scoped says.
	listeners []change
	scoped    bool
}

func (r Rejection) String() string {
	return fmt.Sprintf("gateway %s rejected %s %q: %s", r.Gateway, r.Kind, r.Name, r.Complaint)
}

func (s *stream) accept(sub *subscription, batch []change) {
	sub.commit(batch)
	names := make([]string, len(batch))
	now := time.Now()
	var longest time.Duration
	for i, c := range batch {
		if names[i] = c.name; len(s.rejected) > 0 && sub.kind == Secret {
			s.forget(Key{Secret, c.name})
		}
		if c.resource != nil && c.resource.published.After(s.started) {
			longest = max(longest, now.Sub(c.resource.published))
		}
	}
	if longest > 0 {
		s.metrics.Acknowledged(longest)
	}

	switch sub.kind {
	case Cluster:
		s.request(Table, s.parked.UnsortedList(), urgent)
		s.parked = sets.New[string]()
	case Listener:
		if s.forget(Key{Kind: Listener}) {
			// The rejected listeners took their scopes with them, and Envoy does not ask again.
			s.request(Scope, slices.Collect(maps.Keys(s.subs[Scope].held)), urgent|forced)
		}
		// A listener's bad cipher suites show only as the rejection of its secrets.
		for key := range s.rejected {
			if key.Kind == Secret {
				s.request(Secret, []string{key.Name}, urgent|forced)
			}
		}
	case Endpoints, Secret, Table:
		s.observer.Acknowledged(names)
	default:
	}
}

// reject narrows a refused response down to the resources at fault, so that the others get through.
// If the first response of a stream is refused and must be whole, the narrower ones briefly take the rest away.
func (s *stream) reject(sub *subscription, batch []change, complaint string) {
	if sub.kind == Cluster {
		s.warming = sets.New[string]()
	}
	if batch = slices.DeleteFunc(batch, func(c change) bool { return !sub.wants(c.name) }); len(batch) == 0 {
		return
	}
	blamed := func(c change) bool {
		return strings.Contains(complaint, " "+c.name+":") || strings.Contains(complaint, `name: "`+c.name+`"`)
	}
	slices.SortFunc(batch, func(a, b change) int { return strings.Compare(a.name, b.name) })
	culprit := batch[max(0, slices.IndexFunc(batch, blamed))]
	others := slices.DeleteFunc(slices.Clone(batch), blamed)

	switch {
	case sub.kind == Listener:
		// Envoy would delete any listener that a narrower response left out. There is no telling
		// which ones it applied, so they lose their versions, and all go again with the next change.
		for _, c := range batch {
			sub.held[c.name] = &Resource{Key: Key{Listener, c.name}, opaque: true}
		}
		batch = slices.DeleteFunc(batch, func(c change) bool { return c.resource == nil })
		s.record(Key{Kind: Listener}, culprit, batch, complaint)
	case len(batch) == 1:
		s.record(Key{sub.kind, culprit.name}, culprit, batch, complaint)
		// A successor may have been collected before this answer came, and must still supersede it.
		s.request(sub.kind, []string{culprit.name}, 0)
	case len(others) > 0 && len(others) < len(batch):
		sub.suspects = append(sub.suspects, slices.DeleteFunc(batch, func(c change) bool { return !blamed(c) }), others)
	default:
		half := len(batch) / 2
		sub.suspects = append(sub.suspects, batch[half:], batch[:half:half])
	}
}

func (s *stream) record(key Key, c change, batch []change, complaint string) {
	complaint = strings.ToValidUTF8(complaint[:min(len(complaint), maxComplaintBytes)], "")
	if key.Kind == Secret {
		// Envoy appends a dump of a message that fails validation.
		complaint, _, _ = strings.Cut(complaint, "\n")
		complaint, _, _ = strings.Cut(complaint, "-----")
	}
	complaint = strings.Join(strings.Fields(complaint), " ")
	rejection := Rejection{Key: Key{key.Kind, c.name}, Gateway: s.gateway.Address, Complaint: complaint, Resource: c.resource}
	if key.Kind == Listener {
		rejection.listeners, rejection.scoped = batch, s.scoped
	}

	s.store.mu.Lock()
	earlier, again := s.rejected[key]
	s.rejected[key] = rejection
	s.gateway.LastRejection = fmt.Sprintf("%s %q: %s", key.Kind, c.name, complaint)
	s.store.mu.Unlock()

	if !again || !earlier.Resource.sameAs(c.resource) {
		s.metrics.Rejected()
		s.log.Warnw("A gateway rejected an update", "gateway", rejection.Gateway, "kind", key.Kind.String(), "resource", c.name, "reason", complaint)
		s.observer.Rejected(rejection)
	}
}

// supersede forgets the rejection of what c replaces. It returns false if c is what was rejected.
func (s *stream) supersede(kind Kind, c change) bool {
	rejection, rejected := s.rejected[Key{kind, c.name}] // Only this goroutine writes the map.
	if !rejected {
		return true
	}
	if rejection.Resource.sameAs(c.resource) {
		return c.marks&forced != 0
	}
	return s.forget(Key{kind, c.name})
}

func (s *stream) forget(key Key) bool {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	_, was := s.rejected[key]
	delete(s.rejected, key)
	return was
}

// park holds back the tables that route to a cluster which the gateway has rejected.
func (s *stream) park(batch []change) []change {
	tables, clusters := &s.subs[Table], &s.subs[Cluster]
	sendable := batch[:0]
	for _, c := range batch {
		for name := range c.resource.clusters() {
			if clusters.held[name] == nil {
				s.parked.Insert(c.name)
				// A new gateway starts only when it has some answer for each table.
				if c.resource = tables.held[c.name]; c.resource == nil || (s.scoped && c.marks&forced != 0) {
					c.resource, c.marks = NewTable(c.name, nil), forced
				}
				break
			}
		}
		if c.resource == nil || (!c.resource.opaque && (c.marks&forced != 0 || !c.resource.sameAs(tables.held[c.name]))) {
			sendable = append(sendable, c)
		}
	}
	return sendable
}
