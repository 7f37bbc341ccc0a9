package cluster

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/wake"
)

// feature is the switch of a source.Feature, and the writes that are made for it.
type feature struct {
	*requests
	selections func() map[source.Watch]selection

	mu sync.Mutex
	on bool
	// switched is sent for each change, which ends the watches that run.
	switched wake.Signal
}

func newFeature(selections func() map[source.Watch]selection, log *zap.SugaredLogger) *feature {
	return &feature{requests: newRequests(log), selections: selections, switched: wake.New()}
}

// Follow implements controller.Source.
func (s *Source) Follow(which source.Feature, on bool) []source.Watch {
	f := s.features[which]
	f.mu.Lock()
	defer f.mu.Unlock()
	f.on = on
	f.switched.Send()
	if on {
		return which.Watches()
	}
	return nil
}

// takeSwitch returns the switch as it is now, and drops the signal of any change so far.
func (f *feature) takeSwitch() (on bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.switched:
	default:
	}
	return f.on
}

// runFeature returns when the context ends. The sink hears that every object has gone when the feature is turned off.
func (s *Source) runFeature(ctx context.Context, f *feature) {
	for on := f.takeSwitch(); ctx.Err() == nil; {
		mirrors := map[source.Watch]*mirror{}
		if on {
			mirrors = s.mirrorsOf(f.selections())
		}
		unfollow := s.backlogs.follow(mirrors)

		watching, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		for _, m := range mirrors {
			running.Go(func() { m.run(watching) })
		}
		select {
		case <-f.switched:
		case <-ctx.Done():
		}
		stop()
		running.Wait()
		if ctx.Err() != nil { // Gateways may still be connected, and must keep their routes.
			return
		}
		unfollow()
		f.drop()
		on = f.takeSwitch()
		for watch, m := range mirrors {
			s.sink.Change(m.all(), nil)
			if !on {
				s.sink.CaughtUp(watch)
			}
		}
	}
}
