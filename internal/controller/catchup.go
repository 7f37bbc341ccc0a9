package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/xds"
)

// longestCatchUp is how long a gateway that connects waits for delayed edits and for the reads of Secrets. After that it is
// served, so that no tenant and no Secret can keep it from its routes.
const longestCatchUp = 2 * delayLimit

// CatchUp implements xds.Observer. Another replica may have given the gateway what is still on its way here: events, the
// content of a Secret, or an edit that is delayed.
func (c *Controller) CatchUp(ctx context.Context, newGateway bool) (unknown xds.Doubts) {
	// The store is open, so Run has set the source. A new gateway takes no requests yet, and need not wait for a backlog.
	inTouch, behind := c.index.source.Refresh(ctx, !newGateway)
	if !inTouch || !c.finishWork(ctx) {
		return xds.Doubts{Routes: true, Endpoints: true, Secrets: true}
	}
	// A busy API server can leave every replica behind. Old routes may lack a guard, but old endpoints are soon replaced,
	// and holding those back would do more harm.
	lacksRoutes, err := ask(ctx, c, func() bool { return c.doubtsFeatures(behind) })
	return xds.Doubts{Routes: sets.New(behind...).HasAny(routeInputs...) || lacksRoutes || err != nil}
}

// finishWork waits for what has been taken from the source so far to be published.
func (c *Controller) finishWork(ctx context.Context) bool {
	// The time is taken at the end of a step, so that it covers the reads and delays that the last events have started.
	asOf, err := ask(ctx, c, time.Now)
	if err != nil {
		return false
	}
	waiting, cancel := context.WithTimeout(ctx, longestCatchUp)
	defer cancel()
	if _, err = askWhen(waiting, c, func() bool { return !c.hasWorkFrom(asOf) }, time.Now); err != nil && ctx.Err() == nil {
		c.post(func() {
			if !c.paused() {
				c.delays.hurry(asOf)
			}
		})
		_, err = ask(ctx, c, time.Now)
	}
	return err == nil
}

// hasWorkFrom reports whether anything that was known at some time may be about to be published.
func (c *Controller) hasWorkFrom(asOf time.Time) bool {
	for _, since := range c.index.outdatedSecrets {
		if !since.After(asOf) && asOf.Sub(since) < longestCatchUp { // An older read is failing, and not worth a wait.
			return true
		}
	}
	return !c.paused() && len(c.delays.begunBy(asOf)) > 0 // In a pause routes are in doubt anyway, and each delay begins anew after it.
}

// SecretsOutdated says that followed Secrets may have changed, and are about to be read again.
func (c *Controller) SecretsOutdated(names ...types.NamespacedName) {
	c.post(func() {
		for _, name := range names {
			c.index.setOutdated(name, true)
		}
	})
}

// setOutdated notes that a read of a Secret is due, or that none is any longer.
func (x *index) setOutdated(name types.NamespacedName, outdated bool) {
	_, followed := x.secrets[name]
	switch _, was := x.outdatedSecrets[name]; {
	case outdated && !was && followed:
		x.outdatedSecrets[name], x.staleness[name.String()] = time.Now(), true
	case !outdated && was:
		delete(x.outdatedSecrets, name)
		x.staleness[name.String()] = false
	}
}
