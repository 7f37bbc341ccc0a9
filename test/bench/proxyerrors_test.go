package bench

import (
	"net/http"
	"sync"
	"testing"

	"github.com/kourier/kourier/test/rig"
)

// BenchmarkProxyErrorRetries measures what retry-on-knative-proxy-errors costs a request that succeeds. Two gateways
// run at once on one core, so that the machine's noise hits them alike. One is asked for a host that has it on, and
// they change places in each round.
func BenchmarkProxyErrorRetries(b *testing.B) {
	const rounds, requests = 16, 10_000
	in := cluster.Install(b, rig.Options{
		Settings: map[string]string{"retry-on-upstream-transient-failures": "true"},
		Layout:   rig.Layout{OldEnvoy: *swapped, StateOfTheWorld: *swapped},
	})
	in.Revision("app")
	off, on := in.Route("off", in.To("app")), in.Route("on", in.To("app"))
	on.Annotations["kourier.knative.dev/retry-on-knative-proxy-errors"] = "true"
	gateways := []*rig.Gateway{in.Gateway, in.StartGateway()}
	in.Serve(off, on)
	for _, g := range gateways {
		pin(g.Pid)
	}

	var costs [2][]float64
	var ratios []float64
	for round := range rounds {
		var running sync.WaitGroup
		for i, name := range []string{"off", "on"} {
			g := gateways[(i+round)%2]
			running.Go(func() {
				before := g.CPU()
				atOnce(b, 0, requests, func(int) error { return g.Try(rig.Request{Host: in.Host(name)}).Is(http.StatusOK) })
				costs[i] = append(costs[i], float64((g.CPU()-before).Microseconds())/requests)
			})
		}
		running.Wait()
		ratios = append(ratios, costs[1][round]/costs[0][round])
	}
	b.ReportMetric(median(costs[0]), "µs-off")
	b.ReportMetric(median(costs[1]), "µs-on")
	b.ReportMetric(median(ratios), "on/off")
}
