package controller

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// declareStanding tells the store who may be served, and with what; see xds.Standing.
func (c *Controller) declareStanding() {
	standing := xds.Standing{
		Pods: c.gatewayPods, Doubts: c.doubts(), AllClosed: c.allClosed(), Blocked: c.blocked(),
		Stuck: slices.ContainsFunc(c.brokenWatches(), func(broken BrokenWatch) bool { return slices.Contains(routeWatches, broken.Watch) }),
	}
	if cfg := c.settings.config; cfg != nil {
		standing.Ranges = cfg.GatewayRanges
	}
	c.Store.SetStanding(standing)

	// The roots are made as settings are applied, from the trust bundles and Serving's routing Secret.
	_, routingOutdated := c.index.outdatedSecrets[c.routingSecret()]
	staleRoots := c.routesLag() || c.anyLags(source.TrustBundles) || routingOutdated
	c.index.staleness[generator.BackendTrustSecret], c.index.staleness[generator.RemoteTrustSecret] = staleRoots, staleRoots
	c.Store.SetStale(c.index.staleness)
	c.index.staleness = map[string]bool{}
}

// doubts says where another replica could know better than the snapshot does.
func (c *Controller) doubts() xds.Doubts {
	return xds.Doubts{Routes: c.routesLag() || c.settings.holdsRoutes(), Endpoints: c.anyLags(source.EndpointSlices)}
}

// routesLag reports whether the routes may be behind the objects, or have yet to follow a change of settings.
func (c *Controller) routesLag() bool {
	settingsOnTheirWay := c.settings.awaitsSecrets || c.settings.awaitsBundles || len(c.marks.bulk) > 0
	return c.anyLags(routeWatches...) || c.anyLags(source.KourierConfig, source.NetworkConfig) || settingsOnTheirWay
}

// allClosed reports whether the settings that are guessed at leave no host that could be served as it is meant to be.
func (c *Controller) allClosed() bool {
	s := &c.settings
	if !s.holdsRoutes() || s.guesses.AllHosts {
		return s.guesses.AllHosts
	}
	for _, ing := range c.index.ingresses {
		if !slices.ContainsFunc(s.config.PolicyDefaults, func(d config.PolicyDefault) bool { return d.Fault != "" && d.Covers(ing.object) }) {
			return false
		}
	}
	return len(c.index.ingresses) > 0
}

// KeptEndpoints implements xds.Observer. It finds the backends that only a gateway's own routes still name.
func (c *Controller) KeptEndpoints(names []string) {
	c.post(func() {
		find := func(name types.NamespacedName) *corev1.Service { return c.index.services[name] }
		for _, name := range names {
			if backend, found := generator.BackendOfEndpoints(name, find, c.settings.config); found {
				c.snapshot.Keep(backend)
			}
		}
	})
}
