package readiness

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/kourier/kourier/pkg/envoy"
)

// Lacks is what the ready gateways cannot do. Only they can say, since each may be connected to another replica.
type Lacks struct {
	// Features are those that some gateway has said it lacks.
	Features envoy.Features
	// AllAnswered is false if there is no ready gateway, or one has not said.
	AllAnswered bool
}

// tierInterval is for a gateway that another replaces at the same address, as it can in standalone mode.
const tierInterval = 30 * time.Second

// WatchLacks calls report, from another goroutine, whenever the answer changes from what it was, which at first is
// the zero value. It may be called once, and goes on until Close.
func (t *Tracker) WatchLacks(report func(Lacks)) {
	t.running.Go(func() {
		var last Lacks
		for {
			lacks, wait := t.askTiers(), tierInterval
			if lacks != last {
				last = lacks
				report(lacks)
			}
			if !lacks.AllAnswered {
				wait = t.maxDelay
			}
			select {
			case <-time.After(wait):
			case <-t.gatewaysChanged:
			case <-t.closed:
				return
			}
		}
	})
}

func (t *Tracker) askTiers() Lacks {
	gateways := t.readyGateways()
	tiers, answered := make([]envoy.Tier, len(gateways)), make([]bool, len(gateways))
	var asking sync.WaitGroup
	for i, g := range gateways {
		asking.Go(func() { tiers[i], answered[i] = g.tier(t.probePort) })
	}
	asking.Wait()

	lacks := Lacks{AllAnswered: len(gateways) > 0}
	for i, tier := range tiers {
		if answered[i] {
			lacks.Features |= tier.Lacks()
		} else {
			lacks.AllAnswered = false
		}
	}
	return lacks
}

// tier sends the probe port a request that no route matches, so it reaches no backend.
// A gateway that still has another controller's listeners gives no answer that we know.
func (g *gateway) tier(port uint16) (tier envoy.Tier, answered bool) {
	ctx, cancel := context.WithTimeout(g.gone, earlyTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+g.at(port), http.NoBody)
	if err != nil {
		return 0, false
	}
	resp, err := g.pool.RoundTrip(req)
	if err != nil {
		return 0, false
	}
	defer resp.Body.Close()
	return envoy.TierOf(resp.Header.Get("Server"))
}
