package controller

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// longestSettling is how long a watch that has caught up may still be in doubt. Its backlog comes event by event,
// and an edit in it may be delayed for the objects that it names.
const longestSettling = delayLimit + 250*time.Millisecond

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
}

// doubts says where another replica could know better than the snapshot does.
func (c *Controller) doubts() xds.Doubts {
	s := &c.settings
	settingsOnTheirWay := s.awaitsSecrets || s.awaitsBundles || len(c.marks.bulk) > 0
	return xds.Doubts{
		Routes:    c.inDoubt(routeWatches...) || c.inDoubt(source.KourierConfig, source.NetworkConfig) || settingsOnTheirWay || s.holdsRoutes(),
		Endpoints: c.inDoubt(source.EndpointSlices),
		Secrets:   c.inDoubt(source.Secrets, source.TrustBundles),
	}
}

func (c *Controller) inDoubt(watches ...source.Watch) bool {
	return c.anyLags(watches...) || slices.ContainsFunc(watches, func(watch source.Watch) bool { return time.Now().Before(c.settling[watch]) })
}

// settle keeps a watch in doubt for as long again as it lagged, up to a limit. Most lags are the moment that a renewal takes.
func (c *Controller) settle(watch source.Watch, lagged time.Duration) {
	if wait := min(lagged, longestSettling); c.running {
		c.settling[watch] = time.Now().Add(wait)
		time.AfterFunc(wait, c.wake.Send)
	}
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
