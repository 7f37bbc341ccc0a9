package readiness

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kourier/kourier/internal/metrics"
)

const ms = time.Millisecond

// fleet is a tracker's gateways, in memory so that synctest's clock can run. Each passes the hosts that it has been given.
type fleet struct {
	*Tracker
	started time.Time

	lock   sync.Mutex
	serves map[visit]bool
	tries  map[visit][]time.Duration
}

type visit struct {
	gateway netip.Addr
	host    string
}

var one, two = netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")

func withFleet(t *testing.T, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{Tracker: NewTracker(0, time.Second, metrics.Discard()), started: time.Now(), serves: map[visit]bool{}, tries: map[visit][]time.Duration{}}
		defer f.Close()
		f.ready(one)
		test(t, f)
	})
}

// ready adds the gateways' transports before any check can see them.
func (f *fleet) ready(addresses ...netip.Addr) {
	f.mu.Lock()
	for _, address := range addresses {
		if f.gateways[address] == nil {
			f.gateways[address] = newGateway(address)
			f.gateways[address].pool.RegisterProtocol("http", f)
		}
	}
	f.mu.Unlock()
	f.SetGateways(addresses)
}

func (f *fleet) RoundTrip(r *http.Request) (*http.Response, error) {
	f.lock.Lock()
	defer f.lock.Unlock()
	v, w := visit{netip.MustParseAddr(r.URL.Hostname()), r.Host}, httptest.NewRecorder()
	f.tries[v] = append(f.tries[v], time.Since(f.started))
	if f.serves[v] {
		answering(200, hash)(w, r)
	}
	return w.Result(), nil
}

func (f *fleet) give(gateway netip.Addr, host string) {
	f.lock.Lock()
	defer f.lock.Unlock()
	f.serves[visit{gateway, host}] = true
}

// tried returns when a gateway was probed for a host, since the last call.
func (f *fleet) tried(gateway netip.Addr, host string) []time.Duration {
	synctest.Wait()
	f.lock.Lock()
	defer f.lock.Unlock()
	defer delete(f.tries, visit{gateway, host})
	return f.tries[visit{gateway, host}]
}

func TestEveryGatewayMustPassEveryProbeOnce(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.give(one, "a")
		outcomes := watch(f.Tracker, targetOf("a", "b"))
		expect(t, outcomes, ProbeFailed, `gateway 127.0.0.1 still has earlier routes for host "b"`)

		f.ready(one, two)
		f.give(one, "b")
		expect(t, outcomes, ProbeFailed, `gateway 127.0.0.2 still has earlier routes for host "a"`)
		f.give(two, "a")
		f.give(two, "b")
		expect(t, outcomes, "", "")
		if tries := f.tried(one, "a"); len(tries) != 1 {
			t.Errorf("a probe that had passed was sent at %v", tries)
		}
	})
}

func TestGatewayThatLeavesIsNotWaitedFor(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.ready(one, two)
		f.give(one, "a")
		outcomes := watch(f.Tracker, targetOf("a"))
		expect(t, outcomes, ProbeFailed, "gateway 127.0.0.2")
		f.ready(one)
		if expect(t, outcomes, "", ""); time.Since(f.started) != 0 {
			t.Errorf("the check passed only after %v", time.Since(f.started))
		}
	})
}

func TestTriesStartAtOnceAndSlowDown(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		stop := f.Watch(targetOf("a"), func(Outcome) {})
		time.Sleep(150 * ms)
		if got := f.tried(one, "a"); !slices.Equal(got, []time.Duration{0, 50 * ms, 100 * ms, 150 * ms}) {
			t.Errorf("the first tries came at %v", got)
		}
		time.Sleep(time.Minute)
		if got := f.tried(one, "a"); got[len(got)-1]-got[len(got)-2] != time.Second {
			t.Errorf("the later tries came at %v", got)
		}
		stop()
		time.Sleep(time.Minute)
		if got := f.tried(one, "a"); len(got) != 0 {
			t.Errorf("after stop, tries came at %v", got)
		}
	})
}

func TestNudgeWakesOnlyItsOwnChecks(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		watch(f.Tracker, targetOf("a"))
		watch(f.Tracker, targetOf("b"))
		time.Sleep(10 * ms)
		f.Nudge([]string{"a", "unknown"})
		if a, b := f.tried(one, "a"), f.tried(one, "b"); !slices.Equal(a, []time.Duration{0, 10 * ms}) || len(b) != 1 {
			t.Errorf("the nudged check tried at %v, and the other at %v", a, b)
		}
	})
}

func TestStuckChecksAreBoundedAndDelayNoNewOne(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		const stuck = 2000
		for range stuck {
			f.Watch(targetOf("stuck"), func(Outcome) {})
		}
		newCheckKeepsItsPace := func(host, when string) {
			start := time.Since(f.started)
			defer f.Watch(targetOf(host), func(Outcome) {})()
			time.Sleep(50 * ms)
			if got := f.tried(one, host); !slices.Equal(got, []time.Duration{start, start + 50*ms}) {
				t.Errorf("%s, a check that began at %v tried at %v", when, start, got)
			}
		}

		time.Sleep(earlyPhase + ms)
		newCheckKeepsItsPace("a", "as the others turn stuck")

		time.Sleep(10 * time.Second)
		f.tried(one, "stuck")
		time.Sleep(20 * time.Second)
		if rate := len(f.tried(one, "stuck")) / 20; rate == 0 || rate > 110 {
			t.Errorf("the stuck checks sent %d probes a second, want about 100", rate)
		}

		f.Nudge([]string{"stuck"})
		synctest.Wait()
		newCheckKeepsItsPace("b", "with all the others nudged")
	})
}
