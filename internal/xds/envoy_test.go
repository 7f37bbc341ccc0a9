package xds

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/proxy"
)

// flaw is why Envoy rejects a resource.
type flaw int

const (
	sound flaw = iota
	// invalid costs only that resource: the rest of its response is applied.
	invalid
	// malformed breaks a field constraint, so nothing in its response is applied.
	malformed
)

// modelEnvoy behaves as Envoy's ADS client does.
type modelEnvoy struct {
	delta, scoped bool
	flawOf        func(*Resource) flaw

	held    [kindCount]map[string]*Resource
	warming map[string]*Resource
	started [kindCount]bool
	watched [kindCount]sets.Set[string]
	nonces  [kindCount]string
	// withheld is the CDS request that waits for the warming clusters.
	withheld *request
	outbox   []request
}

func newModelEnvoy(gateway Gateway, flawOf func(*Resource) flaw) *modelEnvoy {
	e := &modelEnvoy{delta: gateway.Protocol == "delta", scoped: gateway.ScopedRoutes, flawOf: flawOf, warming: map[string]*Resource{}}
	for kind := range kindCount {
		e.held[kind] = map[string]*Resource{}
	}
	e.started[Cluster] = true
	return e
}

// clusters returns the newest version of each cluster, warming or not.
func (e *modelEnvoy) clusters() map[string]*Resource {
	all := maps.Clone(e.held[Cluster])
	maps.Copy(all, e.warming)
	return all
}

func (e *modelEnvoy) reconnect() {
	e.outbox, e.withheld, e.nonces = nil, nil, [kindCount]string{}
	for _, kind := range []Kind{Cluster, Endpoints, Listener, Scope, Table} {
		if !e.started[kind] {
			continue
		}
		req, held := request{kind: kind, names: sets.List(e.watched[kind])}, e.held[kind]
		if kind == Cluster {
			held = e.clusters()
		}
		if e.delta {
			req.versions = map[string]string{}
			for name, r := range held {
				req.versions[name] = r.Version
			}
		}
		e.send(req)
	}
}

func (e *modelEnvoy) send(req request) {
	if req.kind == Cluster && len(e.warming) > 0 {
		e.withheld = &req
		return
	}
	if !e.delta {
		req.names, req.unsubscribe, req.nonce = sets.List(e.watched[req.kind]), nil, e.nonces[req.kind]
	}
	e.outbox = append(e.outbox, req)
}

func (e *modelEnvoy) receive(r response) {
	named := r.kind == Endpoints || r.kind == Table
	if named && !e.delta && len(e.watched[r.kind]) == 0 {
		return
	}
	if named {
		r.resources = slices.DeleteFunc(slices.Clone(r.resources), func(r *Resource) bool { return !e.watched[r.Kind].Has(r.Name) })
		r.removals = nil
	} else if !e.delta {
		all := sets.KeySet(e.held[r.kind])
		if r.kind == Cluster {
			all = sets.KeySet(e.clusters())
		}
		r.removals = sets.List(all.Delete(namesOf(r.resources)...))
	}

	complaint := e.apply(r)
	if r.kind == Endpoints {
		e.finishWarming(namesOf(r.resources)) // A rejected assignment ends the wait too.
	}
	e.followReferences()
	e.nonces[r.kind] = r.nonce
	e.send(request{kind: r.kind, nonce: r.nonce, rejected: complaint != "", complaint: complaint})
	if withheld := e.withheld; withheld != nil {
		e.withheld = nil
		e.send(*withheld)
	}
	if len(e.warming) == 0 {
		e.start(Listener)
	}
}

// apply returns Envoy's complaint, which names clusters and listeners but no other kind.
func (e *modelEnvoy) apply(r response) (complaint string) {
	describe := func(format, name string) string {
		if r.kind == Cluster || r.kind == Listener {
			return fmt.Sprintf(format, name)
		}
		return "something is wrong"
	}
	for _, resource := range r.resources {
		if e.flawOf(resource) == malformed {
			return describe("Proto constraint validation failed: name: %q", resource.Name)
		}
	}
	for _, name := range r.removals {
		delete(e.held[r.kind], name)
		if r.kind == Cluster {
			delete(e.warming, name)
		}
	}
	for _, resource := range r.resources {
		switch {
		case e.flawOf(resource) == invalid:
			complaint += describe("Error adding/updating %s: invalid, ", resource.Name)
		case r.kind != Cluster:
			e.held[r.kind][resource.Name] = resource
		case resource.sameAs(e.clusters()[resource.Name]):
		case resource.endpoints != "":
			e.warming[resource.Name] = resource
		default:
			e.held[Cluster][resource.Name] = resource
			delete(e.warming, resource.Name)
		}
	}
	return complaint
}

func (e *modelEnvoy) finishWarming(names []string) {
	for _, name := range names {
		if r := e.warming[name]; r != nil {
			e.held[Cluster][name] = r
			delete(e.warming, name)
		}
	}
}

// followReferences subscribes to what the clusters, listeners and scopes name.
func (e *modelEnvoy) followReferences() {
	assignments := sets.New[string]()
	for name, r := range e.clusters() {
		if r.endpoints != "" {
			assignments.Insert(name)
		}
	}
	e.watch(Endpoints, assignments)
	switch {
	case len(e.held[Listener]) == 0:
	case e.scoped:
		e.start(Scope)
		e.watch(Table, sets.KeySet(e.held[Scope]))
	default:
		e.watch(Table, sets.New(proxy.PlainTable))
	}
}

func (e *modelEnvoy) start(kind Kind) {
	if !e.started[kind] {
		e.started[kind] = true
		e.send(request{kind: kind})
	}
}

func (e *modelEnvoy) watch(kind Kind, names sets.Set[string]) {
	before := e.watched[kind]
	if names.Equal(before) {
		return
	}
	e.started[kind], e.watched[kind] = true, names
	maps.DeleteFunc(e.held[kind], func(name string, _ *Resource) bool { return !names.Has(name) })
	e.send(request{kind: kind, names: sets.List(names.Difference(before)), unsubscribe: sets.List(before.Difference(names))})
}

// resubscribe drops a resource and asks for it again, as when its user is replaced.
func (e *modelEnvoy) resubscribe(kind Kind, name string) {
	all := e.watched[kind]
	e.watch(kind, all.Clone().Delete(name))
	e.watch(kind, all)
}
