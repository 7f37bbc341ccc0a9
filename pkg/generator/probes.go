package generator

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

// incomplete answers probes in place of the hash while part of the Ingress is not served. When a missing Service
// appears, the routes change but the hash does not, so a gateway with the earlier routes would otherwise pass.
const incomplete = "incomplete"

// Target is an Ingress whose routes another serves as its own.
type Target struct {
	Ingress types.NamespacedName
	// ProbeHosts has one of the other's hosts for each table. The target must not turn Ready before
	// a probe with RoutesOnly, and the target's Hash as its Backend, passes on each.
	ProbeHosts []string
}

// probed is a backend, and a route that leads to it.
type probed struct {
	route.Split
	by route.Forward
}

func (p probed) key() string { return p.Name + " " + p.by.RewriteHost }

// probedOf lists each backend once. ACME solvers come and go, so they count only where there is nothing else.
// The backends under a prefix are their own Ingress's to prove.
func probedOf(routes []*route.Route) (all []probed) {
	seen := sets.New[string]()
	for _, challenges := range []bool{false, true} {
		for _, r := range routes {
			forward := r.Forward()
			for _, s := range forward.Splits {
				if next := (probed{s, forward}); r.Challenge == challenges && !r.UnderPrefix && s.IsUsable() && !seen.Has(next.key()) {
					seen.Insert(next.key())
					all = append(all, next)
				}
			}
		}
		if len(all) > 0 {
			break
		}
	}
	return all
}

// probeRoutes returns a route to each backend for Kourier's own probes, unless they can take the host's ordinary one.
func (r renderer) probeRoutes(routes []*route.Route, targets []*route.Target) (built []*routev3.Route) {
	built = targetProbeRoutes(targets)
	backends := probedOf(routes)
	var answer map[string]string
	switch {
	case len(backends) == 0: // A probe must not fall to a route for traffic that is not meant for it.
		return append(built, envoy.NewStatusRoute("probe", probeMatch(""), http.StatusNotFound, ""))
	case !r.complete:
		answer = map[string]string{probe.HashHeader: incomplete}
	case hasOneBackend(routes):
		return built
	}
	// A probe chooses a backend by its number in a header. The first one's route needs no header, so it must come last.
	for i, b := range slices.Backward(backends) {
		opts := append(optionsOf(b.by), envoy.WithResponseHeaders(answer))
		built = append(built, envoy.NewRoute("probe", probeMatch(choiceOf(i)), []envoy.Split{splitOf(b.Split)}, opts...))
	}
	return built
}

// targetProbeRoutes reach no backend, so that nothing which is wrong with a mapping can keep its target from turning Ready.
func targetProbeRoutes(targets []*route.Target) (built []*routev3.Route) {
	for _, target := range targets {
		if !target.Broken { // A site may have 64, and each header that is matched costs a gateway memory.
			byHash := envoy.Match{Audience: envoy.Probes, Prefix: probe.Path, Headers: map[string]string{envoy.ProbeHeader: target.Hash}}
			built = append(built, envoy.NewStatusRoute("probe", byHash, http.StatusNoContent, ""))
		}
	}
	return built
}

// hasOneBackend reports whether all requests but ACME challenges go to one backend, with no timeout that could cut a probe short.
// That is so for most hosts, and every route saved makes a gateway smaller.
func hasOneBackend(routes []*route.Route) bool {
	first := routes[max(0, slices.IndexFunc(routes, func(r *route.Route) bool { return !r.Challenge }))]
	return first == routes[len(routes)-1] && first.Match.TakesAll() && !first.UnderPrefix && len(first.Forward().Splits) == 1 && first.Policy.Timeout == 0
}

// probeMatch matches the probes that have this value in envoy.ProbeHeader, or all probes if it is empty.
func probeMatch(choice string) envoy.Match {
	headers := probe.Headers()
	if choice != "" {
		headers[envoy.ProbeHeader] = choice
	}
	return envoy.Match{Audience: envoy.Probes, Prefix: probe.Path, Headers: headers}
}

// choiceOf is the value of envoy.ProbeHeader for a backend's place in probedOf.
func choiceOf(place int) string {
	if place == 0 {
		return ""
	}
	return strconv.Itoa(place)
}

// planProbes picks the fewest probes that pass through every table and reach every backend.
func (r *Result) planProbes() {
	tables, reached, awaited := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, host := range r.Model {
		table := envoy.TableFor(host.Domains[0])
		for i, b := range probedOf(host.Routes()) {
			if tables.Has(table) && reached.Has(b.key()) {
				continue
			}
			own := probe.Request{Host: probe.Host(host.Domains[0], r.Hash), Backend: choiceOf(i)}
			r.Probes = append(r.Probes, own)

			// When a path leads back to the gateway, an authorizer may answer the probe on its second time through.
			// That would pass with the target's backend down, so the target is also probed directly.
			if b.IsGateway() && !reached.Has(b.key()) {
				r.Probes = append(r.Probes, probe.Request{Host: cmp.Or(b.by.RewriteHost, own.Host), Foreign: true})
			}
			awaited.Insert(b.Name)
			tables.Insert(table)
			reached.Insert(b.key())
		}
	}
	for i := range r.Backends {
		r.Backends[i].Awaited = awaited.Has(r.Backends[i].Name)
	}
}

// planTargetProbes returns the targets that are probed on a virtual host: those that no earlier one in its table leads to.
func (r *Result) planTargetProbes(host *route.VirtualHost, planned sets.Set[string]) (targets []*route.Target) {
	for _, each := range host.Routes() {
		for _, target := range each.AllTargets() {
			key := target.Name.String() + " " + envoy.TableFor(host.Domains[0])
			if planned.Has(key) {
				continue
			}
			planned.Insert(key)
			i := slices.IndexFunc(r.Targets, func(listed Target) bool { return listed.Ingress == target.Name })
			if i < 0 {
				i, r.Targets = len(r.Targets), append(r.Targets, Target{Ingress: target.Name})
			}
			r.Targets[i].ProbeHosts, targets = append(r.Targets[i].ProbeHosts, probe.Host(host.Domains[0], r.Hash)), append(targets, target)
		}
	}
	return targets
}
