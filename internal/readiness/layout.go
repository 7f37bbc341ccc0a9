package readiness

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/kourier/kourier/internal/probe"
)

// Layout is which route tables the ready gateways have. Only they can say, since each may be another replica's.
type Layout int

// The layouts, each of which outweighs those before it.
const (
	AllScoped Layout = iota + 1
	// LayoutUnknown means that there is no ready gateway, or that one has not said.
	LayoutUnknown
	SomePlain
)

// layoutInterval is for a gateway that another replaces at the same address, as it can in standalone mode.
const layoutInterval = 30 * time.Second

// WatchLayout calls report, from another goroutine, whenever the layout changes from what it was, which at first is
// unknown. It may be called once, and goes on until Close.
func (t *Tracker) WatchLayout(report func(Layout)) {
	t.running.Go(func() {
		last := LayoutUnknown
		for {
			layout, wait := t.askLayout(), layoutInterval
			if layout != last {
				last = layout
				report(layout)
			}
			if layout == LayoutUnknown {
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

func (t *Tracker) askLayout() Layout {
	gateways := t.readyGateways()
	if len(gateways) == 0 {
		return LayoutUnknown
	}
	answers := make([]Layout, len(gateways))
	var asking sync.WaitGroup
	for i, g := range gateways {
		asking.Go(func() { answers[i] = g.layout(t.probePort) })
	}
	asking.Wait()
	return slices.Max(answers)
}

// layout sends the probe port a request that no route matches, so it reaches no backend.
func (g *gateway) layout(port uint16) Layout {
	ctx, cancel := context.WithTimeout(g.gone, earlyTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+g.at(port), http.NoBody)
	if err != nil {
		return LayoutUnknown
	}
	resp, err := g.pool.RoundTrip(req)
	if err != nil {
		return LayoutUnknown
	}
	defer resp.Body.Close()
	switch resp.Header.Get("Server") {
	case probe.ScopedServer:
		return AllScoped
	case probe.PlainServer:
		return SomePlain
	default: // It still has another controller's listeners.
		return LayoutUnknown
	}
}
