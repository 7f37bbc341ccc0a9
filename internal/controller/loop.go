package controller

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/source"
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
		c.settings.apply()
		c.recorder.findGateways()
	}
	if cfg := c.settings.config; cfg != nil {
		c.admissions.reserve(cfg)
		c.gatewayAPI.follow(cfg.GatewayAPI)
		c.ingressAPI.follow(cfg.KubernetesIngresses)
	}
	keeping := c.doubts().Routes
	c.snapshot.SetKeeping(keeping)
	switch {
	case c.settings.config == nil:
		c.settings.reportAbsence()
	// A start waits for each feature, or gateways would lose its routes. Settings go on, since they may turn it off.
	case paused || (!c.running && (c.gatewayAPI.lags() || c.ingressAPI.lags())):
		c.updateEndpoints()
		c.renewCertificates()
		c.snapshot.Flush(false)
	default:
		c.publishChanges()
		c.judge.judgeMarked()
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
	c.routes.merge()
	c.snapshot.Flush(false)
	if !c.running && c.start.isOver() {
		c.running, c.start.failedReads = true, nil
		c.declareStanding()
		c.Store.Open()
		c.Log.Infow("Serving", "ingresses", len(c.index.ingresses))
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
		if !availabilityChanged && len(c.delays.timers) == 0 {
			continue
		}
		for _, name := range c.index.users[reference{serviceKind, service}] {
			if c.delays.timers[name] != nil {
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
			c.judge.reprove(name)
		}
	}
}

// translateStale goes on until nothing is marked, so that a target and its mappings are published together.
func (c *Controller) translateStale() {
	for len(c.marks.stale) > 0 || c.gateways.assignPorts() || c.admissions.review() {
		for name := range c.marks.stale {
			c.translate(name)
		}
	}
	c.marks.stale = nil
}

// translate takes the name of any owner.
func (c *Controller) translate(name types.NamespacedName) {
	_, newSettings := c.marks.bulk[name]
	delete(c.marks.stale, name)
	delete(c.marks.bulk, name)
	c.delays.end(name)
	switch ing := c.index.ingresses[name]; {
	case ing != nil:
		c.translateIngress(name, ing, newSettings)
	case owner.KindOf(name) == owner.Gateway:
		c.gateways.translate(name, newSettings)
	case owner.KindOf(name) == owner.ListenerSet:
		c.gateways.translateSet(name)
	case owner.KindOf(name) == owner.KubernetesIngress:
		c.kubeIngresses.translate(name)
	default:
		c.routes.translate(name)
	}
}

// translateIngress serves one as it is now, unless its edit is to be delayed.
func (c *Controller) translateIngress(name types.NamespacedName, ing *ingress, newSettings bool) {
	objects := c.newLookups(c.settings)
	result, _ := c.translator.translate(name, ing.object, objects)
	// The translator's own problems would be about the gaps that the source left.
	if cause := ing.object.Annotations[source.UndecodableAnnotation]; cause != "" {
		result.Problems = []problem.Problem{{Reason: undecodable, Message: cause}}
	}

	if !c.admissions.admit(name, result.Memory) {
		result = leftOut
	} else if wait := c.delays.lengthFor(name, result.Result, slices.Collect(maps.Keys(objects.answers))); wait > 0 {
		c.delays.begin(name, wait)
		// Settings may bring a guard, or take away one that this edit replaces. So neither waits for the other.
		if ing.hurried = ing.hurried || newSettings; ing.hurried {
			edit := ing.withServedTLS()
			result, _ = c.translator.translate(name, edit, objects)
			result.Remodel = c.remodel(name, ing, slices.Collect(maps.Values(objects.answers)))
			c.serve(name, result, edit != ing.served)
			ing.served = edit
		}
		// The routes that stay in the meantime still depend on what they did.
		c.index.refer(name, slices.AppendSeq(slices.Clip(c.index.references[name]), maps.Keys(objects.answers)))
		return
	}
	result.Remodel = c.remodel(name, ing, slices.Collect(maps.Values(objects.answers)))
	c.serve(name, result, ing.served != ing.object)
	ing.served, ing.hurried = ing.object, false
	c.statuses.Outdate(name)
	c.marks.unjudged.add(name)
	c.index.refer(name, slices.Collect(maps.Keys(objects.answers)))
}

// serve replaces an owner's share of the snapshot, and marks its mappings and its targets. With edited, it is of another version.
func (c *Controller) serve(name types.NamespacedName, result snapshot.Encoded, edited bool) {
	old := c.snapshot.Served(name)
	c.snapshot.Serve(name, result)
	c.admissions.charge(name, result.Memory)
	c.marks.unjudged.add(c.judge.guardUsers.replace(old.GuardsInUse, result.GuardsInUse)...)
	for _, target := range slices.Concat(old.Targets, result.Targets) {
		c.judge.reprove(target.Ingress)
	}
	if owner.KindOf(name) != owner.Ingress || (!edited && slices.EqualFunc(old.Hosts, result.Hosts, func(a, b route.Host) bool { return a.Name == b.Name })) {
		return
	}
	for _, host := range slices.Concat(old.Hosts, result.Hosts) {
		c.marks.stale.add(c.index.users[hostReference(host.Name)]...)
		c.routes.merger.Touch(host.Name)
	}
}

// advanceBulk translates one chunk of a change that touches every Ingress, and has the loop come back.
func (c *Controller) advanceBulk() {
	if len(c.marks.bulk) == 0 {
		if c.snapshot.RetireAuthorizer() {
			c.snapshot.Flush(false)
		}
		return
	}
	goal := len(c.marks.bulk) - bulkChunk
	for name := range c.marks.bulk {
		c.translate(name)
		if len(c.marks.bulk) == goal {
			break
		}
	}
	c.translateStale()
	c.routes.merge()
	c.snapshot.Flush(true)
	c.wake.Send()
}
