package controller

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/generator"
)

// delayLimit is how long an edit may wait for the objects that it names. Each kind has its own watch,
// so a Service made just before the edit can be seen just after, and requests would fail in between.
const delayLimit = time.Second

// unreadLimit is how much longer it waits for a Secret that is not known to be missing, only slow to read.
const unreadLimit = 30 * time.Second

// delayFor returns how long to keep working routes that an edit would trade for ones which lack something.
func (c *Controller) delayFor(name types.NamespacedName, next generator.Result, references []reference) time.Duration {
	served, left := c.snapshot.Served(name), delayLimit-time.Since(c.index.ingresses[name].delayStart)
	lacksSomething := func(result generator.Result) bool {
		missing := func(p problem.Problem) bool { return p.Reason.Severity() == problem.Missing }
		return slices.ContainsFunc(result.Problems, missing) || len(c.index.endpointProblems(result.Backends)) > 0
	}
	// A host in two Ingresses' routes would make Envoy reject the table. And a deleted or rejected key must not stay in use.
	mustGo := func(host route.Host) bool {
		if holder := c.hosts.Holder(host.Name); holder != name && holder.Name != "" {
			return true
		}
		return host.Certificate != nil && c.index.secrets[host.Certificate.Secret].certificate == nil
	}
	switch {
	case !c.running || (next.Hash == served.Hash && !c.index.ingresses[name].outrun) || len(served.Hosts) == 0 || slices.ContainsFunc(served.Hosts, mustGo):
		return 0
	case slices.ContainsFunc(references, c.index.unread):
		return left + unreadLimit
	case lacksSomething(next) && !lacksSomething(served):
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

func (c *Controller) startDelay(name types.NamespacedName, wait time.Duration) {
	c.delayed[name] = time.AfterFunc(wait, func() { c.post(func() { c.marks.stale.add(name) }) })
}

func (c *Controller) endDelay(name types.NamespacedName) {
	if timer := c.delayed[name]; timer != nil {
		timer.Stop()
		delete(c.delayed, name)
	}
}

// restartDelays begins each wait anew after a pause, since each watch has its own backlog to deliver.
func (c *Controller) restartDelays() {
	c.marks.stale.add(slices.Collect(maps.Keys(c.delayed))...)
	for name := range c.marks.stale {
		if ing := c.index.ingresses[name]; ing != nil {
			ing.delayStart = time.Now()
		}
	}
}
