// Package readiness proves by probes that gateways serve an Ingress.
package readiness

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/wake"
)

// Tracker runs checks against the ready gateways. It is safe for concurrent use.
type Tracker struct {
	probePort uint16
	maxDelay  time.Duration
	metrics   *metrics.Metrics

	// New and stuck checks have separate budgets, so that no number of stuck ones delays a new one.
	young, stuck *lane
	running      sync.WaitGroup
	// These two are for WatchLacks.
	gatewaysChanged, closed wake.Signal

	mu       sync.Mutex
	gateways map[netip.Addr]*gateway
	checks   map[*check]struct{}
	byCue    map[string]map[*check]struct{}
}

// NewTracker returns a tracker that knows no gateway yet, and waits at most maxDelay between tries while few checks are stuck.
func NewTracker(probePort uint16, maxDelay time.Duration, m *metrics.Metrics) *Tracker {
	return &Tracker{
		probePort: probePort,
		maxDelay:  maxDelay,
		metrics:   m,
		young:     newLane(400),
		stuck:     newLane(100),
		gateways:  map[netip.Addr]*gateway{},
		checks:    map[*check]struct{}{},
		byCue:     map[string]map[*check]struct{}{},

		gatewaysChanged: wake.New(),
		closed:          wake.New(),
	}
}

// Watch probes until every ready gateway passes, or stop is called. It calls report, from another
// goroutine, whenever the outcome changes; a call may still come just after stop.
func (t *Tracker) Watch(target Target, report func(Outcome)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &check{Tracker: t, target: target, report: report, cancel: cancel, nudge: wake.New(), timeout: earlyTimeout}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checks[c] = struct{}{}
	for _, cue := range target.Cues {
		if t.byCue[cue] == nil {
			t.byCue[cue] = map[*check]struct{}{}
		}
		t.byCue[cue][c] = struct{}{}
	}
	t.running.Go(func() {
		defer t.remove(c)
		c.run(ctx)
	})
	return cancel
}

func (t *Tracker) laneFor(age time.Duration) *lane {
	if age < earlyPhase {
		return t.young
	}
	return t.stuck
}

func (t *Tracker) remove(c *check) {
	c.cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.checks, c)
	for _, cue := range c.target.Cues {
		delete(t.byCue[cue], c)
		if len(t.byCue[cue]) == 0 {
			delete(t.byCue, cue)
		}
	}
}

// Nudge makes the checks that have one of these cues try again now.
func (t *Tracker) Nudge(cues []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, cue := range cues {
		for c := range t.byCue[cue] {
			c.nudge.Send()
		}
	}
}

// SetGateways replaces the set of ready gateways.
func (t *Tracker) SetGateways(addresses []netip.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := maps.Clone(t.gateways)
	for address, g := range before {
		if !slices.Contains(addresses, address) {
			g.leave()
			delete(t.gateways, address)
		}
	}
	for _, address := range addresses {
		if t.gateways[address] == nil {
			t.gateways[address] = newGateway(address)
		}
	}
	if !maps.Equal(before, t.gateways) {
		t.gatewaysChanged.Send()
		for c := range t.checks {
			c.nudge.Send()
		}
	}
}

func (t *Tracker) readyGateways() []*gateway {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.gateways), func(a, b *gateway) int { return a.address.Compare(b.address) })
}

// Close stops every check and waits for them.
func (t *Tracker) Close() {
	t.mu.Lock()
	for c := range t.checks {
		c.cancel()
	}
	t.mu.Unlock()
	t.closed.Send()
	t.running.Wait()
	t.SetGateways(nil)
}
