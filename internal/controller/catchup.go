package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/xds"
)

// CatchUp implements xds.Observer. Another replica may have given the gateway what is still on its way here: events, the
// content of a Secret, an edit that is delayed, or the rest of a change of settings.
func (c *Controller) CatchUp(ctx context.Context, newGateway bool) xds.Doubts {
	// The store is open, so Run has set the source. A new gateway takes no requests yet, and need not wait for a backlog.
	if !c.index.source.Refresh(ctx, !newGateway) {
		return xds.Doubts{Routes: true, Endpoints: true, Secrets: true}
	}
	// The time is taken at the end of a step, so that it covers the reads and delays that the last events have started.
	// Later ones do not count, or a tenant who kept making edits could keep every gateway waiting.
	asOf, err := ask(ctx, c, time.Now)
	if err == nil {
		_, err = askWhen(ctx, c, func() bool { return !c.hasWorkFrom(asOf) }, time.Now)
	}
	return xds.Doubts{Routes: err != nil, Secrets: err != nil}
}

// hasWorkFrom reports whether anything that was known at some time has yet to be published.
func (c *Controller) hasWorkFrom(asOf time.Time) bool {
	for _, since := range c.index.outdatedSecrets {
		if !since.After(asOf) {
			return true
		}
	}
	if c.paused() { // Routes are in doubt anyway, and the rest waits for the end of the pause.
		return false
	}
	for name := range c.delayed {
		if !c.index.ingresses[name].delayStart.After(asOf) {
			return true
		}
	}
	return c.settings.awaitsSecrets || len(c.marks.bulk) > 0
}

// SecretOutdated says that a followed Secret may have changed, and is about to be read again.
func (c *Controller) SecretOutdated(name types.NamespacedName) {
	c.post(func() { c.index.noteOutdated(name) })
}

// noteOutdated leaves out a Secret that is known to be unreadable, which nobody should wait for.
func (x *index) noteOutdated(name types.NamespacedName) {
	_, followed := x.secrets[name]
	if _, noted := x.outdatedSecrets[name]; followed && !noted && !x.failingSecrets.Has(name) {
		x.outdatedSecrets[name] = time.Now()
	}
}

// noteRead ends the wait for a Secret's content, which has come or, with failing, will not.
func (x *index) noteRead(name types.NamespacedName, failing bool) {
	delete(x.outdatedSecrets, name)
	x.failingSecrets.Delete(name)
	if _, followed := x.secrets[name]; followed && failing {
		x.failingSecrets.Insert(name)
	}
}
