package readiness

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// earlyDelay separates tries for as long as success is likely to be near.
	earlyDelay = 50 * time.Millisecond
	earlyPhase = 2 * time.Second
)

// lane spaces out the tries of many checks so that together they stay under a rate.
// There is no queue, so a check that joins never waits behind a backlog.
type lane struct {
	perSecond int64
	members   atomic.Int64
	// bursts bounds the tries that do not wait their turn: first tries and nudged ones.
	bursts *rate.Limiter
}

func newLane(perSecond int64) *lane {
	return &lane{perSecond: perSecond, bursts: rate.NewLimiter(2000, 200)}
}

func (l *lane) stretch(delay time.Duration) time.Duration {
	return max(delay, time.Duration(l.members.Load())*time.Second/time.Duration(l.perSecond))
}

// backOff is the delay for a check of some age: 50 ms at first, then a quarter of the time since, up to most.
func backOff(age, most time.Duration) time.Duration {
	return max(earlyDelay, min((age-earlyPhase)/4, most))
}
