package controller

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// Report is the state of the Ingresses and the settings.
type Report struct {
	// Blocked means that a broken watch or BlockingSecret keeps the controller from starting, and Paused that routes cannot change.
	Blocked, Paused bool
	BlockingSecret  string
	BrokenWatches   []BrokenWatch
	Ingresses       int
	NotReady        []Finding
	Settings        []config.Problem
}

// Finding is one remark on an Ingress.
type Finding struct {
	Ingress         types.NamespacedName
	Reason, Message string
}

// Report waits until the controller is running or blocked, and describes it.
func (c *Controller) Report(ctx context.Context) (Report, error) {
	return askWhen(ctx, c, func() bool { return c.running || c.blocked() }, func() Report {
		report := Report{
			Blocked: c.blocked(), BlockingSecret: c.blockingSecret(), Paused: c.paused(), BrokenWatches: c.brokenWatches(),
			Ingresses: len(c.index.ingresses), Settings: c.settings.problems,
		}
		for _, name := range slices.SortedFunc(maps.Keys(c.index.ingresses), hosts.Compare) {
			if v := c.statuses.Recorded(c.index.ingresses[name].object); !v.IsReady() {
				report.NotReady = append(report.NotReady, Finding{name, v.Reason, v.Message})
			}
		}
		return report
	})
}

// Problems lists all that can be found wrong with the Ingresses without a gateway.
func (c *Controller) Problems(ctx context.Context) ([]Finding, error) {
	// Kubernetes makes the slices of a Service with a selector, so files need not have them.
	slicesToCome := func(b generator.Backend) bool {
		service := c.index.services[b.Service]
		return service != nil && len(service.Spec.Selector) > 0 && len(c.index.slices[b.Service]) == 0
	}
	return ask(ctx, c, func() (findings []Finding) {
		for _, name := range slices.SortedFunc(maps.Keys(c.index.ingresses), hosts.Compare) {
			served := c.snapshot.Served(name)
			backends := slices.DeleteFunc(slices.Clone(served.Backends), slicesToCome)
			for _, p := range slices.Concat(served.Problems, c.index.endpointProblems(backends)) {
				findings = append(findings, Finding{name, string(p.Reason), p.Message})
			}
		}
		return findings
	})
}

// Lookup says what gateways were given for a host, which while paused may be older than the objects.
func (c *Controller) Lookup(ctx context.Context, q snapshot.Query) (snapshot.Found, error) {
	return ask(ctx, c, func() snapshot.Found { return c.snapshot.Lookup(q) })
}

// ask runs a question in the controller's goroutine, once all that came before it has been dealt with.
func ask[T any](ctx context.Context, c *Controller, question func() T) (T, error) {
	return askWhen(ctx, c, func() bool { return c.running }, question)
}

func askWhen[T any](ctx context.Context, c *Controller, answerable func() bool, question func() T) (T, error) {
	answer := make(chan T, 1)
	try := func() (done bool) {
		if !answerable() {
			return ctx.Err() != nil
		}
		answer <- question()
		return true
	}
	c.post(func() { c.questions = append(c.questions, try) })
	select {
	case result := <-answer:
		return result, nil
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
