package generator

import (
	"maps"
	"net/http"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/pkg/envoy"
)

// virtualHost puts the routes for Kourier's probes first, and then those of each path, behind its redirect if it has one.
func (t *translation) virtualHost(group *hostGroup, redirect bool) *routev3.VirtualHost {
	routes := t.probeRoutes(group)
	mayLeadBack := false
	for _, p := range group.paths {
		if redirect && p.match.Audience == envoy.AllTraffic && !p.challenge {
			plaintext := p.match
			plaintext.Audience = envoy.PlaintextTraffic
			routes = append(routes, envoy.NewRedirectRoute(p.name, plaintext))
		}
		routes = append(routes, t.pathRoutes(p)...)
		// Any DNS name could resolve to the gateway itself.
		mayLeadBack = mayLeadBack || slices.ContainsFunc(p.splits, func(s envoy.Split) bool { return t.backend(s).externalName != "" })
	}

	opts := []envoy.VirtualHostOption{envoy.WithOwner(t.name.String()), envoy.WithLoopGuard(mayLeadBack)}
	if t.overLimit {
		routes = append(routes, overLimitRoute(group))
	}
	name, applied := group.domains[0], t.localPolicies
	if group.public {
		applied = t.publicPolicies
	}
	if len(applied.explainers) > 0 {
		if t.Policies == nil {
			t.Policies = map[string][]policy.Explainer{}
		}
		t.Policies[name] = applied.explainers
	}
	return envoy.NewVirtualHost(name, group.domains, routes, append(opts, applied.options...)...)
}

func (t *translation) pathRoutes(p *path) []*routev3.Route {
	if len(p.splits) == 0 {
		return []*routev3.Route{envoy.NewStatusRoute(p.name, p.match, http.StatusServiceUnavailable)}
	}
	opts := p.options()
	if p.challenge {
		opts = append(opts, envoy.WithoutRouteAuthorization())
	}
	// Other Knative components send probes to the traffic ports, with "override" in place of a hash. A route of
	// their own puts the Ingress's hash there, and the activator or the queue-proxy echoes it.
	override := p.match
	override.Headers = map[string]string{hashHeader: hashOverride}
	maps.Copy(override.Headers, p.match.Headers)
	return []*routev3.Route{
		envoy.NewRoute(p.name, override, p.splits, append(slices.Clip(opts), t.withHash())...),
		envoy.NewRoute(p.name, p.match, p.splits, opts...),
	}
}

func (p *path) options() []envoy.RouteOption {
	return []envoy.RouteOption{envoy.WithRequestHeaders(p.headers), envoy.WithHostRewrite(p.rewriteHost)}
}

func overLimitRoute(group *hostGroup) *routev3.Route {
	match := envoy.Match{Prefix: "/", Audience: envoy.LocalTraffic}
	if group.public {
		match.Audience = envoy.AllTraffic
	}
	return envoy.NewStatusRoute("over a limit", match, http.StatusServiceUnavailable)
}
