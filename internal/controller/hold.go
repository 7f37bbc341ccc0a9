package controller

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/pkg/generator"
)

// holdLimit is how long an edit may wait for the objects that it names. Each kind has its own watch,
// so a Service made just before the edit can be seen just after, and requests would fail in between.
const holdLimit = time.Second

// unreadLimit is how much longer it waits for a Secret that is not known to be missing, only slow to read.
const unreadLimit = 30 * time.Second

// holdFor returns how long to keep working routes that an edit would trade for ones which lack something.
func (c *Controller) holdFor(ing *ingress, next generator.Result, secrets []types.NamespacedName) time.Duration {
	unread := func(name types.NamespacedName) bool {
		return c.secrets.byName[name] == nil || !c.secrets.byName[name].read
	}
	switch {
	case !c.running || next.Hash == ing.served.Hash || !c.canKeepServing(ing):
		return 0
	case slices.ContainsFunc(secrets, unread):
		return time.Until(ing.holdEnds.Add(unreadLimit))
	case c.lacksSomething(next) && !c.lacksSomething(ing.served):
		return time.Until(ing.holdEnds)
	default:
		return 0
	}
}

// renewHolds starts the wait anew after a pause, since each watch has its own backlog to deliver.
func (c *Controller) renewHolds() {
	for ing := range c.stale.Union(c.holding) {
		ing.holdEnds = time.Now().Add(holdLimit)
	}
}

func (c *Controller) canKeepServing(ing *ingress) bool {
	for _, served := range ing.served.Hosts {
		// A host in two Ingresses' routes would make Envoy reject the table.
		if h := c.hosts[served.Name]; h != nil && h.holder != ing {
			return false
		}
		// A listener would wait for the lost secret, and hold up everyone's certificates.
		if served.Certificate != nil && !c.secrets.byName[served.Certificate.Secret].published {
			return false
		}
	}
	return len(ing.served.Hosts) > 0
}

func (c *Controller) lacksSomething(result generator.Result) bool {
	missing := func(p generator.Problem) bool { return p.Reason.Severity() == generator.Missing }
	return slices.ContainsFunc(result.Problems, missing) || len(c.endpointProblems(result)) > 0
}
