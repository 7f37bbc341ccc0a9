package link

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
)

// delegation is a route that hands its requests to a virtual host of a target.
type delegation struct {
	outer  *route.Route
	target *route.Object
	host   *route.VirtualHost
	// policy has the guards of the outer route and of the target.
	policy *policy.Policy
	by     delegator
}

// delegator is a mapping or a prefix. Each passes requests on differently.
type delegator interface {
	// matches returns those of the outer route's requests that would match one of the target's routes.
	matches(inner route.Match) []route.Match
	// forward returns what the outer route and the target's do to a request together.
	forward(joined *route.Route, inner route.Match) route.Forward
}

// join returns routes that do at once what the outer route and the target's would do in turn.
func (l *linker) join(d delegation) (routes []*route.Route) {
	target := l.targetOf(d.target)
	prefix, _ := d.by.(*prefixed)
	l.unsure = l.unsure || (prefix == nil && mayHaveLostAGuard(d.target))
	for _, inner := range d.host.Routes() {
		if inner.Challenge { // It is about the target's own domain.
			continue
		}
		for _, match := range d.by.matches(inner.Match) {
			joined := l.finish(d.target, &route.Route{
				Name: d.outer.Name + " to " + target.Name.String() + " " + inner.Name, Match: match, Action: inner.Action,
				Policy: d.policy, Target: target, UnderPrefix: d.outer.UnderPrefix,
			}, prefix)
			if _, forwards := joined.Action.(route.Forward); forwards {
				joined.Action = d.by.forward(joined, inner.Match)
			}
			routes = append(routes, joined)
			if inner.IsBroken() {
				target.Broken = true
				l.Problems.Addf(reasonForTarget(d.outer), "%s leads to Ingress %s, which is not served whole: its status says why", d.outer.Name, target.Name)
			}
			if match.Prefix == d.outer.Match.Prefix && maps.Equal(match.Headers, d.outer.Match.Headers) {
				return routes // It takes all the requests that are left.
			}
		}
	}
	// The target would answer the rest with 404. They must not fall to the outer route's neighbours.
	return append(routes, &route.Route{
		Name: d.outer.Name, Match: d.outer.Match, Action: route.NotInTarget, Policy: d.policy, Target: target, UnderPrefix: d.outer.UnderPrefix,
	})
}

func (l *linker) targetOf(object *route.Object) *route.Target {
	if l.targets[object] == nil {
		l.targets[object] = &route.Target{Name: object.Name, Hash: object.Hash}
	}
	return l.targets[object]
}

// makeRoom reports whether a target's routes fit in each of so many virtual hosts, and if so counts them.
func (l *linker) makeRoom(host *route.VirtualHost, hosts int) bool {
	inherited := l.Inherited + hosts*route.Count(host.Routes())
	if inherited > min(l.allowance, l.limit) {
		return false
	}
	l.Inherited = inherited
	return true
}

// inheritance names the policy of the routes that are taken from a target.
type inheritance struct {
	target *route.Object
	// host is the policy that a prefix starts from. It is nil for a mapping.
	host *policy.Policy
	// asPublic means that the routes are a public host's. What that limits stays limited, even under a cluster-local name.
	asPublic bool
}

// inherit returns the policy of the routes that a mapping or a prefix takes from a target.
func (l *linker) inherit(key inheritance) *policy.Policy {
	p := l.inherited[key]
	switch {
	case p != nil:
		return p
	case key.host != nil:
		p = key.host.UnderPrefix(key.target.Meta).Labelled(l.labelsFor(key.target))
	case key.target == l.self:
		p = l.own
	default:
		p = policy.OfMapping(l.self.Meta, key.target.Meta, l.cfg).Labelled(l.labelsFor(key.target))
		l.Problems.Add(p.Problems(l.self.Meta)...)
	}
	if key.asPublic {
		p = p.AsPublic()
	}
	l.inherited[key] = p
	return p
}

// labelsFor returns what an authorizer is told of the requests that lead to a target. It may admit
// them by the target's labels, and anyone can write a mapping, so a mapping's own do not count.
func (l *linker) labelsFor(target *route.Object) map[string]string {
	return overlay(l.self.MappingLabels, target.Meta.Labels)
}

// reasonForTarget is that of a fault in a route's target. Under a prefix, it must not hold up the host's own rollouts.
func reasonForTarget(r *route.Route) problem.Reason {
	if r.UnderPrefix {
		return problem.PathTargetMissing
	}
	return problem.TargetMissing
}

// overlay returns a new map with the entries of all these. Later ones win.
func overlay(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// followMapping returns the target's routes for a route that delegates. It returns nil if the route is to stay as it is,
// with a second hop. A target's own delegates always do, so a chain or a loop ends here.
func (l *linker) followMapping(outer *route.Route, hosts int) []*route.Route {
	delegate, delegates := outer.Action.(route.Delegate)
	if !delegates {
		return nil
	}
	target, host := l.answering(delegate.Host)
	if target == nil {
		return nil
	}
	// Even with a second hop, the target must wait for this host: a gateway may still have its earlier routes here.
	outer.Target = l.targetOf(target)
	inherited := l.inherit(inheritance{target: target, asPublic: host.Public})
	if target != l.self && ownsPaths(outer.Target, inherited) && !outer.Match.TakesAll() { // Only a whole host inherits prefixes.
		return nil
	}
	if !l.makeRoom(host, hosts) {
		l.Problems.Addf(problem.TargetIgnored, "Ingress %s has too many routes to inherit, so requests for it cross the gateway twice", target.Name)
		return nil
	}
	headers := l.withoutCredentials(outer, overlay(delegate.Splits[0].Headers, delegate.Headers), inherited.Guards())
	routes := l.join(delegation{outer, target, host, inherited, mapping{l, outer, headers, delegate.RewriteHost}})
	if response, _ := routes[0].Action.(route.Respond); response == route.NotInTarget {
		return nil
	}
	return routes
}

// mapping is the delegator of a route that sets some headers, and rewrites the host to its target's.
type mapping struct {
	linker      *linker
	outer       *route.Route
	headers     map[string]string
	rewriteHost string
}

func (m mapping) matches(inner route.Match) []route.Match {
	joined := m.outer.Match
	if strings.HasPrefix(inner.Prefix, joined.Prefix) {
		joined.Prefix = inner.Prefix
	} else if !strings.HasPrefix(joined.Prefix, inner.Prefix) {
		return nil
	}

	// The inner route would see the request as the outer one has changed it. An empty value asks only for the header.
	seen := overlay(m.headers, map[string]string{":authority": m.rewriteHost})
	joined.Headers = overlay(joined.Headers)
	for name, wanted := range inner.Headers {
		value, isSet := seen[name]
		if !isSet {
			value = joined.Headers[name]
		}
		if !isSet && value == "" {
			joined.Headers[name] = wanted
		} else if wanted != "" && wanted != value {
			return nil
		}
	}
	return []route.Match{joined}
}

func (m mapping) forward(joined *route.Route, _ route.Match) route.Forward {
	forward := joined.Forward()
	forward.RewriteHost = cmp.Or(forward.RewriteHost, m.rewriteHost)
	// The route may have gained the guards of what lies behind the target.
	headers := m.linker.withoutCredentials(m.outer, m.headers, joined.Policy.Guards())
	for i := range forward.Splits {
		forward.Splits[i].Headers = overlay(headers, forward.Splits[i].Headers)
	}
	return forward
}

// copiedFrom returns the target of a DomainMapping whose routes Serving has already copied, as it can from release 1.24.
// Nothing names the target then, so it is known by its revisions. It is nil for any other object, or if several Routes have them.
func (l *linker) copiedFrom() *route.Object {
	if !l.self.IsMapping() {
		return nil
	}
	for _, host := range l.self.VirtualHosts {
		for _, r := range host.Routes() {
			i := slices.IndexFunc(r.Forward().Splits, route.Split.IsUsable)
			if i < 0 || !isCopy(l.self, r) {
				continue
			}
			split := r.Forward().Splits[i]
			if owners := l.ownersOf(l.self, r, split); split.KnativeService != "" || len(owners) == 1 {
				return owners[0].object
			}
		}
	}
	return nil
}

// isCopy reports whether a route that forwards is one that Serving has copied into a DomainMapping's Ingress.
func isCopy(from *route.Object, r *route.Route) bool {
	return from.IsMapping() && !r.Challenge && r.Forward().RewriteHost == ""
}
