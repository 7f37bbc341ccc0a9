// Package link resolves the routes that lead to other objects, and gives every route its policy.
//
// One rule decides what guards a route: it has the guard of every Ingress that its requests pass, and of the
// Knative Service whose revision they reach. Guards are only ever added, and what cannot be resolved is refused.
//
//   - A route starts with the guard of its own Ingress.
//   - A delegate, which is a mapping or a prefix, is replaced by its target's routes, with the target's guard added (delegates.go).
//   - Every route that forwards then gets the guards of whatever lies behind its backends (guards.go).
//   - A mapping's prefixes start from the guards of its usual route, as they are part of the same site (prefixes.go).
//   - Other spellings of a prefix are refused, where they would fall to a route with laxer guards (gaps.go).
//
// A route of the Gateway API, or a Kubernetes Ingress, is linked alone (rules.go), and again with its neighbours on each host (neighbours.go).
package link

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

// Finder finds the objects that routes lead to. It returns the same pointer each time for the same object.
type Finder struct {
	// Serving returns the object whose routes have exactly this domain on our gateways, or nil. The domain may be a wildcard.
	Serving func(domain string) *route.Object
	// OfOtherClasses returns the objects that ask another controller for exactly this host.
	OfOtherClasses func(host string) []*route.Object
	// RoutesTo returns the Knative Routes, of any class, that send requests to a Service.
	RoutesTo func(service types.NamespacedName) []*route.Object
}

// Result is an object's virtual hosts, with no delegate left, and a policy on every route.
type Result struct {
	VirtualHosts []*route.VirtualHost
	Problems     problem.List
	// Inherited is how many of its targets' routes it has taken, as route.Count has it.
	Inherited int
	// GuardsInUse are the Ingresses, itself among them, whose own guards are in force on some of its routes.
	GuardsInUse []types.NamespacedName
	// HasGuard means that it has a guard of its own, which should be in force somewhere.
	HasGuard bool
	// Issuers are those whose tokens some of its routes accept.
	Issuers []string
}

// An edit of a target translates all its mappings at once, so each may inherit only so many routes.
const inheritedRoutes, inheritedPerOwnRoute = 250, 10

// linker is the state of one call to Link.
type linker struct {
	Result
	self   *route.Object
	finder Finder
	cfg    *config.Config
	// own is the policy of the object's own routes.
	own *policy.Policy
	// allowance is how much it may inherit by its own size, and limit how much the caller allows.
	allowance, limit int
	// unsure means that some route may have lost a target, and so a guard. It still forwards, but a mapping's prefixes do not.
	unsure bool
	// steps counts the routes of other objects that have been searched for guards.
	steps int

	// These keep what has been worked out, so that routes which are alike share one Policy.
	policies    map[*route.Object]*policy.Policy
	inherited   map[inheritance]*policy.Policy
	guarded     map[guarding]*policy.Policy
	checkpoints map[*route.Object][]checkpoint
	targets     map[*route.Object]*route.Target
}

// Link takes no more than limit from the routes of targets. Past that, a mapping keeps its second hop, and a prefix answers 503.
func Link(self *route.Object, finder Finder, cfg *config.Config, limit int) Result {
	l := newLinker(self, finder, cfg, limit)
	if target := l.copiedFrom(); target != nil {
		l.own = l.inherit(inheritance{target: target})
	}

	hostsOf, linked := map[*route.Rule]int{}, map[*route.Rule]*route.Rule{}
	for _, host := range self.VirtualHosts {
		for _, rule := range host.Rules {
			hostsOf[rule]++
			l.allowance += inheritedPerOwnRoute * route.Count(rule.Routes)
		}
	}
	for _, host := range self.VirtualHosts {
		next := &route.VirtualHost{Domains: host.Domains, Public: host.Public, HTTPSOnly: host.HTTPSOnly}
		for _, rule := range host.Rules {
			if linked[rule] == nil {
				linked[rule] = &route.Rule{Local: rule.Local, Routes: l.linkRule(rule, hostsOf[rule])}
			}
			next.Rules = append(next.Rules, linked[rule])
		}
		l.closeGaps(next)
		l.VirtualHosts = append(l.VirtualHosts, next)
	}
	l.reportGuards()
	return l.Result
}

func newLinker(self *route.Object, finder Finder, cfg *config.Config, limit int) *linker {
	l := &linker{
		self: self, finder: finder, cfg: cfg, allowance: inheritedRoutes, limit: limit,
		policies: map[*route.Object]*policy.Policy{}, inherited: map[inheritance]*policy.Policy{}, guarded: map[guarding]*policy.Policy{},
		checkpoints: map[*route.Object][]checkpoint{}, targets: map[*route.Object]*route.Target{},
	}
	l.own = l.policyOf(self)
	l.Problems.Add(l.own.Problems(self.Meta)...)
	return l
}

// linkRule returns the routes of a rule that so many virtual hosts have.
func (l *linker) linkRule(rule *route.Rule, hosts int) (routes []*route.Route) {
	var usual *usualRoute
	for _, written := range rule.Routes {
		r := *written
		r.Policy = l.own
		linked := l.followMapping(&r, hosts)
		if linked == nil {
			linked = []*route.Route{l.finish(l.self, &r, nil)}
		}
		if usual == nil && r.Match.TakesAll() {
			usual = &usualRoute{linked[len(linked)-1], r.Mapped, len(routes)}
		}
		routes = append(routes, linked...)
	}
	return l.withPrefixes(routes, rule, usual, hosts)
}

// finish turns a route of some object into one that forwards or responds, under all the guards that it needs.
// If the route is under a prefix, that is given too.
func (l *linker) finish(from *route.Object, r *route.Route, prefix *prefixed) *route.Route {
	l.addGuards(from, r)
	forward := r.Forward()
	if len(forward.Splits) == 0 {
		return r
	}
	forward.Splits = slices.Clone(forward.Splits)
	for i := range forward.Splits {
		forward.Splits[i].Backend = forward.Splits[i].Speaking(r.Policy.DisableHTTP2, r.Policy.GRPCWeb).Balancing(r.Policy.LeastRequest)
	}
	forward.Cookie = cookieOf(r, prefix)
	r.Action = forward
	return r
}

// policyOf returns the policy of an object's own routes.
func (l *linker) policyOf(object *route.Object) *policy.Policy {
	if l.policies[object] == nil {
		l.policies[object] = policy.Of(object.Meta, l.cfg)
	}
	return l.policies[object]
}

// serving answers for the object itself from this version, not from the one that is served.
func (l *linker) serving(domain string) *route.Object {
	if l.self.ByHost[domain] != nil {
		return l.self
	}
	if found := l.finder.Serving(domain); found != nil && found.Name != l.self.Name {
		return found
	}
	return nil
}

// answering returns the object that a request for a host would reach on our gateways, if any, and its virtual host that matches.
func (l *linker) answering(host string) (*route.Object, *route.VirtualHost) {
	for _, domain := range hosts.Patterns(host) {
		if found := l.serving(domain); found != nil && found.ByHost[domain] != nil {
			l.unsure = l.unsure || domain != host // A wildcard takes over the host of an Ingress that is deleted.
			return found, found.ByHost[domain]
		}
	}
	return nil, nil
}

// cookieOf returns nil unless a route keeps its visitors. One that a tag header chooses must leave their cookie
// alone, and so must one that only leads back to the gateway, whose second hop may set the same cookie.
func cookieOf(r *route.Route, prefix *prefixed) *route.Cookie {
	name, splits := r.Policy.StickyCookie, r.Forward().Splits
	if _, tagged := r.Match.Headers[wire.TagHeader]; name == "" || tagged || r.Challenge || (len(splits) == 1 && splits[0].IsGateway()) {
		return nil
	}
	// Each prefix has a cookie of its own, or a visit to one would undo the visitor's place on another.
	// But those that lead to one Service share one, so that a page and its assets come from one revision.
	cookie := &route.Cookie{Name: name, Path: cmp.Or(strings.TrimRight(r.Match.Prefix, "/"), "/"), Secure: strings.HasPrefix(strings.ToLower(name), "__secure-")}
	switch {
	case prefix == nil:
	case prefix.Service == prefix.NamedBy.Name:
		cookie.Path = "/"
	case prefix.sharesService:
		cookie.Name, cookie.Path = name+"-"+route.Digest(prefix.Service, 3), "/"
	}
	return cookie
}
