package files

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/wake"
)

// turnsPerRound is how many tries all the endpoints that are down may make in each quickPeriod.
const turnsPerRound = 10

// watches runs the probes of endpoints.
type watches struct {
	log *zap.SugaredLogger
	// changed says that some watch has a new verdict.
	changed wake.Signal
	turns   chan struct{}
	stop    context.CancelFunc
	byKey   map[watchKey]*watch
	running sync.WaitGroup
}

// watchKey lets Services that share an endpoint and a probe share the probing too.
type watchKey struct {
	endpoint netip.AddrPort
	probe    string
}

// watch is the probing of one endpoint.
type watch struct {
	address netip.Addr
	ready   atomic.Bool
	// tried is closed at the first verdict: the endpoint has turned ready, or failed a try.
	tried chan struct{}
	stop  context.CancelFunc
}

func newWatches(log *zap.SugaredLogger) *watches {
	ctx, stop := context.WithCancel(context.Background())
	all := &watches{log: log, changed: wake.New(), turns: make(chan struct{}), stop: stop, byKey: map[watchKey]*watch{}}
	all.running.Go(func() { all.giveTurns(ctx) })
	return all
}

// giveTurns serves the waiting endpoints in order. It does so in rounds, since waking for each try costs more than the try.
func (all *watches) giveTurns(ctx context.Context) {
	for round := time.Tick(quickPeriod); ctx.Err() == nil; await(ctx, round) {
		for range turnsPerRound {
			select {
			case all.turns <- struct{}{}:
			case <-ctx.Done():
			}
		}
	}
}

// start returns the key's watch, which may be running already.
func (all *watches) start(ctx context.Context, key watchKey, probe endpointProbe) (w *watch, isNew bool) {
	if known := all.byKey[key]; known != nil {
		return known, false
	}
	w = &watch{address: key.endpoint.Addr(), tried: make(chan struct{})}
	all.byKey[key] = w
	ctx, w.stop = context.WithCancel(ctx)
	all.running.Go(func() {
		probe.watch(ctx, key.endpoint, all.turns, func(failure error) {
			w.ready.Store(failure == nil)
			if w.untried() {
				close(w.tried)
			}
			if failure == nil {
				all.log.Infof("Endpoint %s is ready", key.endpoint)
			} else {
				all.log.Infof("Endpoint %s is not ready: %v", key.endpoint, failure)
			}
			all.changed.Send()
		})
	})
	return w, true
}

// keepOnly stops the other watches.
func (all *watches) keepOnly(wanted sets.Set[*watch]) {
	for key, w := range all.byKey {
		if !wanted.Has(w) {
			w.stop()
			delete(all.byKey, key)
		}
	}
}

func (all *watches) close() {
	all.stop()
	all.keepOnly(nil)
	all.running.Wait()
}

func (w *watch) untried() bool {
	select {
	case <-w.tried:
		return false
	default:
		return true
	}
}
