package bench

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
)

// BenchmarkCertificates gives every service a certificate of its own, as Knative's automatic TLS does.
func BenchmarkCertificates(b *testing.B) {
	s := newScene(b)
	defer s.print()
	s.column("2,000 certificates")
	s.certified = true
	s.grow(2000)
	s.measureNewIngress()
	s.set("A new gateway, to ready", "%s", short(s.replaceGateway()))
	s.set("  Its peak memory", "%.0f MiB", s.Gateway.PeakMiB())
	s.measureArrivals()
}

// measureArrivals changes an unrelated endpoint while a host with a certificate arrives each second.
func (s *scene) measureArrivals() {
	// The changes then fall on every part of a second, and go on for longer than a listener drains.
	const between = 730 * time.Millisecond
	ctx, stop := context.WithCancel(s.b.Context())
	var arriving sync.WaitGroup
	var arrived []*watched
	arriving.Go(func() {
		for second := time.Tick(time.Second); ctx.Err() == nil; <-second {
			name := s.newName()
			fixture.Must(0, s.expose(name, s.activator))
			arrived = append(arrived, fixture.Must(s.create(name, name, false)))
		}
	})
	moves := s.moveToAndFro(between)
	stop()
	arriving.Wait()
	var waits []time.Duration
	for _, w := range arrived {
		s.await(w)
		waits = append(waits, w.took)
	}
	s.set("An endpoint change while one arrives each second (median, slowest)", "%s and %s", short(median(moves)), short(slices.Max(moves)))
	s.set("  Those that arrive, to Ready (median, slowest)", "%s and %s", short(median(waits)), short(slices.Max(waits)))
	s.set("  Peak memory, controller and gateway", "%.0f and %.0f MiB", s.Controller.PeakMiB(), s.Gateway.PeakMiB())
}
