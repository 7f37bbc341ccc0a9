package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/endpointslice"
	"github.com/kourier/kourier/internal/source"
)

// This file has all that waits while a watch lags. Whatever it does not name goes on.

// longestLag is how long a watch may be gone, with no error to show for it, before it counts as broken.
const longestLag = 5 * time.Second

// longestListSilence is how long a first list may go without a new part. The whole may rightly take long.
const longestListSilence = 15 * time.Second

var (
	errSilent    = errors.New("the watch has ended, and the API server has not kept a new one open")
	errListHangs = fmt.Errorf("the API server has sent nothing of its first list for %s", longestListSilence)
)

// watches knows which of the source's watches are up to date.
type watches struct {
	*core
	synced bool
	lags   map[source.Watch]*lag
	// paused is only for the log.
	paused func() bool
}

// lag is one spell in which a watch is not up to date. Most are the moment that it takes to renew it.
type lag struct {
	// cause is set once the watch is known to be broken.
	cause error
	// listSilence is set for a first list, and runs from its latest part.
	listSilence *time.Timer
}

// BrokenWatch is a watch that has failed, and its latest error.
type BrokenWatch struct {
	Watch source.Watch `json:"watch"`
	Cause string       `json:"cause"`
}

// Lagging says that a watch is not up to date, until CaughtUp. The cause is nil if no request has failed.
func (c *Controller) Lagging(watch source.Watch, cause error) {
	c.post(func() {
		if c.watches.lags[watch] == nil {
			c.watches.startLag(watch, !c.watches.synced)
		}
		if cause != nil {
			c.watches.noteBroken(watch, cause)
		}
	})
}

func (w *watches) startLag(watch source.Watch, isFirstList bool) {
	begun := &lag{}
	w.lags[watch] = begun
	w.Metrics.WatchBroken(string(watch), false)
	breakAfter := func(wait time.Duration, cause error) *time.Timer {
		return time.AfterFunc(wait, func() {
			w.post(func() {
				if w.lags[watch] == begun && begun.cause == nil {
					w.noteBroken(watch, cause)
				}
			})
		})
	}
	if !isFirstList {
		breakAfter(longestLag, errSilent)
	} else {
		begun.listSilence = breakAfter(longestListSilence, errListHangs)
	}
}

// forget ends the lag of a watch that is no longer wanted.
func (w *watches) forget(watch source.Watch) {
	if w.lags[watch] != nil {
		delete(w.lags, watch)
		w.Metrics.WatchBroken(string(watch), false)
	}
}

// Listing says that a part of a watch's list has come, which tells a slow start from one that is stuck.
func (c *Controller) Listing(watch source.Watch) {
	c.post(func() {
		first := c.watches.lags[watch]
		if first == nil || first.listSilence == nil {
			return
		}
		first.listSilence.Reset(longestListSilence)
		if errors.Is(first.cause, errListHangs) {
			first.cause = nil
			c.watches.noteMended(watch)
		}
	})
}

func (w *watches) noteMended(watch source.Watch) {
	w.Log.Infow("A watch works again", "watch", watch)
	w.Metrics.WatchBroken(string(watch), false)
}

func (w *watches) noteBroken(watch source.Watch, cause error) {
	if w.lags[watch].cause == nil {
		w.Log.Errorw("A watch is broken", "watch", watch, "error", cause.Error(), "serving", w.running, "routesPaused", w.paused())
		w.Metrics.WatchBroken(string(watch), true)
	}
	w.lags[watch].cause = cause
}

// CaughtUp ends a watch's lag.
func (c *Controller) CaughtUp(watch source.Watch) {
	c.post(func() {
		ended := c.watches.lags[watch]
		if ended == nil {
			return
		}
		delete(c.watches.lags, watch)
		if ended.cause != nil {
			c.watches.noteMended(watch)
		}
		c.marks.endpoints.add(slices.Collect(maps.Keys(c.marks.withheld.take()))...)
		c.settings.stale = c.settings.stale || watch == source.TrustBundles
		if slices.Contains(routeWatches, watch) {
			c.delays.restart()
		}
	})
}

func (w *watches) broken() (broken []BrokenWatch) {
	for _, watch := range slices.Sorted(maps.Keys(w.lags)) {
		if cause := w.lags[watch].cause; cause != nil {
			broken = append(broken, BrokenWatch{watch, cause.Error()})
		}
	}
	return broken
}

func (w *watches) anyLags(watches ...source.Watch) bool {
	return slices.ContainsFunc(watches, func(watch source.Watch) bool { return w.lags[watch] != nil })
}

// routeWatches must agree, because a new Ingress among old Services or endpoints would break routes that work.
var routeWatches = []source.Watch{source.Ingresses, source.Services, source.EndpointSlices}

// paused reports whether routes, settings and statuses must stay as they are. Settings are among them since most
// change every route. A start needs its settings too, or it might serve without the authorizer.
// It also waits for the gateways' limits, unless those cannot be had.
func (c *Controller) paused() bool {
	pods := c.watches.lags[source.GatewayPods]
	startWaits := c.watches.anyLags(source.KourierConfig, source.NetworkConfig) || (pods != nil && pods.cause == nil)
	return !c.watches.synced || c.watches.anyLags(routeWatches...) || (!c.running && startWaits) || c.settings.areAbsent()
}

// slicesAreAhead reports whether a Service's slices have gone, or have renamed a port that is in use. The change to the
// Ingress or Service that explains it is paused, so publishing them now would empty a cluster whose pods still run.
func (c *Controller) slicesAreAhead(service types.NamespacedName) bool {
	all := c.index.slices[service]
	podsServe := len(endpointslice.ReadyAddresses(all...))+len(endpointslice.TerminatingAddresses(all...)) > 0
	return (len(all) == 0 || podsServe) && c.snapshot.WouldEmpty(service)
}
