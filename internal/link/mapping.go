package link

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
)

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
