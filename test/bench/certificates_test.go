package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// BenchmarkCertificates gives every service a certificate of its own, as Knative's automatic TLS does.
func BenchmarkCertificates(b *testing.B) {
	s := newScene(b)
	defer s.print()
	s.column("2,000 certificates")
	s.certify = fixture.NewCertificate
	s.grow(2000)
	s.measureNewIngress()
	s.set("A new gateway, to ready", "%s", short(s.replaceGateway()))
	s.set("  Its peak memory", "%.0f MiB", s.Gateway.PeakMiB())
	s.measureArrivals()
	s.measureKeys()
}

// measureKeys has an issuer publish a new key just after a fetch, and then keep its keys for three more.
func (s *scene) measureKeys() {
	old, next := fixture.NewSigner("login"), fixture.NewSigner("login")
	var keys atomic.Pointer[string]
	keys.Store(new(old.JWKS()))
	fetched := make(chan struct{}, 100)
	issuer := s.NewPlainPod(s.b, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, *keys.Load())
		fetched <- struct{}{}
	})
	s.Configure(map[string]string{
		"jwt-issuers":     fmt.Sprintf("- {name: login, issuer: login, audiences: '*', jwks-uri: 'http://%s:%d/'}", issuer.IP, fixture.HTTPPort),
		"policy-defaults": "- {selector: guarded, set: {jwt-issuer: login}}",
	})
	guarded := s.Route("guarded", s.To(revision(0)))
	guarded.Labels = map[string]string{"guarded": "true"}
	s.Serve(guarded)
	admitted := func(key *fixture.Signer) {
		s.Gateway.Await(rig.Request{Host: s.Host("guarded"), Headers: rig.Headers{"Authorization": "Bearer " + key.Token(nil)}}, http.StatusOK)
	}
	admitted(old)
	s.settle()
	awaitFetches := func(count int) {
		for len(fetched) > 0 {
			<-fetched
		}
		for range count {
			fixture.Receive(s.b, fetched)
		}
	}

	awaitFetches(1)
	keys.Store(new(`{"keys": [` + old.JWK() + "," + next.JWK() + "]}"))
	var took time.Duration
	_, gateway := s.cpuOf(func() { took = timed(func() { awaitFetches(1); admitted(next) }) })
	s.set("An issuer's new key, at worst: until it counts, and the gateway's CPU", "%s and %s", short(took), short(gateway))
	pushes := s.Controller.Metric("kourier_xds_pushes_total", "")
	awaitFetches(3)
	s.set("Three fetches of the same keys: responses to the gateway", "%.0f", s.Controller.Metric("kourier_xds_pushes_total", "")-pushes)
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
