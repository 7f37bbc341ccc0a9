package readiness

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/wake"
)

// Target is what every gateway must show before an Ingress is Ready.
type Target struct {
	Hash       string
	Probes     []probe.Request
	Handshakes []Handshake
	// Cues are the names on which Nudge wakes the check.
	Cues []string
}

// Handshake expects a certificate for a server name. Without a name, it expects only that the port takes a connection.
type Handshake struct {
	Port        uint16
	ServerName  string
	Fingerprint [sha256.Size]byte
	// Opaque means that the chain has an issuer that Go cannot parse. Any such chain then passes for it.
	Opaque bool
	// ProxyProtocol means that the port wants a PROXY header first.
	ProxyProtocol bool
}

// Equal reports whether two targets ask for the same proof.
func (t Target) Equal(other Target) bool {
	return t.Hash == other.Hash && slices.Equal(t.Probes, other.Probes) && slices.Equal(t.Handshakes, other.Handshakes)
}

// Outcome is the state of a check: passed, or why not.
type Outcome struct {
	Passed  bool
	Reason  string
	Message string
}

// The reasons for which a check has not passed.
const (
	NoGateway          = "NoGateway"
	GatewayUnreachable = "GatewayUnreachable"
	ProbeFailed        = "ProbeFailed"
)

// check is one Target being proved. One goroutine owns it.
type check struct {
	*Tracker
	target  Target
	report  func(Outcome)
	cancel  context.CancelFunc
	nudge   wake.Signal
	timeout time.Duration
	// passed counts the steps that each gateway has passed, which are not repeated.
	passed map[*gateway]int
}

func (c *check) run(ctx context.Context) {
	// A timer moves the check, since one that slept on in the young lane would slow the new ones there.
	c.young.members.Add(1)
	aging := time.AfterFunc(earlyPhase, func() {
		c.young.members.Add(-1)
		c.stuck.members.Add(1)
	})
	defer func() {
		if aging.Stop() {
			c.young.members.Add(-1)
		} else {
			c.stuck.members.Add(-1)
		}
	}()

	started, due := time.Now(), time.Time{}
	var last Outcome
	for ctx.Err() == nil {
		outOfTurn := due.IsZero() || time.Now().Before(due)
		if outOfTurn && c.laneFor(time.Since(started)).bursts.Wait(ctx) != nil {
			return
		}
		outcome := c.try(ctx)
		if outcome != last && ctx.Err() == nil {
			last = outcome
			c.report(outcome)
		}
		if outcome.Passed {
			return
		}
		age := time.Since(started)
		if age >= earlyPhase {
			c.timeout = lateTimeout
		}
		due = time.Now().Add(c.laneFor(age).stretch(backOff(age, c.maxDelay)))
		select {
		case <-time.After(time.Until(due)):
		case <-c.nudge:
		case <-ctx.Done():
		}
	}
}

// try probes all gateways at once, and goes on if another turns ready meanwhile.
func (c *check) try(ctx context.Context) Outcome {
	for {
		gateways := c.readyGateways()
		if len(gateways) == 0 {
			return Outcome{Reason: NoGateway, Message: "no gateway is ready: Service kourier-internal has no ready endpoints"}
		}
		steps, errs := make([]int, len(gateways)), make([]error, len(gateways))
		var wg sync.WaitGroup
		for i, g := range gateways {
			wg.Go(func() { steps[i], errs[i] = c.advance(ctx, g, c.passed[g]) })
		}
		wg.Wait()

		c.passed = make(map[*gateway]int, len(gateways))
		for i, g := range gateways {
			c.passed[g] = steps[i]
		}
		if ctx.Err() == nil && !slices.Equal(gateways, c.readyGateways()) {
			continue
		}
		i := slices.IndexFunc(errs, func(err error) bool { return err != nil })
		if i < 0 {
			return Outcome{Passed: true}
		}
		outcome := Outcome{Reason: ProbeFailed, Message: fmt.Sprintf("gateway %s %v", gateways[i].address, errs[i])}
		if errors.Is(errs[i], errSilent) {
			outcome.Reason = GatewayUnreachable
		}
		return outcome
	}
}

// advance takes one gateway through the probes and then the handshakes, and stops at the first that fails.
func (c *check) advance(ctx context.Context, g *gateway, step int) (int, error) {
	probes := len(c.target.Probes)
	for ; step < probes+len(c.target.Handshakes); step++ {
		attempt, cancel := context.WithTimeout(ctx, c.timeout)
		release := context.AfterFunc(g.gone, cancel)
		var err error
		if step < probes {
			err = g.request(attempt, c.probePort, c.target.Probes[step], c.target.Hash)
		} else {
			err = g.handshake(attempt, c.target.Handshakes[step-probes])
		}
		release()
		cancel()
		c.metrics.Probed(err == nil)
		if err != nil {
			return step, err
		}
	}
	return step, nil
}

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
