package generator

import (
	"cmp"
	"net/http"
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/protocol"
	"github.com/kourier/kourier/pkg/envoy"
)

// A probe's request, with the header names in the lower case that routes use.
const (
	probePath    = "/healthz"
	probeHeader  = "k-network-probe"
	hashHeader   = "k-network-hash"
	hashOverride = header.HashValueOverride
)

// incomplete takes the place of the hash, so that routes from before a problem was mended cannot pass for those after.
const incomplete = "incomplete"

// Probe is one request to a gateway's probe port.
type Probe struct {
	Host string
	// Backend is the value for envoy.ProbeHeader, if any.
	Backend string
	// Foreign marks a DomainMapping's target, which is another Ingress: any backend's answer will do.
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

// probeRoutes vouch for the hash, so that an application need know nothing of probes.
// The probe listeners take that back from their own replies.
func (t *translation) probeRoutes(group *hostGroup) []*routev3.Route {
	vouched := t.Hash
	if !t.complete() {
		vouched = incomplete
	}
	targets := probeTargets(group)
	routes := make([]*routev3.Route, 0, len(targets))
	// The first backend also takes the probes that choose none, so its route comes last.
	for i := len(targets) - 1; i >= 0; i-- {
		match := envoy.Match{Audience: envoy.Probes, Prefix: probePath, Headers: map[string]string{
			":method": http.MethodGet, ":path": probePath, probeHeader: header.ProbeValue,
		}}
		if i > 0 {
			match.Headers[envoy.ProbeHeader] = strconv.Itoa(i)
		}
		opts := append(targets[i].path.options(), t.withHash(), envoy.WithResponseHeaders(map[string]string{hashHeader: vouched}))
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
			probe := Probe{Host: protocol.ProbeHost(group.domains[0], t.Hash)}
			if i > 0 {
				probe.Backend = strconv.Itoa(i)
			}
			t.Probes = append(t.Probes, probe)

			// The second hop may refuse or redirect the probe, which proves the hop but not the target.
			backend := &t.Backends[t.clusters[target.split.Cluster]]
			if backend.isGateway && !reached.Has(target.key()) {
				t.Probes = append(t.Probes, Probe{Host: cmp.Or(target.path.rewriteHost, probe.Host), Foreign: true})
			}
			backend.Awaited = true
			tables.Insert(table)
			reached.Insert(target.key())
		}
	}
}
