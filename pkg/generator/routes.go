package generator

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/link"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// The limits on one route of the Gateway API, for one host on one port. They leave room for others on that host.
const maxRoutesOfRoute, maxBytesOfRoute = route.MaxRoutes / 4, route.MaxBytes / 4

// RouteObjects gives the translation of a route what it refers to.
type RouteObjects interface {
	Objects
	gatewayapi.Grants
}

// RouteResult is a route of the Gateway API, ready to be merged with others. Its Result has no hosts, and no Memory.
type RouteResult struct {
	Result
	Routes []*route.Route
	// Size is what they cost for one host on one port.
	Size envoy.Size
	// Faults say how much of it is served.
	Faults gatewayapi.Faults
}

// TranslateRoute reads and links the rules of an HTTPRoute or a GRPCRoute. They are the same on every listener and host.
func TranslateRoute(written *gatewayapi.Route, objects RouteObjects, cfg *config.Config) RouteResult {
	object, problems, faults := gatewayapi.ReadRules(written, objects, objects, cfg)
	linked := link.Rules(object, finderOf(objects, cfg), cfg)
	problems.Add(linked.Problems...)
	host := linked.VirtualHosts[0]
	result := RouteResult{Routes: host.Routes(), Faults: faults, Result: Result{
		Hash: object.Hash, Problems: problems, GuardsInUse: linked.GuardsInUse, Issuers: linked.Issuers,
	}}
	if route.Count(result.Routes) <= maxRoutesOfRoute {
		result.Size = envoy.Size{}.Plus(mergedHost(envoy.SharedSpace, host, nil, cfg))
	}
	if max(route.Count(result.Routes), result.Size.Routes) > maxRoutesOfRoute || result.Size.Bytes > maxBytesOfRoute {
		// Linking may have multiplied the routes, but only it knows their guards.
		return RefuseRoute(object.VirtualHosts[0].Routes(), result.Routes, *problem.New(problem.LimitExceeded,
			"the route makes more than %d routes or %d MiB for each host, counting each backend of each match", maxRoutesOfRoute, maxBytesOfRoute>>20))
	}
	result.listSharedBackends(linked.VirtualHosts)
	return result
}

// listSharedBackends is listBackends for routes that are rendered with those of others.
func (r *Result) listSharedBackends(linked []*route.VirtualHost) {
	r.Model = linked
	r.listBackends(&route.Object{})
	r.Model, r.Former = nil, nil
	for i := range r.Backends {
		r.Backends[i].Awaited = true
	}
}

// RefuseRoute answers 503 to all that some routes match, or 403 where their linked form has a guard. Without them, their requests would fall to another's routes.
func RefuseRoute(routes, linked []*route.Route, why problem.Problem) RouteResult {
	guarded := sets.New[string]() // A route has the name of its rule.
	for _, r := range linked {
		if r.Policy.KeepsAnyoneOut() {
			guarded.Insert(r.Name)
		}
	}
	result := RouteResult{Result: Result{Hash: "none", Problems: []problem.Problem{why}}, Faults: gatewayapi.AllRules}
	for _, r := range routes {
		if guarded.Has(r.Name) {
			result.Routes = append(result.Routes, r.AsStub(&why))
		} else if !r.Approximate {
			result.Routes = append(result.Routes, r.AsStub(nil))
		}
	}
	result.Size = route.SizeOfStubs(result.Routes)
	return result
}

// MostPlacements is how many copies of the route stay within the limits of one object. It keeps its place whatever it comes to cost, so that must be bounded.
func (r RouteResult) MostPlacements() int {
	return min(route.MaxRoutes/max(1, r.Size.Routes), route.MaxBytes/max(1, r.Size.Bytes))
}

// MemoryAt estimates the bytes that the route costs a gateway. What it shares with another is counted for both.
// Past MostPlacements, only the tables count.
func (r RouteResult) MemoryAt(placements []route.Placement) int64 {
	tables := sets.New[string]()
	for _, at := range placements {
		tables.Insert(at.Listener.Port.Space.TableFor(at.Domain))
	}
	return r.Size.Memory*int64(min(len(placements), r.MostPlacements())) + int64(len(tables)*tableMemory+len(r.Backends)*backendMemory)
}

// GatewayMemory estimates the bytes that a Gateway's own ports, and its certificates, cost a gateway.
func GatewayMemory(ports, certificates int) int64 {
	return int64(ports*portMemory + certificates*certificateMemory)
}

// Merged renders the virtual hosts that package merge has made for one table of a space.
// It looks each certificate up anew, because a renewal translates nothing.
func Merged(space envoy.Space, hosts []*route.VirtualHost, certificateIn func(secret types.NamespacedName) *certificate.Certificate, cfg *config.Config) Result {
	if len(hosts) == 0 {
		return Result{}
	}
	result, planned := Result{Merged: true, Space: space, Hash: route.Digest(string(space), 8)}, sets.New[string]()
	for _, host := range hosts {
		result.VirtualHosts = append(result.VirtualHosts, mergedHost(space, host, result.planTargetProbes(host, planned), cfg))
		if domain := host.Domains[0]; space == envoy.SharedSpace && domain != "*" {
			result.Hosts = append(result.Hosts, route.Host{Name: domain, Public: true, Certificate: certificateIn(host.Secret), OfRoutes: host.OfRoutes})
		}
	}
	return result
}

// mergedHost has no owner of its own, so the requests that none of its routes takes go on to a wildcard.
func mergedHost(space envoy.Space, host *route.VirtualHost, targets []*route.Target, cfg *config.Config) *routev3.VirtualHost {
	var sections []envoy.Section
	var last *policy.Policy
	// While settings change, some routes are still of the old ones, and may have no guard but an authorizer that is going.
	authorizer := cfg.Authorization.Enabled()
	for _, each := range host.Routes() {
		if p := each.Policy; p != last {
			sections, last = append(sections, envoy.Section{Options: p.Options(true), Counter: p.RateCounter}), p
			authorizer = authorizer || p.HasAuthorizer()
		}
		section := &sections[len(sections)-1]
		section.Routes = append(section.Routes, mergedRoutes(host, each, cfg)...)
	}
	opts := []envoy.VirtualHostOption{envoy.WithLoopGuard(envoy.AllTraffic, false), envoy.WithSections(sections...), envoy.WithAuthorizer(authorizer)}
	if space != envoy.SharedSpace {
		opts = append(opts, envoy.WithoutRequestHeaders(envoy.ServerNameHeader))
	}
	if host.OfRoutes && cfg.KubernetesIngresses {
		opts = append(opts, envoy.WithFallThrough())
	}
	probes := targetProbeRoutes(targets)
	for _, built := range probes { // Without an owner, the probe would go on to a wildcard.
		envoy.WithRouteOwner(built.GetName())(built)
	}
	return envoy.NewVirtualHost(string(space)+host.Domains[0], host.Domains, probes, opts...)
}

func mergedRoutes(host *route.VirtualHost, r *route.Route, cfg *config.Config) (routes []*routev3.Route) {
	opts := []envoy.RouteOption{envoy.WithRouteOwner(r.Owner.String())}
	redirect, redirects := r.Action.(route.Redirect)
	if match := matchOf(r.Match); redirects {
		routes = redirect.On(match.Port, host.Domains[0]).Routes(r.Name, match)
	} else {
		routes = append(redirectRoutes(host, r, cfg), trafficRoutes(r)...)
	}
	// These reach no backend, and a login must not start on a URL that only redirects.
	if (redirects && r.Policy.HasAuthorizer()) || r.Policy == policy.None {
		opts = append(opts, envoy.WithoutRouteAuthorization())
	}
	if r.Match.ServerName != "" {
		opts = append(opts, envoy.WithServerName(r.Match.ServerName))
	}
	if r.Match.OtherServerName != "" {
		opts = append(opts, envoy.WithOtherServerName(r.Match.OtherServerName))
	}
	for _, built := range routes {
		for _, opt := range opts {
			opt(built)
		}
	}
	return routes
}
