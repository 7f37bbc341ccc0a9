package generator

import (
	"cmp"
	"net/http"
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/pkg/envoy"
)

// A probe's request, with the header names in the lower case that routes use.
const (
	probeHeader  = "k-network-probe"
	hashHeader   = "k-network-hash"
	hashOverride = header.HashValueOverride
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
}

// probeTarget is one way to reach a backend.
type probeTarget struct {
	path  *path
	split envoy.Split
}

func (p probeTarget) key() string { return p.split.Cluster + " " + p.path.rewriteHost }

// probeTargets lists each backend once. ACME solvers come and go, so they count only where there is nothing else.
func probeTargets(group *hostGroup) []probeTarget {
	var targets []probeTarget
	seen := sets.New[string]()
	for _, challenges := range []bool{false, true} {
		for _, p := range group.paths {
			for _, split := range p.splits {
				target := probeTarget{p, split}
				if p.challenge == challenges && split.Cluster != unavailableCluster && !seen.Has(target.key()) {
					seen.Insert(target.key())
					targets = append(targets, target)
				}
			}
		}
		if len(targets) > 0 {
			break
		}
	}
	return targets
}

// probeRoutes returns a route to each backend for Kourier's own probes. It sets the hash on the response, so that an
// application need know nothing of probes. Envoy would also set it on a 503 of its own, when the backend cannot be
// reached, so the probe listeners overwrite it on such replies; see envoy.WithLocalReplyMark.
func (t *translation) probeRoutes(group *hostGroup) []*routev3.Route {
	answer := t.Hash
	if !t.complete() {
		answer = incomplete
	}
	targets := probeTargets(group)
	routes := make([]*routev3.Route, 0, len(targets))
	// A probe chooses a backend by its number in a header. The first one's route needs no header, so it must come last.
	for i := len(targets) - 1; i >= 0; i-- {
		match := envoy.Match{Audience: envoy.Probes, Prefix: probe.Path, Headers: map[string]string{
			":method": http.MethodGet, ":path": probe.Path, probeHeader: header.ProbeValue,
		}}
		if i > 0 {
			match.Headers[envoy.ProbeHeader] = strconv.Itoa(i)
		}
		opts := append(targets[i].path.options(), t.withHash(), envoy.WithResponseHeaders(map[string]string{hashHeader: answer}))
		routes = append(routes, envoy.NewRoute("probe", match, []envoy.Split{targets[i].split}, opts...))
	}
	return routes
}

func (t *translation) withHash() envoy.RouteOption {
	return envoy.WithRequestHeaders(map[string]string{hashHeader: t.Hash})
}

// planProbes picks the fewest probes that pass through every table and reach every backend.
func (t *translation) planProbes(groups []*hostGroup) {
	tables, reached := sets.New[string](), sets.New[string]()
	for _, group := range groups {
		table := envoy.TableFor(group.domains[0])
		for i, target := range probeTargets(group) {
			if tables.Has(table) && reached.Has(target.key()) {
				continue
			}
			own := Probe{Host: probe.Host(group.domains[0], t.Hash)}
			if i > 0 {
				own.Backend = strconv.Itoa(i)
			}
			t.Probes = append(t.Probes, own)

			// When a path leads back to the gateway, an authorizer may answer the probe on its second time through.
			// That would pass with the target's backend down, so the target is also probed directly.
			backend := &t.Backends[t.backendIndex[target.split.Cluster]]
			if backend.isGateway && !reached.Has(target.key()) {
				t.Probes = append(t.Probes, Probe{Host: cmp.Or(target.path.rewriteHost, own.Host), Foreign: true})
			}
			backend.Awaited = true
			tables.Insert(table)
			reached.Insert(target.key())
		}
	}
}
