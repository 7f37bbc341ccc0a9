package generator

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/pkg/envoy"
)

// incomplete answers probes in place of the hash while part of the Ingress is not served. When a missing Service
// appears, the routes change but the hash does not, so a gateway with the earlier routes would otherwise pass.
const incomplete = "incomplete"

// Probe is one request to a gateway's probe port.
type Probe struct {
	Host string
	// Backend is the value for envoy.ProbeHeader, if any.
	Backend string
	// Foreign marks the host of another Ingress, a DomainMapping's target. Its hash is not known, so any will do.
	Foreign bool
	// RoutesOnly asks only whether a mapped host has the paths of the target whose hash is Backend. The gateway answers 204 if so.
	RoutesOnly bool
}

// probeWay is one way to reach a backend.
type probeWay struct {
	path  *path
	split split
}

func (p probeWay) key() string { return p.split.Cluster + " " + p.path.rewriteHost }

// probeWays lists each backend once. ACME solvers come and go, so they count only where there is nothing else.
// The backends under a prefix are their own Ingress's to prove.
func probeWays(group *hostGroup) []probeWay {
	var ways []probeWay
	seen := sets.New[string]()
	for _, challenges := range []bool{false, true} {
		for _, p := range group.paths {
			for _, s := range p.splits {
				way := probeWay{p, s}
				if p.challenge == challenges && !p.mounted && s.Cluster != unavailableCluster && !seen.Has(way.key()) {
					seen.Insert(way.key())
					ways = append(ways, way)
				}
			}
		}
		if len(ways) > 0 {
			break
		}
	}
	return ways
}

// probeRoutes returns a route to each backend for Kourier's own probes, unless they can take the host's ordinary one.
func (t *translation) probeRoutes(group *hostGroup) []*routev3.Route {
	var routes []*routev3.Route
	// These reach no backend, so that nothing which is wrong with a mapping can keep its target from turning Ready.
	for _, target := range targetsOf(group) {
		if !target.broken {
			routes = append(routes, envoy.NewStatusRoute("probe", probeMatch(target.Hash), http.StatusNoContent))
		}
	}
	ways := probeWays(group)
	var answer map[string]string
	switch {
	case len(ways) == 0: // A probe must not fall to a route for traffic that is not meant for it.
		return append(routes, envoy.NewStatusRoute("probe", probeMatch(""), http.StatusNotFound))
	case !t.complete():
		answer = map[string]string{probe.HashHeader: incomplete}
	case hasOneWay(group):
		return routes
	}
	// A probe chooses a backend by its number in a header. The first one's route needs no header, so it must come last.
	for i := len(ways) - 1; i >= 0; i-- {
		opts := append(ways[i].path.options(), envoy.WithResponseHeaders(answer))
		routes = append(routes, envoy.NewRoute("probe", probeMatch(choiceOf(i)), []envoy.Split{ways[i].split.Split}, opts...))
	}
	return routes
}

// hasOneWay reports whether all requests but ACME challenges go to one backend, with no timeout that could cut a probe short.
// That is so for most hosts, and every route saved makes a gateway smaller.
func hasOneWay(group *hostGroup) bool {
	first := group.paths[max(0, slices.IndexFunc(group.paths, func(p *path) bool { return !p.challenge }))]
	return first == group.paths[len(group.paths)-1] && first.takesAll() && !first.mounted && len(first.splits) == 1 && first.policies.of(group).timeout == 0
}

// probeMatch matches the probes that have this value in envoy.ProbeHeader, or all probes if it is empty.
func probeMatch(choice string) envoy.Match {
	headers := probe.Headers()
	if choice != "" {
		headers[envoy.ProbeHeader] = choice
	}
	return envoy.Match{Audience: envoy.Probes, Prefix: probe.Path, Headers: headers}
}

// choiceOf is the value of envoy.ProbeHeader for one of probeWays.
func choiceOf(way int) string {
	if way == 0 {
		return ""
	}
	return strconv.Itoa(way)
}

// planProbes picks the fewest probes that pass through every table and reach every backend.
func (t *translation) planProbes(groups []*hostGroup) {
	tables, reached, awaited := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, group := range groups {
		table := envoy.TableFor(group.domains[0])
		for i, way := range probeWays(group) {
			if tables.Has(table) && reached.Has(way.key()) {
				continue
			}
			own := Probe{Host: probe.Host(group.domains[0], t.Hash), Backend: choiceOf(i)}
			t.Probes = append(t.Probes, own)

			// When a path leads back to the gateway, an authorizer may answer the probe on its second time through.
			// That would pass with the target's backend down, so the target is also probed directly.
			if way.split.backend.IsGateway() && !reached.Has(way.key()) {
				t.Probes = append(t.Probes, Probe{Host: cmp.Or(way.path.rewriteHost, own.Host), Foreign: true})
			}
			awaited.Insert(way.split.Cluster)
			tables.Insert(table)
			reached.Insert(way.key())
		}
	}
	for i := range t.Backends {
		t.Backends[i].Awaited = awaited.Has(t.Backends[i].Name)
	}
}

// planTargetProbes gives each target a host to probe in every table that leads to it.
func (t *translation) planTargetProbes(groups []*hostGroup) {
	planned := sets.New[string]()
	for _, group := range groups {
		for _, target := range targetsOf(group) {
			key := target.name.String() + " " + envoy.TableFor(group.domains[0])
			if planned.Has(key) {
				continue
			}
			planned.Insert(key)
			i := slices.IndexFunc(t.Targets, func(listed Target) bool { return listed.Ingress == target.name })
			if i < 0 {
				i, t.Targets = len(t.Targets), append(t.Targets, Target{Ingress: target.name})
			}
			t.Targets[i].ProbeHosts = append(t.Targets[i].ProbeHosts, probe.Host(group.domains[0], t.Hash))
		}
	}
}
