package slots

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/proxy"
)

// reason is why a certificate has a chain of its own.
type reason int

const (
	cannotShare reason = iota
	noRoom
)

// placement keeps one set in line with the plan. Slots and the listener reach a gateway each in their own time, so they change in this order:
//
//  1. A name's slot is written before the listener stops leading that name to a chain of its own.
//  2. A name that leaves for such a chain, or for a wildcard's, keeps its slot until that listener has taken over; see release.
//  3. A name that changes hands keeps its slot, so the two certificates are never in the chain together.
type placement struct {
	*set
	generation proxy.Generation
	secrets    Secrets
	plan       *Plan
	// own has the secrets with a chain of their own. One keeps it for as long as it is served, since taking it away would drain its connections.
	own map[string]reason
	// shadowed are the names that the default certificate lists. In a shared chain Envoy might choose that for them.
	shadowed sets.Set[string]
	// waiting has the names whose secrets have left the store, which means that a newer plan is on its way.
	waiting sets.Set[string]

	// routing is nil until it is first worked out, and outdated once a name has been looked at since.
	routing  *routing
	outdated bool
	// lingering means that a slot may be left for release.
	lingering bool
	// mayStart means that Gate has let its listener start, on this stream.
	mayStart bool
	usage    Usage
}

// follow looks at the names that a new plan, or a change to some secrets, concerns.
func (p *placement) follow(plan *Plan, changed sets.Set[string]) {
	old := p.plan
	if old == plan && len(changed) == 0 && !p.unreviewed {
		return
	}
	p.plan, p.outdated = plan, true
	if old == nil || p.unreviewed || old.fallback != plan.fallback || changed.Has(plan.fallback) || !maps.Equal(old.wildcards, plan.wildcards) {
		p.reviewAll()
		return
	}
	for _, name := range slices.Concat(plan.changesSince(old), p.waiting.UnsortedList(), plan.namesOf(changed)) {
		p.review(name)
	}
}

func (p *placement) reviewAll() {
	p.unreviewed, p.shadowed, p.waiting = false, nil, sets.New[string]()
	if content, _ := p.secrets(p.plan.fallback); content != nil {
		p.shadowed = sets.New(content.Certificate.PossibleNames()...)
	}
	for _, secret := range append(slices.Collect(maps.Values(p.plan.wildcards)), p.plan.fallback) {
		if secret != "" {
			p.own[secret] = cannotShare
		}
	}
	for _, name := range p.allNames(p.plan) {
		p.review(name)
	}
	p.reviewDefault()
}

// review decides what a name's slot is to hold, or gives its certificate a chain of its own.
func (p *placement) review(name string) {
	if isWildcard(name) {
		return
	}
	p.waiting.Delete(name)
	secret := p.plan.byName[name]
	if p.bypasses(name) {
		p.lingering = true
		return
	}
	slot, hasRoom := p.slotFor(name)
	content, stale := p.secrets(secret)
	switch refused := content != nil && p.refused.Has(content.Version); {
	case secret != "" && content == nil:
		p.waiting.Insert(name)
	case hasRoom && p.wanted(slot).isFrom(secret) && (stale || refused):
		// The slot keeps the version that it has, which may be newer than ours, or is the last that the gateway accepted.
	case secret == "" || refused:
		if hasRoom {
			p.put(slot, occupant{})
		}
	case !content.fits(name, p.id.shape) || p.shadowed.Has(name):
		p.own[secret], p.lingering = cannotShare, true
	case !hasRoom:
		p.own[secret], p.lingering = noRoom, true
	default:
		p.put(slot, occupant{name, content})
	}
}

// bypasses reports whether the listener is to lead a name elsewhere than to its shared chain.
func (p *placement) bypasses(name string) bool {
	secret := p.plan.byName[name]
	_, hasOwn := p.own[secret]
	return hasOwn || (secret == "" && p.plan.covers(name))
}

// willShow reports whether a name's slot is to hold a secret, and the listener leads to that slot.
// A resumed stream may not know where its listener leads, but Gate holds that back until it is right.
func (p *placement) willShow(name, secret string) bool {
	return p.wantedFor(name).isFrom(secret) && (p.routing == nil || p.routing.leadsToSlot(name))
}

// reviewDefault holds a new default certificate back while it lists a name that is still in a slot.
func (p *placement) reviewDefault() {
	content, stale := p.secrets(p.plan.fallback)
	unusable := content == nil || p.refused.Has(content.Version)
	for name := range p.shadowed {
		if p.holds(name) {
			p.lingering = true
			return
		}
	}
	switch current := p.wanted(defaultSlot); {
	case p.plan.fallback != "" && current.isFrom(p.plan.fallback) && (stale || unusable):
		// As in review, the slot keeps the version that it has.
	case unusable:
		p.put(defaultSlot, occupant{})
	default:
		p.put(defaultSlot, occupant{content: content})
	}
}

func (p *placement) isApplied(version string) bool {
	return p.routing != nil && p.routing.version == version
}

// release empties the slots that the listener no longer leads to. That listener must have taken over.
func (p *placement) release() {
	if !p.lingering || p.outdated {
		return
	}
	p.lingering = false
	for slot := firstSlot; slot < len(p.held); slot++ {
		if o := p.wanted(slot); !o.vacant() && p.bypasses(o.serverName) {
			p.put(slot, occupant{})
		}
	}
	p.reviewDefault()
}

// reroute works out what the listener should have, and reports whether that has changed.
func (p *placement) reroute() (changed bool) {
	next := &routing{set: p.id, byName: maps.Clone(p.plan.wildcards), fallback: p.plan.fallback, own: map[string]reason{}}
	p.usage = Usage{}
	for name, secret := range p.plan.byName {
		switch why, hasOwn := p.own[secret]; {
		case isWildcard(name) && p.plan.wildcards[name] == "":
			// It is for the default certificate, which the shared chains show anyway.
		case hasOwn:
			next.byName[name], next.own[secret] = secret, why
		case p.plan.covers(name):
			next.byName[name] = sharedChain(p.name, p.id.chainOf(name))
			fallthrough
		default:
			p.usage.Hosts++
		}
	}
	delete(next.own, p.plan.fallback)
	for _, why := range next.own {
		if p.usage.OwnChains++; why == noRoom {
			p.usage.WithoutRoom++
		}
	}
	if p.plan.fallback != "" {
		next.own[p.plan.fallback] = cannotShare
	}
	p.own, p.outdated = maps.Clone(next.own), false
	if next.version = next.describe(p.generation); p.routing != nil && next.version == p.routing.version {
		return false
	}
	p.routing = next
	return true
}
