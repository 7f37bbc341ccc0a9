package generator

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/pkg/envoy"
)

// virtualHost puts the routes for Kourier's probes first, and then those of each path, behind its redirect if it has one.
func (t *translation) virtualHost(group *hostGroup, redirect bool) *routev3.VirtualHost {
	name, routes := group.domains[0], t.probeRoutes(group)
	common := t.commonPolicies(group)
	var sections []envoy.Section
	mayLeadBack := false
	for _, p := range group.paths {
		var own []*routev3.Route
		if redirect && p.match.Audience == envoy.AllTraffic && !p.challenge {
			plaintext := p.match
			plaintext.Audience = envoy.PlaintextTraffic
			own = t.redirectRoutes(group, p.name, plaintext)
		}
		own = append(own, t.pathRoutes(p)...)
		if common == nil {
			sections = append(sections, section(own, p.policies.of(group)))
			t.notePolicies(policy.Scope{VirtualHost: name, Route: p.name}, p.policies.of(group))
		} else {
			routes = append(routes, own...)
		}
		if applied := cmp.Or(common, p.policies).of(group); p.challenge && len(p.splits) > 0 && len(applied.explainers) > 0 {
			t.notePolicies(policy.Scope{VirtualHost: name, Route: p.name}, newPolicies(applied.forChallenge(), nil))
		}
		// Any DNS name could resolve to the gateway itself.
		mayLeadBack = mayLeadBack || slices.ContainsFunc(p.splits, func(s split) bool { return !s.backend.HasEndpoints() })
	}
	if t.overLimit {
		routes = append(routes, unavailableRoute("over a limit", group))
	}

	opts := []envoy.VirtualHostOption{
		envoy.WithOwner(t.name.String()), envoy.WithProbeHash(group.audience(), t.Hash),
		envoy.WithLoopGuardFor(group.audience(), mayLeadBack), envoy.WithProxyErrorFilterOff(), envoy.WithSections(sections...),
	}
	if common != nil {
		opts = append(opts, common.of(group).options...)
		t.notePolicies(policy.Scope{VirtualHost: name}, common.of(group))
	}
	return envoy.NewVirtualHost(name, group.domains, routes, opts...)
}

// redirectRoutes is for a public group, which has one domain.
func (t *translation) redirectRoutes(group *hostGroup, name string, match envoy.Match) []*routev3.Route {
	redirect := envoy.Redirect{BehindBalancer: behindBalancer(t.cfg)}
	if domain := group.domains[0]; !strings.HasPrefix(domain, "*") {
		redirect.Host = domain
	}
	routes := redirect.Routes(name, match)
	// They reach no backend, and a login must not start in plaintext, where browsers refuse its cookie.
	if t.cfg.Authorization.Enabled() {
		for _, route := range routes {
			envoy.WithoutRouteAuthorization()(route)
		}
	}
	return routes
}

func (t *translation) notePolicies(where policy.Scope, applied *policies) {
	if len(applied.explainers) == 0 && !applied.challenge {
		return
	}
	if t.Policies == nil {
		t.Policies = map[policy.Scope]policy.Set{}
	}
	t.Policies[where] = applied.policyInput
}

func (t *translation) pathRoutes(p *path) []*routev3.Route {
	if p.notFound {
		return []*routev3.Route{envoy.NewStatusRoute(p.name, p.match, http.StatusNotFound)}
	} else if len(p.splits) == 0 {
		return []*routev3.Route{envoy.NewStatusRoute(p.name, p.match, http.StatusServiceUnavailable)}
	}
	var splits []envoy.Split
	for _, s := range p.splits {
		splits = append(splits, s.Split)
	}
	opts := p.options()
	if p.challenge {
		opts = append(opts, envoy.WithOpenAccess())
	}
	if sticky := p.sticky(); sticky != nil {
		return sticky.Routes(p.name, p.match, splits, opts...)
	}
	return []*routev3.Route{envoy.NewRoute(p.name, p.match, splits, opts...)}
}

func (p *path) options() []envoy.RouteOption {
	return []envoy.RouteOption{envoy.WithRequestHeaders(p.headers), envoy.WithHostRewrite(p.rewriteHost), envoy.WithPrefixRewrite(p.rewritePrefix)}
}

// unavailableRoute answers 503 to all of a group's requests.
func unavailableRoute(name string, group *hostGroup) *routev3.Route {
	return envoy.NewStatusRoute(name, envoy.Match{Prefix: "/", Audience: group.audience()}, http.StatusServiceUnavailable)
}
