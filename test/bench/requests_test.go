package bench

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// measureRequestCost runs both layouts of one Envoy at once on one core, so that the machine's noise hits them alike.
func (s *scene) measureRequestCost() {
	const rounds, requests, hosts = 7, 20_000, 100
	s.Gateway.SetReady(false)
	s.Gateway.Stop()
	scoped := s.LaunchGateway(rig.GatewayOptions{})
	plain := s.LaunchGateway(rig.GatewayOptions{Edit: withStateOfTheWorld})
	gateways := []*rig.Gateway{scoped, plain}
	for _, g := range gateways {
		g.AwaitHealthy()
		pin(g.Pid)
	}

	var costs [2][]float64
	var ratios []float64
	for range rounds {
		var running sync.WaitGroup
		for i, g := range gateways {
			running.Go(func() {
				before := g.CPU()
				atOnce(s.b, 0, requests, func(n int) error { return g.Try(rig.Request{Host: s.Host(revision(n % hosts))}).Is(http.StatusOK) })
				costs[i] = append(costs[i], float64((g.CPU()-before).Microseconds())/requests)
			})
		}
		running.Wait()
		ratios = append(ratios, costs[0][len(ratios)]/costs[1][len(ratios)])
	}
	s.set("Gateway CPU for a request, scoped and plain", "%.1f and %.1f µs (%.2fx)", median(costs[0]), median(costs[1]), median(ratios))
	plain.Stop()
	scoped.Stop()
}

func withStateOfTheWorld(bootstrap string) string {
	return strings.Replace(bootstrap, "DELTA_GRPC", "GRPC", 1)
}

func pin(pid int) {
	var first unix.CPUSet
	first.Set(0)
	for _, thread := range fixture.Must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
		fixture.Must(0, unix.SchedSetaffinity(fixture.Must(strconv.Atoi(thread.Name())), &first))
	}
}
