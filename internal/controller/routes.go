package controller

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/merge"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// apiRoute is an HTTPRoute or a GRPCRoute, of any Gateway.
type apiRoute struct {
	// object is nil from its deletion until that is translated. served is the version that outcome is of.
	object, served *gatewayapi.Route
	outcome        gatewayapi.Outcome
	// delayStart is when the first edit came that is not served yet.
	delayStart time.Time
	// counted is what it adds to the Gateways' counts, and fault what it adds to the metric's, if it has a parent of ours.
	counted []route.Listener
	fault   *string
}

// routes translates, merges and judges them.
type routes struct {
	*core
	settings   *settings
	translator *translator
	delays     *delays
	admissions *admissions
	issuers    *issuers
	merger     *merge.Merger
	// attached counts the accepted routes of each Gateway's listeners.
	attached map[types.NamespacedName]map[string]int32
	// serve is the loop's.
	serve func(name types.NamespacedName, result snapshot.Encoded, edited bool)
}

// set takes nil for one that was deleted.
func (s *routes) set(name types.NamespacedName, object *gatewayapi.Route) {
	r := cmp.Or(s.index.api.routes[name], &apiRoute{})
	old := r.object
	r.object, s.index.api.routes[name] = object, r
	switch {
	case old == nil || object == nil || old.Meta.UID != object.Meta.UID:
		r.served = nil
		delete(s.admissions.waiting, name)
		s.marks.stale.add(name)
	case !old.SameSpec(object) || !sameMetadata(old.Meta, object.Meta):
		if r.served == old {
			r.delayStart = time.Now()
		}
		s.marks.stale.add(name)
	case r.served == old: // Only the status is new.
		r.served = object
	}
	if object != nil {
		s.admissions.reconsider(name)
	}
}

// reattach marks those of a Gateway's routes that it now treats differently. One more listener changes nothing for most.
func (s *routes) reattach(gateway types.NamespacedName) {
	objects := s.newLookups(s.settings)
	for _, name := range s.index.users[reference{gatewayKind, gateway}] {
		if r := s.index.api.routes[name]; r.served == nil || !reflect.DeepEqual(gatewayapi.Attach(r.served, objects), r.outcome.Parents) {
			s.marks.stale.add(name)
		}
	}
}

// routeTranslation is one version of a route.
type routeTranslation struct {
	generator.RouteResult
	parents []gatewayapi.Parent
}

// translate serves a route as it is now, unless its edit is to be delayed. The earlier version is then translated
// again, so that nothing else waits for the edit: neither a grant's revocation nor a Knative Service's rollout.
func (s *routes) translate(name types.NamespacedName) {
	r := s.index.api.routes[name]
	if r == nil {
		return
	}
	objects := s.newLookups(s.settings)
	next := s.translateVersion(r.object, objects)
	if wait := delayLimit - time.Since(r.delayStart); wait > 0 && s.wouldBreak(name, r, next.Result) {
		s.delays.begin(name, wait)
		next = s.translateVersion(r.served, objects)
	} else {
		r.served = r.object
	}

	member := merge.Member{Name: name, Routes: next.Routes, Size: next.Size, Placements: gatewayapi.Placements(next.parents)}
	member.Excess = max(0, len(member.Placements)-next.MostPlacements())
	if next.Memory = next.MemoryAt(member.Placements); len(member.Placements) > 0 && !s.admissions.admit(name, next.Memory) {
		for i := range next.parents {
			next.parents[i].Placements, next.parents[i].Refusal = nil, &leftOut.Problems[0]
		}
		member.Placements = nil
	} else {
		delete(s.admissions.waiting, name)
	}
	if len(member.Placements) == 0 {
		next.Result = generator.Result{Problems: next.Problems}
	} else {
		member.Created = r.served.Meta.CreationTimestamp.Time
	}
	r.outcome = gatewayapi.Outcome{Parents: next.parents, Problems: next.Problems, Faults: next.Faults}
	s.merger.Set(member)
	s.serve(name, snapshot.Encode(next.Result), false)
	s.index.refer(name, slices.Collect(maps.Keys(objects.answers)))
	s.marks.unjudged.add(name)
}

// translateVersion takes nil for a route that is gone. It does not read the rules of one that has no parent of ours.
func (s *routes) translateVersion(version *gatewayapi.Route, objects *lookups) (t routeTranslation) {
	if version == nil {
		return t
	}
	finished := s.translator.contain(version.Name, func() {
		if t.parents = gatewayapi.Attach(version, objects); len(t.parents) > 0 {
			t.RouteResult = s.translator.generateRoute(version, objects, s.settings.config)
		}
	})
	if !finished {
		earlier := s.merger.Routes(version.Name)
		t.RouteResult = generator.RefuseRoute(earlier, earlier, problem.Problem{Reason: translationFailed, Message: "the route cannot be served, " + ourBug})
	}
	return t
}

// wouldBreak reports whether an edit would trade working routes for ones which lack something that may be on its way.
func (s *routes) wouldBreak(name types.NamespacedName, r *apiRoute, next generator.Result) bool {
	served := s.snapshot.Served(name)
	return s.running && r.served != nil && served.Hash != "" && !r.served.SameSpec(r.object) && s.index.lacksSomething(next) && !s.index.lacksSomething(served)
}

// merge serves the hosts of the routes and Kubernetes' Ingresses that have changed. It comes after Knative's Ingresses have been served, so that a host passes between them in one update.
func (s *routes) merge() {
	certificateIn := func(secret types.NamespacedName) *certificate.Certificate {
		return cmp.Or(s.index.secrets[secret], noSecret).certificate
	}
	s.marks.unjudged.add(s.merger.Flush(s.holders(), func(group merge.Group, virtualHosts []*route.VirtualHost) {
		var result snapshot.Encoded
		s.translator.contain(group.Name(), func() {
			result = snapshot.Encode(generator.Merged(group.Space, virtualHosts, certificateIn, s.settings.config))
		})
		s.serve(group.Name(), result, false)
	})...)
}

var noSecret = &secret{}

func (s *routes) holders() merge.Holders {
	return merge.Holders{Knative: s.snapshot.Owner, Recorded: s.index.kube.recorded}
}

// outcomeOf adds what merging has done to a route. A parent whose hosts have all gone to others does not accept it.
func (s *routes) outcomeOf(name types.NamespacedName, r *apiRoute) gatewayapi.Outcome {
	o := r.outcome
	o.Problems = slices.Concat(s.issuers.notices(s.snapshot.Served(name).Issuers, status.Verdict{Message: r.acceptedMessage(s.Environment)}), o.Problems)
	for _, remark := range s.merger.Remarks(name) {
		o = o.With(remark.Placement, remark.Problem)
	}
	return o
}

func (r *apiRoute) acceptedMessage(env config.Environment) (message string) {
	for _, accepted := range cmp.Or(r.object, &gatewayapi.Route{}).Acceptances(gatewayapi.Controller(env)) {
		message += accepted.Message
	}
	return message
}

// judge returns the Gateways whose counts have changed.
func (s *routes) judge(name types.NamespacedName) (recounted []types.NamespacedName) {
	r := s.index.api.routes[name]
	if r == nil || r.served != r.object {
		return nil
	}
	o := s.outcomeOf(name, r)
	recounted = s.count(r, o)
	if r.object == nil {
		delete(s.index.api.routes, name)
	} else if s.settings.config.GatewayAPI && s.index.source.Leads(name) {
		if next := r.object.StatusWith(o, gatewayapi.Controller(s.Environment)); !equality.Semantic.DeepEqual(next, r.object.Status) {
			s.index.source.WriteAPIStatus(r.object.WithStatus(next))
		}
	}
	return recounted
}

func (s *routes) count(r *apiRoute, o gatewayapi.Outcome) (recounted []types.NamespacedName) {
	if r.fault != nil {
		s.Metrics.Routes(-1, *r.fault)
	}
	if r.fault = nil; len(o.Parents) > 0 {
		r.fault = new(string(o.Fault()))
		s.Metrics.Routes(+1, *r.fault)
	}
	old, next := r.counted, o.Listeners()
	if r.counted = next; slices.Equal(old, next) {
		return nil
	}
	add := func(listeners []route.Listener, change int32) {
		for _, l := range listeners {
			if s.attached[l.Gateway] == nil {
				s.attached[l.Gateway] = map[string]int32{}
			}
			counts := s.attached[l.Gateway]
			if counts[l.Name] += change; counts[l.Name] == 0 {
				delete(counts, l.Name)
			}
			if recounted = append(recounted, l.Gateway); len(counts) == 0 {
				delete(s.attached, l.Gateway)
			}
		}
	}
	add(next, +1)
	add(old, -1)
	return recounted
}
