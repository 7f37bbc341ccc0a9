// Package policy reads annotations, and the operator's defaults for them, into a Policy.
//
// A Policy has two parts. Its guards say who may call. Each Ingress that a request passes brings one, and With, which only adds,
// is the one way for a guard to get in. Its settings are everything else. There the strongest value wins.
package policy

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Policy is all that annotations ask for some routes. It never changes, so routes and hosts share it.
type Policy struct {
	*Settings
	// guards are in the order in which a request passes their Ingresses.
	guards []Guard
	// labels are what a gRPC authorizer is told.
	labels map[string]string
	// alwaysPublic makes a cluster-local host count as a public one.
	alwaysPublic bool
}

// Settings are the part of a Policy that is no guard.
type Settings struct {
	// These decide which routes there are, and which clusters they name.
	Prefixes              []Prefix
	StripPrefix           bool
	ToHTTPS               ToHTTPS
	StickyCookie          string
	DisableHTTP2, GRPCWeb bool
	LeastRequest, HasCORS bool
	Timeout               time.Duration
	// RateCounter names the Ingress that set rate-limit. A host has one count for each.
	RateCounter string

	cfg *config.Config
	// owner holds the host, and written is what the rules were read from.
	owner   types.NamespacedName
	written annotations
	// early and late are the rules before and after the guards; see table.go.
	early, late []rule
	forwarding  demand[forwarding]
	faults      []Fault
}

// None is for a route that only gives the gateway's own answer, such as the 503 of an Ingress that could not be read.
var None = &Policy{Settings: &Settings{cfg: &config.Config{}}, guards: []Guard{{Ingress: types.NamespacedName{Name: "none"}, authorizer: demand[authorizedHosts]{value: allHosts}}}}

// Of returns the policy of an Ingress's own routes.
func Of(ing *metav1.ObjectMeta, cfg *config.Config) *Policy {
	written := annotationsOf(ing, cfg).forOwner(nameOf(ing))
	p := &Policy{Settings: readSettings(written, nameOf(ing), cfg), labels: ing.Labels}
	return p.With(readGuard(written, nameOf(ing), cfg))
}

// OfMapping returns the policy of the routes that a mapping takes from its target.
// The mapping's settings override the target's one by one, unless those are enforced.
func OfMapping(mapping, target *metav1.ObjectMeta, cfg *config.Config) *Policy {
	all := annotationsOf(mapping, cfg)
	own, inherited := all.withoutDefaultsOf(target, cfg), annotationsOf(target, cfg)
	written := maps.Clone(inherited)
	for name, values := range own {
		if !inherited.enforced(name) {
			written[name] = slices.Concat(values, inherited[name])
		}
	}
	p := &Policy{Settings: readSettings(written.forOwner(nameOf(mapping)), nameOf(mapping), cfg), labels: target.Labels}
	behind := readGuard(inherited, nameOf(target), cfg)
	if !behind.AsksForToken() && len(own[jwtIssuer.Name]) > 0 { // A default audience would lapse on the target, and the mapping needs it.
		own[jwtAudiences.Name] = all[jwtAudiences.Name]
	}
	return p.With(readGuard(own, nameOf(mapping), cfg), behind)
}

// aboutTheBackend are the annotations that say how to treat an application. Under a prefix they are the target's alone.
var aboutTheBackend = []string{retrySwitch.Name, retryProxyErrors.Name, retryNonIdempotent.Name, disableHTTP2.Name, grpcWeb.Name, loadBalancing.Name, jwtForward.Name}

// UnderPrefix returns the policy of the routes that a prefix takes from its target, on a host that has p.
// The target's settings count, and the host's where it has none.
func (p *Policy) UnderPrefix(target *metav1.ObjectMeta) *Policy {
	inherited := annotationsOf(target, p.cfg)
	written := maps.Clone(inherited)
	delete(written, redirectTo.Name) // It is about the target's own hosts, and may well lead to this prefix.
	for name, values := range p.written {
		if !slices.Contains(aboutTheBackend, name) {
			written[name] = slices.Concat(written[name], values)
			slices.SortStableFunc(written[name], func(a, b value) int { return b.strength() - a.strength() })
		}
	}
	delete(written, paths.Name)
	under := &Policy{Settings: readSettings(written, p.owner, p.cfg), labels: target.Labels, alwaysPublic: p.alwaysPublic}
	for _, guard := range p.guards {
		guard.AsksOnItsOwnHop = false // A prefix's requests do not take that hop.
		under = under.With(guard)
	}
	return under.With(readGuard(inherited, nameOf(target), p.cfg))
}

// With returns a policy whose requests must meet these guards too. An Ingress that a request passes twice has one guard.
func (p *Policy) With(guards ...Guard) *Policy {
	all := slices.Clone(p.guards)
	changed := false
	for _, guard := range guards {
		switch i := slices.IndexFunc(all, func(g Guard) bool { return g.Ingress == guard.Ingress }); {
		case i < 0:
			all, changed = append(all, guard), true
		case all[i].AsksOnItsOwnHop && !guard.AsksOnItsOwnHop:
			all[i].AsksOnItsOwnHop, changed = false, true
		}
	}
	if !changed {
		return p
	}
	return &Policy{p.Settings, all, p.labels, p.alwaysPublic}
}

// Guards returns all that a request must meet, wherever IsGuarded says that they apply.
func (p *Policy) Guards() []Guard { return slices.Clip(p.guards) }

// Labelled returns a policy under which a gRPC authorizer is told these labels.
func (p *Policy) Labelled(labels map[string]string) *Policy {
	labelled := *p
	labelled.labels = labels
	return &labelled
}

// AsPublic returns a policy that treats cluster-local hosts as it does public ones.
func (p *Policy) AsPublic() *Policy {
	public := *p
	public.alwaysPublic = true
	return &public
}

// IsGuarded reports whether source ranges, tokens and refusals apply to a public or to a cluster-local host.
func (p *Policy) IsGuarded(public bool) bool {
	return public || p.alwaysPublic || slices.ContainsFunc(p.guards, Guard.protectsClusterLocal)
}

// HasAuthorizer reports whether there was one in the settings that the policy was read with.
func (p *Policy) HasAuthorizer() bool { return p.cfg.Authorization.Enabled() }

// KeepsAnyoneOut reports whether, on a public host, any of its guards restricts or asks the authorizer.
func (p *Policy) KeepsAnyoneOut() bool { return p.AsksMoreThan(None, true) }

// AsksMoreThan reports whether, on a public or a cluster-local host, a request that another policy admits may fail this one's guards.
func (p *Policy) AsksMoreThan(other *Policy, public bool) bool {
	lacking := func(g Guard) bool {
		return g.Restricts() && (!other.IsGuarded(public) || !slices.ContainsFunc(other.guards, func(theirs Guard) bool { return theirs.Ingress == g.Ingress || theirs.isSameDefault(g) }))
	}
	asksAuthorizer := func(p *Policy) bool {
		return p.cfg.Authorization.Enabled() && !p.strictestAuthorizer().value.exempts(public || p.alwaysPublic)
	}
	sameQuestion := asksAuthorizer(other) && (!p.cfg.Authorization.GRPC || maps.Equal(p.labels, other.labels))
	return (p.IsGuarded(public) && slices.ContainsFunc(p.guards, lacking)) || (asksAuthorizer(p) && !sameQuestion)
}

// Options returns what puts the policy in force on a public or a cluster-local host.
func (p *Policy) Options(public bool) (options []envoy.VirtualHostOption) {
	for _, r := range p.rules(public) {
		if r.option != nil {
			options = append(options, r.option)
		}
	}
	return options
}

// rules returns those of a public or a cluster-local host, in the order of the gateway's filters.
func (p *Policy) rules(public bool) []rule {
	public = public || p.alwaysPublic
	all := slices.Concat(p.early, p.guardRules(public), p.late, p.authorizerRules(public))
	return slices.DeleteFunc(all, func(r rule) bool { return r.publicOnly && !public })
}

func nameOf(ing *metav1.ObjectMeta) types.NamespacedName {
	return types.NamespacedName{Namespace: ing.Namespace, Name: ing.Name}
}

// rule is what one policy does: to a virtual host, and in words to a request. Either may be nil.
type rule struct {
	option  envoy.VirtualHostOption
	explain func(*Request) Effect
	// from has the origins that an explanation names.
	from       []string
	publicOnly bool
}

// says explains a rule that treats all requests alike.
func says(summary string) func(*Request) Effect {
	return func(*Request) Effect { return Effect{Summary: summary} }
}

// Request is a request that has matched a route, as `kourier explain` sees it.
type Request struct {
	// Host is in lower case, with no port. Path has the query, and Headers have names in lower case.
	Method, Host, Path string
	Headers            map[string]string
	// Client is the address that source ranges go by, if it is known.
	Client netip.Addr
	// Hidden means that the request has come to a public port where a private address may be a node's.
	Hidden bool
	Time   time.Time
	// OverHTTPS is as far as the gateway can tell, which behind a balancer is by X-Forwarded-Proto.
	OverHTTPS bool
	// Keyless says, by their names, why some issuers have given no keys.
	Keyless map[string]string

	// Movable means that redirect-to applies: a public port got the request, and its route is not for ACME challenges.
	Movable bool
	// Exempt marks an ACME challenge; see envoy.WithOpenAccess.
	Exempt bool
	// Tagged means that the route matches a tag header, and Stuck that the request has the sticky cookie of one of its splits.
	Tagged, Stuck bool
	// Forwarded and Redirected say what the route does, unless it answers with an error. The rule of redirect-to may change them.
	Forwarded, Redirected bool
}

// Effect is what one rule does to a request. Any field may be empty.
type Effect struct {
	// Summary is the rule's line in the explanation.
	Summary string
	// Status and Outcome are set if the rule answers the request itself.
	Status  int
	Outcome string
	// Proviso is what the request must meet besides, where the question does not say whether it does.
	Proviso string
	// Moved means that the request is redirected, unless a rule answers it first.
	Moved bool
	// Retry says when the request is sent again.
	Retry string
}

// Explain returns the effect of each rule of a public or a cluster-local host, in the order in which a request meets them.
func (p *Policy) Explain(public bool, req Request) (effects []Effect) {
	if req.Exempt {
		p = &Policy{Settings: p.Settings, alwaysPublic: p.alwaysPublic}
	}
	for _, r := range slices.DeleteFunc(p.rules(public), func(r rule) bool { return r.explain == nil }) {
		effect := r.explain(&req)
		for _, line := range []*string{&effect.Summary, &effect.Retry} {
			if *line != "" && len(r.from) > 0 {
				*line += " (from " + strings.Join(r.from, " and ") + ")"
			}
		}
		effects = append(effects, effect)
	}
	return effects
}
