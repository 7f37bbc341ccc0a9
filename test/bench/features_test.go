package bench

import (
	"net/http"
	"sync"
	"testing"

	"github.com/kourier/kourier/test/rig"
)

// BenchmarkProxyErrorRetries measures what retry-on-knative-proxy-errors costs a request that succeeds.
func BenchmarkProxyErrorRetries(b *testing.B) {
	in := cluster.Install(b, rig.Options{
		Settings: map[string]string{"retry-on-upstream-transient-failures": "true"},
		Layout:   layout(),
	})
	in.Revision("app")
	off, on := in.Route("off", in.To("app")), in.Route("on", in.To("app"))
	on.Annotations["kourier.knative.dev/retry-on-knative-proxy-errors"] = "true"
	in.Serve(off, on)
	compareHosts(b, in, in.Host("off"), in.Host("on"))
}

// BenchmarkMapping measures a request through a DomainMapping against one for its target's own host.
func BenchmarkMapping(b *testing.B) {
	in := cluster.Install(b, rig.Options{Binary: *binary, Layout: layout()})
	in.Revision("app-1")
	in.Apply(in.ExternalName("app", in.LocalGateway()))
	in.Serve(in.Route("app", in.To("app-1")), in.DomainMapping("shop.test", "app"))
	compareHosts(b, in, in.Host("app"), "shop.test")
}

// compareHosts reports the gateway's CPU for a request to a host without a feature, and to one with it. Two gateways change hosts in each round.
func compareHosts(b *testing.B, in *rig.Installation, without, with string) {
	gateways := []*rig.Gateway{in.Gateway, in.StartGateway()}
	compare(b, gateways, func(side, round int) (*rig.Gateway, rig.Request) {
		return gateways[(side+round)%2], rig.Request{Host: []string{without, with}[side]}
	})
}

// compare reports the CPU for a request on side 0 and on side 1. The gateways run at once on one core, so that the machine's noise hits them alike.
func compare(b *testing.B, gateways []*rig.Gateway, choose func(side, round int) (*rig.Gateway, rig.Request)) {
	const rounds, requests = 16, 10_000
	for _, g := range gateways {
		pin(g.Pid)
	}

	var costs [2][]float64
	var ratios []float64
	for round := range rounds {
		var running sync.WaitGroup
		for i := range costs {
			g, r := choose(i, round)
			running.Go(func() {
				before := g.CPU()
				atOnce(b, 0, requests, func(int) error { return g.Try(r).Is(http.StatusOK) })
				costs[i] = append(costs[i], float64((g.CPU()-before).Microseconds())/requests)
			})
		}
		running.Wait()
		ratios = append(ratios, costs[1][round]/costs[0][round])
	}
	b.ReportMetric(median(costs[0]), "µs-without")
	b.ReportMetric(median(costs[1]), "µs-with")
	b.ReportMetric(median(ratios), "with/without")
}
