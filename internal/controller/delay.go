package controller

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/generator"
)

// delayLimit is how long an edit may wait for the objects that it names. Each kind has its own watch,
// so a Service made just before the edit can be seen just after, and requests would fail in between.
const delayLimit = time.Second

// unreadLimit is how much longer it waits for a Secret that is not known to be missing, only slow to read.
const unreadLimit = 30 * time.Second

// delays has the Ingresses and routes whose edit is not served yet, each with the timer that ends its wait.
type delays struct {
	*core
	timers map[types.NamespacedName]*time.Timer
}

// lengthFor returns how long to keep working routes that an edit would trade for ones which lack something.
func (d *delays) lengthFor(name types.NamespacedName, next generator.Result, references []reference) time.Duration {
	served, left := d.snapshot.Served(name), delayLimit-time.Since(d.index.ingresses[name].delayStart)
	// A host in two Ingresses' routes would make Envoy reject the table. And a deleted or rejected key must not stay in use.
	mustGo := func(host route.Host) bool {
		if holder := d.hosts.Holder(host.Name); holder != name && holder.Name != "" {
			return true
		}
		return host.Certificate != nil && d.index.secrets[host.Certificate.Secret].certificate == nil
	}
	switch {
	case !d.running || next.Hash == served.Hash || len(served.Hosts) == 0 || slices.ContainsFunc(served.Hosts, mustGo):
		return 0
	case slices.ContainsFunc(references, d.index.unread):
		return left + unreadLimit
	case d.index.lacksSomething(next) && !d.index.lacksSomething(served):
		return left
	default:
		return 0
	}
}

// withServedTLS returns a delayed edit with the TLS entries that are served now. It is the served version itself if that is no different.
func (ing *ingress) withServedTLS() *v1alpha1.Ingress {
	edit := *ing.object
	edit.Spec.TLS = ing.served.Spec.TLS
	if reflect.DeepEqual(edit.Spec, ing.served.Spec) && sameMetadata(&edit, ing.served) {
		return ing.served
	}
	return &edit
}

func (d *delays) begin(name types.NamespacedName, wait time.Duration) {
	d.timers[name] = time.AfterFunc(wait, func() { d.post(func() { d.marks.stale.add(name) }) })
}

func (d *delays) end(name types.NamespacedName) {
	if timer := d.timers[name]; timer != nil {
		timer.Stop()
		delete(d.timers, name)
	}
}

// restart begins each wait anew after a pause, since each watch has its own backlog to deliver.
func (d *delays) restart() {
	d.marks.stale.add(slices.Collect(maps.Keys(d.timers))...)
	for name := range d.marks.stale {
		*d.startOf(name) = time.Now()
	}
}

// startOf returns where an owner keeps the start of its delay.
func (d *delays) startOf(name types.NamespacedName) *time.Time {
	switch x := d.index; {
	case x.ingresses[name] != nil:
		return &x.ingresses[name].delayStart
	case x.api.routes[name] != nil:
		return &x.api.routes[name].delayStart
	case x.kube.ingresses[name] != nil:
		return &x.kube.ingresses[name].delayStart
	default: // It is gone, or of a kind that is never delayed.
		return &time.Time{}
	}
}

// begunBy returns those whose delay had begun by some time, and still holds back their whole edit.
func (d *delays) begunBy(asOf time.Time) []types.NamespacedName {
	return slices.DeleteFunc(slices.Collect(maps.Keys(d.timers)), func(name types.NamespacedName) bool {
		ing := d.index.ingresses[name]
		return (ing != nil && ing.hurried) || d.startOf(name).After(asOf)
	})
}

// hurry has those edits served but for their new certificates, since their old routes may lack a guard that the gateway has.
func (d *delays) hurry(asOf time.Time) {
	for _, name := range d.begunBy(asOf) {
		if ing := d.index.ingresses[name]; ing != nil { // No other kind's delay is for a Secret, so it is over by now.
			ing.hurried = true
		}
		d.marks.stale.add(name)
	}
}

// claim replaces what an owner asks of the registry of hosts, and marks those that this affects.
func (d *delays) claim(name types.NamespacedName, claim hosts.Claim) {
	affected := d.hosts.Claim(name, claim)
	if len(affected) > 0 {
		d.marks.stale.add(affected...)
		// The old routes of a delayed edit may serve a host that the edit gave up, and that now has a new holder.
		d.marks.stale.add(slices.Collect(maps.Keys(d.timers))...)
	}
}
