package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const samples = 31

func BenchmarkScale(b *testing.B) {
	s := newScene(b)
	defer s.print()
	for _, size := range []int{10, 1010, *largest} {
		s.column(fmt.Sprint(size, " services"))
		if size == 1010 {
			s.measureChurn()
		}
		s.grow(size)
		s.measureLatencies()
		s.set("Peak memory after creating and probing them, controller and gateway", "%.0f and %.0f MiB", s.Controller.PeakMiB(), s.Gateway.PeakMiB())
		s.measureStart()
		s.measureNewGateway()
		s.measureActivatorMove()
		if *binary == "" {
			s.measureRetrySwitch()
		}
		s.set("Peak memory since those starts, controller and gateway", "%.0f and %.0f MiB", s.Controller.PeakMiB(), s.Gateway.PeakMiB())
	}
	// These two need our xDS.
	if *binary == "" && !*swapped {
		s.measureRequestCost()
		s.measureManyGateways()
	}
}

func (s *scene) cpuOf(work func()) (controller, gateway time.Duration) {
	controller, gateway = s.Controller.CPU(), s.Gateway.CPU()
	work()
	return s.Controller.CPU() - controller, s.Gateway.CPU() - gateway
}

func (s *scene) grow(size int) {
	s.ensureRevisions(size)
	var took time.Duration
	var writes map[int]int
	controller, gateway := s.cpuOf(func() { took, writes = s.burst("", s.routes, size, false) })
	s.set("Growing to this size at once, to all Ready", "%s for %d", short(took), size-s.routes)
	s.set("  Ingresses by number of writes", "%v", writes)
	s.set("  CPU, controller and gateway", "%s and %s", short(controller), short(gateway))
	s.routes = size
	s.settle()
}

// measureChurn has 5,000 Ingresses come and go, a thousand at once.
func (s *scene) measureChurn() {
	const first, end = 10, 1010
	s.ensureRevisions(end)
	s.settle()
	before := s.footprint()
	wave := func(prefix string, floor bool) (time.Duration, map[int]int) {
		defer time.Sleep(2 * time.Second)
		defer s.removeBurst(prefix, first, end)
		return s.burst(prefix, first, end, floor)
	}
	floor, _ := wave("floor", true)
	s.set("Floor for 1,000 at once", "%s", short(floor))
	var waves []time.Duration
	writes := map[int]int{}
	for i := range 4 {
		took, counted := wave(fmt.Sprint("wave", i), false)
		waves = append(waves, took)
		for number, ingresses := range counted {
			writes[number] += ingresses
		}
	}
	s.set("1,000 at once, to all Ready (median of 4)", "%s, writes %v", againstFloor(median(waves), floor), writes)

	fixture.Must(0, s.expose("hanging", s.NewPlainPod(s.b, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).IP))
	for i := range 50 {
		s.Apply(s.Route(fmt.Sprint("hanging", i), s.To("hanging")))
	}
	took, writes := wave("beside", false)
	s.set("The same beside 50 whose backends hang", "%s, writes %v", againstFloor(took, floor), writes)
	for i := range 50 {
		s.Delete(s.Route(fmt.Sprint("hanging", i)))
	}
	time.Sleep(30 * time.Second) // For as long as removed clusters are remembered.
	s.settle()
	s.set("Controller before 5,000 came and went", "%s", before)
	s.set("Controller after", "%s", s.footprint())
}

func (s *scene) footprint() string {
	number := func(page, pattern string) float64 {
		if found := regexp.MustCompile(pattern).FindStringSubmatch(s.Controller.Fetch(8008, "/debug/pprof/"+page)); found != nil {
			return fixture.Must(strconv.ParseFloat(found[1], 64))
		}
		return 0
	}
	heap := func() float64 { return number("heap?gc=1&debug=1", `HeapAlloc = (\d+)`) / (1 << 20) }
	heap() // Pools empty only with the second collection.
	return fmt.Sprintf("heap %.1f MiB, %.0f goroutines, %d sockets", heap(), number("goroutine?debug=1", `total (\d+)`), s.Controller.Sockets())
}

// measureNewIngress returns the floor.
func (s *scene) measureNewIngress() time.Duration {
	var floors, news []time.Duration
	controller, gateway := s.cpuOf(func() {
		for range samples {
			floors, news = append(floors, s.one(true)), append(news, s.one(false))
		}
	})
	floor := median(floors)
	s.set("Floor (median)", "%s", short(floor))
	s.set("A new Ingress, to Ready (median)", "%s", againstFloor(median(news), floor))
	s.set("  CPU to add and remove one, controller and gateway", "%s and %s", short(controller/samples), short(gateway/samples))
	s.settle()
	return floor
}

func (s *scene) measureLatencies() {
	floor := s.measureNewIngress()
	pushes := func(labels string) float64 { return s.Controller.Metric("kourier_xds_pushes_total", labels) }
	all, assignments := pushes(""), pushes(`kind="endpoints"`)
	moves := s.moveToAndFro(pause)
	s.set("An endpoint change, to traffic (median)", "%s", againstFloor(median(moves), floor))
	s.set("  Responses for 32 changes, and those with endpoints", "%.0f and %.0f", pushes("")-all, pushes(`kind="endpoints"`)-assignments)
}

// moveToAndFro times changes of one service's endpoint until its traffic follows.
func (s *scene) moveToAndFro(between time.Duration) (moves []time.Duration) {
	pods := []netip.Addr{s.NewPod(s.b, nil).IP, s.activator}
	for i := range samples + 1 {
		time.Sleep(between)
		moves = append(moves, timed(func() {
			fixture.Must(0, s.moveEndpoint(revision(0), pods[i%2]))
			s.untilRoutedTo(revision(0), pods[i%2])
		}))
	}
	return moves
}

func (s *scene) measureStart() {
	s.Controller.End(syscall.SIGTERM)
	name := s.newName()
	fixture.Must(0, s.expose(name, s.activator))
	started := time.Now()
	s.Controller.Restart()
	healthy := time.Since(started)
	s.await(fixture.Must(s.create(name, name, false)))
	s.set("Start on that many Ready, to healthy and to a new one Ready", "%s and %s", short(healthy), short(time.Since(started)))
	s.set("  The controller's CPU until then", "%s", short(s.Controller.CPU()))
}

// measureNewGateway replaces the gateway, and asks the new one for every service.
func (s *scene) measureNewGateway() {
	took := s.replaceGateway()
	idle, missing := s.Gateway.PeakMiB(), 0
	for i := range s.routes {
		if s.Gateway.Try(rig.Request{Host: s.hostOf(revision(i))}).Status != http.StatusOK {
			missing++
		}
	}
	s.set("A new gateway, to ready; routes then missing", "%s; %d", short(took), missing)
	s.set("  Its peak memory, idle and after a request to each", "%.0f and %.0f MiB", idle, s.Gateway.PeakMiB())
}

// replaceGateway returns how long the new one took to turn ready. It drains for as long as the manifests say.
func (s *scene) replaceGateway() time.Duration {
	s.Gateway.SetReady(false)
	s.Gateway.Stop()
	defer func() { s.Gateway.SetReady(true) }()
	return timed(func() {
		s.Gateway = s.LaunchGateway(rig.GatewayOptions{Args: []string{"--drain-time-s", "15"}, MemoryMiB: s.gatewayMiB})
		fixture.Within(s.b, longestWait, s.Gateway.Healthy)
	})
}

func (s *scene) measureActivatorMove() {
	s.activator = s.NewPod(s.b, nil).IP
	writing := timed(func() {
		atOnce(s.b, 0, s.routes, func(i int) error { return s.moveEndpoint(revision(i), s.activator) })
	})
	behind := timed(func() {
		for i := max(0, s.routes-2*writers); i < s.routes; i++ {
			s.untilRoutedTo(revision(i), s.activator)
		}
	})
	s.set("Every slice changes: the writes, and the gateway behind the last", "%s and %s", short(writing), short(behind))
}

func (s *scene) measureRetrySwitch() {
	load := rig.StartLoad(s.b, 4, 10*time.Millisecond, func() error {
		return s.Gateway.Try(rig.Request{Host: s.Host(revision(rand.IntN(min(s.routes, 200)))), Method: http.MethodPost}).Is(http.StatusOK)
	})
	var slowest time.Duration
	for _, value := range []string{"true", "false"} {
		s.Configure(map[string]string{"retry-on-upstream-transient-failures": value})
		slowest = max(slowest, s.one(false), s.one(false))
		for range 3 { // The gateway may catch up between two of the controller's chunks.
			time.Sleep(time.Second)
			rig.AwaitSync(1, s.Controller)
		}
	}
	load.Stop()
	s.set("Retry switch under load: a new Ingress (slowest), failed requests", "%s, %d of %d", short(slowest), load.Failed.Load(), load.Sent.Load())
}
