package merge

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/link"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

func (g *merging) virtualHosts() (all []*route.VirtualHost) {
	for _, domain := range sets.List(g.domains) {
		if host := g.virtualHost(domain); host != nil {
			all = append(all, host)
		}
	}
	return all
}

// virtualHost has a rule for each port, since only the listener with the closest name counts on each. Kubernetes' Ingresses have one before those, if they hold the domain, and one after, for any host.
// It is nil if it would have no route.
func (g *merging) virtualHost(domain string) *route.VirtualHost {
	host := &route.VirtualHost{Domains: []string{domain}, Public: true, Secret: g.secretOf(domain), OfRoutes: g.namespaces[domain] == ""}
	if g.namespaces[domain] != "" {
		if host.Rules = []*route.Rule{g.ingressRule(domain)}; !strings.HasPrefix(domain, "*") {
			return host
		}
	}
	for _, l := range g.listeners {
		closer := func(other route.Listener) bool {
			return other.Port == l.Port && isNarrower(other, l) && hosts.Covers(other.Hostname, domain)
		}
		if !hosts.Covers(l.Hostname, domain) || slices.ContainsFunc(g.listeners, closer) {
			continue
		}
		rule := &route.Rule{}
		for _, r := range g.routesOn(l, domain) {
			onPort := *r
			onPort.Match.Listener = &l
			rule.Routes = append(rule.Routes, &onPort)
		}
		if rule.Routes != nil {
			host.Rules = append(host.Rules, rule)
		}
	}
	if g.sites["*"] != nil && (domain == "*" || (g.namespaces[domain] != "" && !g.bare.Has(domain))) { // The hosts of routes and listeners are not theirs.
		host.Rules = append(host.Rules, g.ingressRule("*"))
	}
	if host.Rules == nil {
		return nil
	}
	return host
}

func isNarrower(l, than route.Listener) bool {
	return l.Hostname != than.Hostname && hosts.Covers(than.Hostname, l.Hostname)
}

// routesOn puts a narrower domain's routes before a wider one's.
func (g *merging) routesOn(l route.Listener, domain string) (routes []*route.Route) {
	for _, pattern := range slices.Concat([]string{domain}, g.widerThan(domain)) {
		routes = append(routes, g.ordered(route.Placement{Listener: l, Domain: pattern})...)
	}
	isFinal := g.Domain == envoy.FallbackTable || l.Hostname == domain
	routes = slices.Concat(g.misdirected(l), link.RefuseLookalikes(routes, !isFinal || g.sites["*"] != nil))
	// Without a route, a request would go on to the wildcards of other listeners.
	if isFinal && l.Hostname != "*" && !slices.ContainsFunc(routes, takesAll) {
		routes = append(routes, answer(l, route.Match{}, route.NoRoute))
	}
	return routes
}

func takesAll(r *route.Route) bool {
	return r.Match.TakesAll() && !r.Match.Lookalikes && r.Policy != policy.None
}

// ordered goes by the rank of each match. Among equals, the older member's come first, and then the earlier rule's.
func (g *merging) ordered(at route.Placement) (routes []*route.Route) {
	for _, member := range g.placed[at] {
		routes = append(routes, member.Routes...)
	}
	slices.SortStableFunc(routes, func(a, b *route.Route) int {
		return cmp.Or(slices.Compare(b.Rank[:], a.Rank[:]), lastIfApproximate(a)-lastIfApproximate(b))
	})
	shared, takeovers := link.ShareGuards(slices.Concat(routes, g.unserved[at]))
	for _, each := range takeovers {
		if each.Inherits {
			g.remark(each.Owner, at, problem.New(problem.GuardInherited, "on host %q it also has the guards of %s, whose requests it may take", at.Domain, owner.Describe(each.From)))
		} else {
			g.remark(each.From, at, problem.New(problem.PathIgnored, "on host %q the older %s takes some of its requests, without its guards", at.Domain, owner.Describe(each.Owner)))
		}
	}
	return shared[:len(routes)]
}

func lastIfApproximate(r *route.Route) int {
	if r.Approximate {
		return 1
	}
	return 0
}

// detectsMisdirection is false on the public ports, where a connection may serve any host that its certificate covers, as it does for Knative.
func detectsMisdirection(l route.Listener) bool {
	return l.Port.TLS && l.Port.Space != envoy.SharedSpace
}

// misdirected answers 421 on a connection whose server name belongs to another listener: a wider one, or a narrower.
func (g *merging) misdirected(l route.Listener) (routes []*route.Route) {
	if !detectsMisdirection(l) {
		return nil
	}
	if l.Hostname != "*" {
		routes = append(routes, answer(l, route.Match{OtherServerName: l.Hostname}, route.Misdirected))
	}
	for _, other := range g.listeners {
		if other.Port == l.Port && isNarrower(other, l) {
			routes = append(routes, answer(l, route.Match{ServerName: other.Hostname}, route.Misdirected))
		}
	}
	return routes
}

// answer returns a route of the listener's own, for any path.
func answer(l route.Listener, m route.Match, response route.Respond) *route.Route {
	m.Prefix = "/"
	return &route.Route{Name: "listener " + l.Name, Match: m, Action: response, Policy: policy.None, Merging: &route.Merging{Owner: l.Gateway}}
}
