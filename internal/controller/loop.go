package controller

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/status"
)

// bulkChunk is how many Ingresses of a bulk change are translated before new events get a turn.
const bulkChunk = 50

// undecodable is the reason of an Ingress that the source could decode only in part.
const undecodable problem.Reason = "Undecodable"

// step takes all the events that have come, so a busy controller merges them and an idle one does not wait.
func (c *Controller) step() {
	c.mu.Lock()
	events := c.inbox
	c.inbox = nil
	c.mu.Unlock()
	for _, event := range events {
		event()
	}

	paused := c.paused()
	if !paused && c.settings.stale {
		c.applySettings()
	}
	keeping := c.doubts().Routes
	c.snapshot.SetKeeping(keeping)
	switch {
	case c.settings.config == nil:
		c.reportAbsentSettings()
	case paused:
		c.updateEndpoints()
		c.renewCertificates()
		c.snapshot.Flush(false)
	default:
		c.publishChanges()
		c.judgeStatuses()
		c.advanceBulk()
	}
	if keeping && !c.doubts().Routes { // The next step releases the backends that were kept.
		c.wake.Send()
	}
	c.declareStanding()
	c.questions = slices.DeleteFunc(c.questions, func(answer func() bool) bool { return answer() })
}

func (c *Controller) publishChanges() {
	for name := range c.marks.deleted.take() {
		c.serve(name, snapshot.Encoded{}, true)
	}
	c.updateEndpoints()
	c.renewCertificates()
	c.translateStale()
	c.snapshot.Flush(false)
	if !c.running {
		c.finishStart()
	}
}

func (c *Controller) updateEndpoints() {
	paused := c.paused()
	for service := range c.marks.endpoints.take() {
		if paused && c.slicesAreAhead(service) {
			c.marks.withheld.add(service)
			continue
		}
		availabilityChanged := c.snapshot.UpdateEndpoints(service)
		if !availabilityChanged && len(c.delayed) == 0 {
			continue
		}
		for _, name := range c.index.users[reference{serviceKind, service}] {
			if c.delayed[name] != nil {
				c.marks.stale.add(name)
			} else if availabilityChanged {
				c.marks.unjudged.add(name)
			}
		}
	}
}

func (c *Controller) renewCertificates() {
	for secret := range c.marks.renewed.take() {
		if certificate, _ := c.index.certificate(secret); certificate != nil {
			c.snapshot.Renew(certificate)
		}
		for _, name := range c.index.users[reference{secretKind, secret}] {
			c.reprove(name)
		}
	}
}

// translateStale goes on until nothing is marked, so that a target and its mappings are published together.
func (c *Controller) translateStale() {
	for len(c.marks.stale) > 0 {
		for name := range c.marks.stale {
			c.translate(name)
		}
	}
	c.marks.stale = nil
}

// translate serves an Ingress as it is now, unless its edit is to be delayed.
func (c *Controller) translate(name types.NamespacedName) {
	delete(c.marks.stale, name)
	delete(c.marks.bulk, name)
	c.endDelay(name)
	ing := c.index.ingresses[name]
	if ing == nil {
		return
	}
	objects := c.newLookups()
	result, _ := c.translateAlone(name, ing.object, objects)
	// The translator's own problems would be about the gaps that the source left.
	if cause := ing.object.Annotations[source.UndecodableAnnotation]; cause != "" {
		result.Problems = []problem.Problem{{Reason: undecodable, Message: cause}}
	}

	if wait := c.delayFor(name, result.Result, objects.made); wait > 0 {
		c.startDelay(name, wait)
		// The routes that stay in the meantime still depend on what they did.
		objects.made = append(objects.made, c.index.references[name]...)
		if ing.hurried {
			edit := ing.withServedTLS()
			result, _ = c.translateAlone(name, edit, objects)
			c.serve(name, result, edit != ing.served)
			ing.served, ing.services = edit, objects.services
		}
	} else {
		c.serve(name, result, ing.served != ing.object)
		ing.served, ing.services, ing.hurried, ing.outrun = ing.object, objects.services, false, false
		c.statuses.Outdate(name)
		c.marks.unjudged.add(name)
	}
	c.index.refer(name, objects.made)
}

// serve replaces an Ingress's share of the snapshot, and marks its mappings and its targets. With edited, it is of another version.
func (c *Controller) serve(name types.NamespacedName, result snapshot.Encoded, edited bool) {
	old := c.snapshot.Served(name)
	c.snapshot.Serve(name, result)
	c.marks.unjudged.add(c.enforced.replace(old.Enforced, result.Enforced)...)
	for _, target := range slices.Concat(old.Targets, result.Targets) {
		c.reprove(target.Ingress)
	}
	if !edited && slices.EqualFunc(old.Hosts, result.Hosts, func(a, b route.Host) bool { return a.Name == b.Name }) {
		return
	}
	for _, host := range slices.Concat(old.Hosts, result.Hosts) {
		c.marks.stale.add(c.index.users[hostReference(host.Name)]...)
	}
}

// reprove has an Ingress that is being probed look again at what would prove it.
func (c *Controller) reprove(name types.NamespacedName) {
	beingProbed := c.statuses.Outdate(name)
	if beingProbed {
		c.marks.unjudged.add(name)
	}
}

func (c *Controller) judgeStatuses() {
	if !c.running {
		return
	}
	allClosed := c.allClosed()
	if !allClosed {
		c.marks.unjudged.add(slices.Collect(maps.Keys(c.marks.leftReady.take()))...)
	}
	for name := range c.marks.unjudged.take() {
		switch ing := c.index.ingresses[name]; {
		case ing == nil || c.delayed[name] != nil:
		case allClosed && c.statuses.Recorded(ing.object).IsReady():
			// No gateway is given this translation. Each has the routes that made the Ingress Ready.
			c.marks.leftReady.add(name)
		default:
			served := c.served(name)
			served.Problems = c.withLackNotices(name, ing.object, served.Problems)
			c.statuses.Judge(name, status.Facts{
				Ingress: ing.object, Edited: ing.edited, Served: served, EndpointProblems: c.index.endpointProblems(served.Backends),
				LeastTerm: c.hosts.LeastTerm(name),
			})
		}
	}
}

// advanceBulk translates one chunk of a change that touches every Ingress, and has the loop come back.
func (c *Controller) advanceBulk() {
	if len(c.marks.bulk) == 0 {
		return
	}
	goal := len(c.marks.bulk) - bulkChunk
	for name := range c.marks.bulk {
		c.translate(name)
		if len(c.marks.bulk) == goal {
			break
		}
	}
	c.snapshot.Flush(true)
	c.wake.Send()
}
