package generator

import (
	"maps"
	"net/http"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/pkg/envoy"
)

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
		mayLeadBack = mayLeadBack || slices.ContainsFunc(p.splits, func(s envoy.Split) bool { return t.backend(s).externalName != "" })
	}

	opts := []envoy.VirtualHostOption{envoy.WithOwner(t.name.String()), envoy.WithLoopGuard(mayLeadBack)}
	if t.overLimit {
		routes = append(routes, refusal(group))
	} else {
		opts = append(opts, t.policyOptions(group)...)
	}
	return envoy.NewVirtualHost(group.domains[0], group.domains, routes, opts...)
}

func (t *translation) pathRoutes(p *path) []*routev3.Route {
	if len(p.splits) == 0 {
		return []*routev3.Route{envoy.NewStatusRoute(p.name, p.match, http.StatusServiceUnavailable)}
	}
	opts := p.options()
	if p.challenge {
		opts = append(opts, envoy.WithoutRouteAuthorization())
	}
	// Knative's probes may come to any listener, and ask for the hash.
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

func refusal(group *hostGroup) *routev3.Route {
	match := envoy.Match{Prefix: "/", Audience: envoy.LocalTraffic}
	if group.public {
		match.Audience = envoy.AllTraffic
	}
	return envoy.NewStatusRoute("over a limit", match, http.StatusServiceUnavailable)
}
