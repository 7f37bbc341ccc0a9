package xds

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/pkg/envoy"
)

func (s *stream) receive(req request) {
	sub := &s.subs[req.kind]
	if req.nonce != "" && req.nonce == sub.nonce {
		if batch := sub.land(); req.rejected {
			s.reject(sub, batch, req.complaint)
		} else {
			s.accept(sub, batch)
		}
	}

	switch {
	case req.kind == Table && !s.scoped:
		s.subscribePlain(sub, req)
	case req.kind == Cluster || req.kind == Scope || req.kind == Listener:
		if !sub.active {
			s.subscribeAll(sub, req.versions, !s.delta)
			if req.kind == Cluster && req.resumed {
				s.recall()
			}
		}
	default:
		s.subscribeNamed(sub, req)
	}
}

// subscribeAll starts a wildcard subscription from what the gateway says that it has.
func (s *stream) subscribeAll(sub *subscription, versions map[string]string, whole bool) {
	*sub = subscription{kind: sub.kind, active: true, wildcard: true, whole: whole, held: map[string]*Resource{}}
	sub.owed = len(versions) == 0 && (sub.kind == Cluster || sub.kind == Scope)
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.changed[sub.kind] = map[string]marks{}
	maps.DeleteFunc(s.rejected, func(key Key, _ Rejection) bool { return key.Kind == sub.kind })
	for name, version := range versions {
		sub.held[name] = s.brought(Key{sub.kind, name}, version)
		if sub.kind != Listener {
			s.mark(Key{sub.kind, name}, urgent)
		}
	}
	for name := range s.store.resources[sub.kind] {
		s.mark(Key{sub.kind, name}, urgent)
	}
}

// subscribePlain treats the scoped tables as the parts of one whole, so that a bad one can be found and left out.
func (s *stream) subscribePlain(sub *subscription, req request) {
	named := slices.Contains(req.names, envoy.PlainTable)
	switch {
	case named && (s.delta || !sub.active):
		s.subscribeAll(sub, nil, true)
		s.staged[Table] = nil
		s.plainVersion = req.versions[envoy.PlainTable]
	case !named && (!s.delta || slices.Contains(req.unsubscribe, envoy.PlainTable)):
		*sub = subscription{kind: Table}
	}
}

func (s *stream) subscribeNamed(sub *subscription, req request) {
	added, dropped := req.names, req.unsubscribe
	if !s.delta {
		added, dropped = sub.compare(req.names)
	}
	if sub.active && len(added)+len(dropped) == 0 {
		return
	}

	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if !sub.active {
		sub.active, sub.held = true, map[string]*Resource{}
		s.changed[sub.kind] = map[string]marks{}
	}
	for _, name := range dropped {
		delete(sub.held, name)
		delete(s.rejected, Key{sub.kind, name})
		sub.dequeue(name)
	}
	if len(sub.held) == 0 {
		sub.land() // Envoy does not answer a response that nothing is watching for.
	}
	for _, name := range added {
		key, how := Key{sub.kind, name}, urgent|forced
		if version, has := req.versions[name]; has {
			sub.held[name] = s.brought(key, version)
			// A gateway that reconnects while a cluster warms asks for no clusters until it has endpoints.
			if sub.kind != Endpoints || (s.subs[Cluster].active && !s.warming.Has(name)) {
				how = urgent
			}
		} else if _, known := sub.held[name]; !known {
			sub.held[name] = nil
		}
		s.mark(key, how)
	}
}

// compare finds how a state-of-the-world request changes the subscription.
func (s *subscription) compare(names []string) (added, dropped []string) {
	for _, name := range names {
		if !s.wants(name) {
			added = append(added, name)
		}
	}
	if len(names)-len(added) != len(s.held) {
		listed := sets.New(names...)
		dropped = slices.DeleteFunc(slices.Collect(maps.Keys(s.held)), listed.Has)
	}
	return added, dropped
}

// brought stands for a resource that the gateway kept from an earlier stream. The caller holds the store's lock.
func (s *stream) brought(key Key, version string) *Resource {
	if r := s.store.resources[key.Kind][key.Name]; r != nil && r.Version == version {
		return r
	}
	return &Resource{Key: key, Version: version, opaque: true}
}
