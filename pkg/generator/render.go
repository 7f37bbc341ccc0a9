package generator

import (
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// renderer builds the virtual hosts of one object.
type renderer struct {
	object *route.Object
	cfg    *config.Config
	// complete means that all of the object is served.
	complete bool
}

// render builds linked virtual hosts, and lists what they need. It stops with a problem once they are past a limit.
func render(object *route.Object, hosts []*route.VirtualHost, problems problem.List, cfg *config.Config) (Result, *problem.Problem) {
	result := Result{Hosts: object.Hosts, Model: hosts, Hash: object.Hash, Problems: problems}
	r, total, planned := renderer{object, cfg, problems.OnlyNotices()}, envoy.Size{}, sets.New[string]()
	for _, host := range hosts {
		routes, targets := host.Routes(), result.planTargetProbes(host, planned)
		// Options can make dozens of routes out of one, so a long list is tried in growing parts, and refused early.
		for count := 256; ; count *= 4 {
			built := r.virtualHost(host, routes[:min(count, len(routes))], targets)
			size := total.Plus(built)
			if excess := checkSize(size); excess != nil {
				return Result{}, excess
			}
			if count >= len(routes) {
				result.VirtualHosts, total = append(result.VirtualHosts, built), size
				break
			}
		}
	}
	result.Memory = total.Memory
	result.listBackends(object)
	result.planProbes()
	return result, nil
}

func checkSize(size envoy.Size) *problem.Problem {
	switch {
	case size.Routes > route.MaxRoutes:
		return problem.New(problem.LimitExceeded, "the Ingress makes more than %d routes, counting each split of each path for each host, "+
			"and the copies that redirects, sticky-cookie and cautious retries need", route.MaxRoutes)
	case size.Bytes > route.MaxBytes:
		return problem.New(problem.LimitExceeded, "the Ingress makes more than %d MiB of routes and policies, counting them for each host", route.MaxBytes>>20)
	default:
		return nil
	}
}

// virtualHost puts the routes for Kourier's probes first, and then those of the model, each behind its redirect if it has one.
func (r renderer) virtualHost(host *route.VirtualHost, routes []*route.Route, targets []*route.Target) *routev3.VirtualHost {
	var sections []envoy.Section
	var last *policy.Policy
	mayLeadBack := false
	for _, each := range routes {
		p := each.Policy
		if each.Challenge { // Challenges come and go, and are exempt from guards. With the last route's policy they change nothing else.
			p = routes[len(routes)-1].Policy
		}
		if p != last {
			sections, last = append(sections, envoy.Section{Options: p.Options(host.Public), Counter: p.RateCounter}), p
		}
		section := &sections[len(sections)-1]
		section.Routes = append(section.Routes, redirectRoutes(host, each, r.cfg)...)
		section.Routes = append(section.Routes, trafficRoutes(each)...)
		// Any DNS name could resolve to the gateway itself.
		mayLeadBack = mayLeadBack || slices.ContainsFunc(each.Forward().Splits, func(s route.Split) bool { return !s.HasEndpoints() })
	}

	audience := audienceOf(!host.Public)
	built, opts := r.probeRoutes(routes, targets), []envoy.VirtualHostOption{
		envoy.WithOwner(r.object.Name.String()), envoy.WithProbeHash(audience, r.object.Hash),
		envoy.WithLoopGuard(audience, mayLeadBack), envoy.WithProxyErrorFilterOff(),
	}
	if len(sections) == 1 {
		built, opts = append(built, sections[0].Routes...), append(opts, sections[0].Options...)
	} else {
		opts = append(opts, envoy.WithSections(sections...))
	}
	return envoy.NewVirtualHost(host.Domains[0], host.Domains, built, append(opts, envoy.WithAuthorizer(r.cfg.Authorization.Enabled()))...)
}

func redirectRoutes(host *route.VirtualHost, each *route.Route, cfg *config.Config) []*routev3.Route {
	if !host.RedirectsToHTTPS(each) {
		return nil
	}
	redirect, plaintext := envoy.Redirect{BehindBalancer: cfg.BehindBalancer()}, matchOf(each.Match)
	if plaintext.Audience = envoy.PlaintextTraffic; each.Match.Public {
		plaintext.Port = envoy.Port{Number: envoy.UsualPort("http")}
	}
	if domain := host.Domains[0]; !strings.HasPrefix(domain, "*") {
		redirect.Host = domain
	}
	routes := redirect.Routes(nameOf(each), plaintext)
	// They reach no backend, and a login must not start in plaintext, where browsers refuse its cookie.
	if cfg.Authorization.Enabled() {
		for _, built := range routes {
			envoy.WithoutRouteAuthorization()(built)
		}
	}
	return routes
}

func trafficRoutes(r *route.Route) []*routev3.Route {
	if response, responds := r.Action.(route.Respond); responds {
		return []*routev3.Route{envoy.NewStatusRoute(nameOf(r), matchOf(r.Match), response.Status, response.Why)}
	}
	routes := forwardingRoutes(r, r.Forward())
	if websockets, differs := r.Forward().ForWebsockets(); differs {
		return append(forwardingRoutes(r, websockets, envoy.ForWebsockets()), routes...)
	}
	return routes
}

func nameOf(r *route.Route) string {
	if r.Match.Lookalikes {
		return envoy.LookalikeRoute
	}
	return r.Name
}

func forwardingRoutes(r *route.Route, forward route.Forward, opts ...envoy.RouteOption) []*routev3.Route {
	var splits []envoy.Split
	for _, s := range forward.Splits {
		splits = append(splits, splitOf(s))
	}
	opts = append(opts, optionsOf(forward)...)
	if r.Challenge {
		opts = append(opts, envoy.WithOpenAccess())
	}
	if forward.Cookie == nil {
		return []*routev3.Route{envoy.NewRoute(r.Name, matchOf(r.Match), splits, opts...)}
	}
	sticky := envoy.Sticky{Cookie: forward.Cookie.Name, Path: forward.Cookie.Path, Secure: forward.Cookie.Secure, Values: map[string]string{}}
	for _, s := range forward.Splits {
		if s.IsUsable() {
			sticky.Values[s.Name] = s.CookieValue()
		}
	}
	return sticky.Routes(r.Name, matchOf(r.Match), splits, opts...)
}

func audienceOf(local bool) envoy.Audience {
	if local {
		return envoy.LocalTraffic
	}
	return envoy.AllTraffic
}

func matchOf(m route.Match) envoy.Match {
	built := envoy.Match{
		Audience: audienceOf(m.Local), Prefix: m.Prefix, Exact: m.Exact, Suffix: m.Suffix, WholeSegments: m.WholeSegments, Lookalikes: m.Lookalikes,
		Headers: m.Headers, Query: m.Query, Labels: m.Labels, UnservedHost: m.UnservedHost,
	}
	if m.Public {
		built.Audience = envoy.PublicTraffic
	}
	if m.Listener != nil {
		built.Port = m.Listener.Port
	}
	return built
}

func splitOf(s route.Split) envoy.Split {
	return envoy.Split{Cluster: s.ClusterName(), Weight: s.Weight, Headers: s.Headers, RequestEdits: s.RequestEdits, ResponseEdits: s.ResponseEdits}
}

func optionsOf(f route.Forward) []envoy.RouteOption {
	opts := []envoy.RouteOption{
		envoy.WithRequestHeaders(f.Headers), envoy.WithHostRewrite(f.RewriteHost), envoy.WithPrefixRewrite(f.RewritePrefix), envoy.WithPathRewrite(f.RewritePath),
	}
	for _, mirror := range f.Mirrors {
		opts = append(opts, envoy.WithMirror(mirror.Name, mirror.PerMillion))
	}
	return opts
}

// listBackends puts each backend that some route uses in the result, once.
func (r *Result) listBackends(written *route.Object) {
	// Linking has replaced most of the written routes that lead back to the gateway, which upstream has clusters for.
	backToGateway := slices.DeleteFunc(splitsOf(written.VirtualHosts), func(s route.Split) bool { return !s.IsGateway() })
	listed, linked := sets.New(""), splitsOf(r.Model)
	for i, s := range slices.Concat(linked, backToGateway) {
		if former, needed := s.Former(); needed && !slices.Contains(r.Former, former) {
			r.Former = append(r.Former, former)
		}
		if i < len(linked) && !listed.Has(s.Name) {
			listed.Insert(s.Name)
			r.Backends = append(r.Backends, s.Backend)
		}
	}
}

func splitsOf(hosts []*route.VirtualHost) (splits []route.Split) {
	for _, host := range hosts {
		for _, r := range host.Routes() {
			splits = append(splits, r.Forward().Splits...)
			if websockets, differs := r.Forward().ForWebsockets(); differs {
				splits = append(splits, websockets.Splits...)
			}
			for _, mirror := range r.Forward().Mirrors {
				splits = append(splits, route.Split{Resolved: backend.Resolved{Backend: mirror.Backend}})
			}
		}
	}
	return splits
}
