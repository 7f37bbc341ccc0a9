package controller

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/generator"
)

// A ListenerSet is translated with its Gateway, since its listeners may conflict with those of any other. It has a claim, a place, a proof and a status of its own.

// setListenerSet takes nil for one that was deleted.
func (s *gateways) setListenerSet(name types.NamespacedName, set *gatewayv1.ListenerSet) {
	x := &s.index.api
	g := cmp.Or(x.gateways[name], &gateway{})
	old := g.set
	if old != nil && set != nil && old.UID == set.UID && old.Generation == set.Generation && reflect.DeepEqual(old.Spec, set.Spec) { // Only the status is new.
		g.set, g.object = set, gatewayapi.AsGateway(set)
		s.admissions.reconsider(name)
		return
	}
	if old != nil {
		parent := gatewayapi.ParentOf(old)
		if x.sets[parent] = x.sets[parent].without(name); len(x.sets[parent]) == 0 {
			delete(x.sets, parent)
		}
		s.marks.stale.add(parent)
	}
	s.statuses.Forget(name)
	if set == nil || (old != nil && gatewayapi.ParentOf(old) != gatewayapi.ParentOf(set)) {
		s.dropSet(name)
	}
	if set == nil {
		delete(x.gateways, name)
		return
	}
	parent := gatewayapi.ParentOf(set)
	g.set, g.object, x.gateways[name], x.sets[parent] = set, gatewayapi.AsGateway(set), g, x.sets[parent].with(name)
	s.marks.stale.add(parent)
}

// translateSet has the set's Gateway translated.
func (s *gateways) translateSet(name types.NamespacedName) {
	if g := s.index.api.gateways[name]; g != nil {
		s.marks.stale.add(gatewayapi.ParentOf(g.set))
	}
}

// setsOf returns those that name a Gateway, the oldest first.
func (s *gateways) setsOf(parent types.NamespacedName) (sets []*gatewayv1.ListenerSet) {
	for _, name := range s.index.api.sets[parent] {
		sets = append(sets, s.index.api.gateways[name].set)
	}
	slices.SortStableFunc(sets, func(a, b *gatewayv1.ListenerSet) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return sets
}

// admitSets charges each one's certificates to its own namespace. One that is still to come counts, since the set keeps its place then.
func (s *gateways) admitSets(parent *gatewayapi.Gateway) {
	for _, set := range parent.Sets {
		secure := slices.DeleteFunc(slices.Clone(set.Listeners), func(l gatewayapi.Listener) bool { return l.Refusal != nil || !l.Port.TLS })
		cost := generator.GatewayMemory(0, max(len(secure), set.CertificateCount()))
		if delete(s.admissions.waiting, set.Name); set.Refusal == nil && !s.admissions.admit(set.Name, cost) {
			set.Refuse(leftOut.Problems[0])
			cost = 0
		}
		s.admissions.charge(set.Name, cost)
	}
}

// takeSets follows a Gateway's translation. It passes over the sets that are as they were.
func (s *gateways) takeSets(old, next *gatewayapi.Gateway, ports []snapshot.GatewayPort) {
	left := map[types.NamespacedName]bool{}
	for _, set := range old.Sets {
		left[set.Name] = true
	}
	for _, set := range next.Sets {
		delete(left, set.Name)
		var own []snapshot.GatewayPort
		for _, port := range ports {
			if slices.Contains(set.Ports(), port.Port) {
				shown := set.CertificatesOn(port.Port) // Another listener may have one of the further names of its certificates.
				maps.DeleteFunc(shown, func(name string, c *certificate.Certificate) bool { return port.Certificates[name] != c })
				own = append(own, snapshot.GatewayPort{Port: port.Port, Target: port.Target, Certificates: shown})
			}
		}
		s.snapshot.NoteListenerSet(set.Name, own)
		g := s.index.api.gateways[set.Name]
		changed := !reflect.DeepEqual(g.read, set)
		if g.read, g.wasOurs = set, true; changed {
			s.marks.unjudged.add(set.Name)
			s.statuses.Forget(set.Name)
			s.routes.reattach(set.Name)
			s.delays.claim(set.Name, hosts.Claim{Hosts: set.Claims(), Proof: hosts.Proof{Hosts: set.Claims(), Term: hosts.WeakestTerm}, Yields: true})
		}
	}
	for name := range left {
		if g := s.index.api.gateways[name]; g != nil && g.read != nil && g.read.Parent == next.Name {
			s.dropSet(name)
		}
	}
}

// dropSet takes back all that a set had as its Gateway's.
func (s *gateways) dropSet(name types.NamespacedName) {
	if g := s.index.api.gateways[name]; g != nil {
		g.read = nil
	}
	delete(s.admissions.waiting, name)
	s.admissions.charge(name, 0)
	s.snapshot.NoteListenerSet(name, nil)
	s.statuses.Forget(name)
	s.routes.reattach(name)
	s.delays.claim(name, hosts.Claim{})
	s.marks.unjudged.add(name)
}

// withSets returns some Gateways and all their sets.
func (x apiIndex) withSets(gateways []types.NamespacedName) []types.NamespacedName {
	all := slices.Clone(gateways)
	for _, name := range gateways {
		all = append(all, x.sets[name]...)
	}
	return all
}

func (s *gateways) judgeSet(name types.NamespacedName, g *gateway) {
	if g == nil {
		return
	}
	parent := gatewayapi.ParentOf(g.set)
	switch known := s.index.api.gateways[parent]; {
	case g.read != nil && !g.read.AwaitsSecrets():
		s.statuses.JudgeGateway(status.GatewayFacts{Object: g.object, Set: g.set, Read: g.read, Progress: gatewayapi.Progress{
			Addresses: s.book.Addresses(g.read, s.settings.config), Attached: s.routes.attached[name], Waiting: s.obstacle(g),
		}})
	case g.read == nil && g.wasOurs && (known == nil || s.lacksClass(known)): // No other controller will say so.
		if next := gatewayapi.SetWithStatus(g.set, gatewayapi.OrphanStatus(g.object, parent)); !equality.Semantic.DeepEqual(next.Status, g.set.Status) {
			s.index.source.WriteAPIStatus(next)
		}
	}
}
