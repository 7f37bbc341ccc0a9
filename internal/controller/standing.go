package controller

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/endpointslice"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
)

// declareStanding tells the store who may be served, and with what; see xds.Standing.
func (c *Controller) declareStanding() {
	standing := xds.Standing{
		Pods: c.recorder.gatewayPods, Doubts: c.doubts(), AllClosed: c.settings.allClosed(), Blocked: c.start.blocked(),
		Stuck: slices.ContainsFunc(c.watches.broken(), func(broken BrokenWatch) bool { return slices.Contains(routeWatches, broken.Watch) }),
	}
	if cfg := c.settings.config; cfg != nil {
		standing.Ranges = cfg.GatewayRanges
	}
	c.Store.SetStanding(standing)

	// The roots are made as settings are applied, from the trust bundles and Serving's routing Secret.
	_, routingOutdated := c.index.outdatedSecrets[c.settings.routingSecret()]
	staleRoots := c.routesLag() || c.watches.anyLags(source.TrustBundles) || routingOutdated
	c.index.staleness[proxy.BackendTrustSecret], c.index.staleness[proxy.RemoteTrustSecret] = staleRoots, staleRoots
	c.Store.SetStale(c.index.staleness)
	c.index.staleness = map[string]bool{}
}

// doubts says where another replica could know better than the snapshot does.
func (c *Controller) doubts() xds.Doubts {
	return xds.Doubts{Routes: c.routesLag() || c.settings.holdsRoutes() || c.doubtsFeatures(nil), Endpoints: c.watches.anyLags(source.EndpointSlices)}
}

// routeInputs are the watches of all that routes are made from.
var routeInputs = slices.Concat(routeWatches, []source.Watch{source.KourierConfig, source.NetworkConfig})

// routesLag reports whether the routes may be behind the objects, or have yet to follow a change of settings.
func (c *Controller) routesLag() bool {
	settingsOnTheirWay := c.settings.awaitsSecrets || c.settings.awaitsBundles || len(c.marks.bulk) > 0
	return c.watches.anyLags(routeInputs...) || settingsOnTheirWay
}

// allClosed reports whether the settings that are guessed at leave no host that could be served as it is meant to be.
func (s *settings) allClosed() bool {
	if !s.holdsRoutes() || s.guesses.AllHosts {
		return s.guesses.AllHosts
	}
	for _, ing := range s.index.ingresses {
		if !slices.ContainsFunc(s.config.PolicyDefaults, func(d config.PolicyDefault) bool { return d.Fault != "" && d.Covers(ing.object) }) {
			return false
		}
	}
	return len(s.index.ingresses) > 0
}

// KeptEndpoints implements xds.Observer. It finds the backends that only a gateway's own routes still name.
func (c *Controller) KeptEndpoints(names []string) {
	c.post(func() {
		find := func(name types.NamespacedName) *corev1.Service { return c.index.services[name] }
		for _, name := range names {
			if backend, found := backend.OfEndpoints(name, find, c.settings.config); found {
				c.snapshot.Keep(backend)
			}
		}
	})
}

func gatewayService(env config.Environment) types.NamespacedName {
	return types.NamespacedName{Namespace: env.GatewayNamespace, Name: config.LocalService}
}

// findGateways reads the slices of the gateways' cluster-local Service: any pod there gets xDS, and the ready ones are probed.
func (r *recorder) findGateways() {
	all := r.index.Slices(gatewayService(r.Environment))
	// A Service with no pods still has an empty slice. With none, it has been deleted, and that must not cut the gateways off.
	if len(all) > 0 {
		r.gatewayPods = endpointslice.Addresses(all...)
	}
	ready := endpointslice.ReadyAddresses(all...)
	r.Metrics.ReadyGateways(countPods(ready))
	if cfg := r.settings.config; cfg != nil {
		r.Prober.SetGateways(r.index.source.Gateways(cfg, ready))
	}
}

// countPods counts a dual-stack pod once, although it has an address of each family.
func countPods(addresses []netip.Addr) int {
	v4, v6 := sets.New[netip.Addr](), sets.New[netip.Addr]()
	for _, address := range addresses {
		if address.Is4() {
			v4.Insert(address)
		} else {
			v6.Insert(address)
		}
	}
	return max(v4.Len(), v6.Len())
}
