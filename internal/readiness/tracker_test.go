package readiness

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

const hash = "this-generation"

var loopback = netip.MustParseAddr("127.0.0.1")

func targetOf(hosts ...string) Target {
	target := Target{Hash: hash, Cues: hosts}
	for _, host := range hosts {
		target.Probes = append(target.Probes, probe.Request{Host: host})
	}
	return target
}

func answering(status int, hash string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(header.HashKey, hash)
		w.WriteHeader(status)
	}
}

// track returns a tracker whose one ready gateway is a fake.
func track(t *testing.T, handler http.HandlerFunc) (*Tracker, *fixture.Server) {
	gateway := fixture.Serve(t, nil, handler)
	tracker := NewTracker(gateway.Address.Port(), time.Second, metrics.Discard())
	t.Cleanup(tracker.Close)
	tracker.SetGateways([]netip.Addr{loopback})
	return tracker, gateway
}

func watch(tracker *Tracker, target Target) <-chan Outcome {
	outcomes := make(chan Outcome, 100)
	tracker.Watch(target, func(o Outcome) { outcomes <- o })
	return outcomes
}

// expect waits for an outcome with a reason, or for a pass if that is empty. It passes over
// other failures, since on a busy machine any try may time out.
func expect(t *testing.T, outcomes <-chan Outcome, reason, message string) {
	t.Helper()
	for {
		got := fixture.Receive(t, outcomes)
		if got.Passed == (reason == "") && got.Reason == reason && strings.Contains(got.Message, message) {
			return
		}
		if t.Logf("got %+v, want reason %q and a message with %q", got, reason, message); got.Passed {
			t.FailNow()
		}
	}
}

func TestOnlyTheHashCounts(t *testing.T) {
	const local = probe.LocalReplyPrefix
	for name, tc := range map[string]struct {
		status  int
		hash    string
		foreign bool
		failure string
	}{
		"the hash":                         {status: 200, hash: hash},
		"an application that ignores us":   {status: 404, hash: hash},
		"an application's error":           {status: 500, hash: hash},
		"no hash":                          {status: 200, failure: "earlier routes"},
		"another hash":                     {status: 200, hash: "other", failure: "earlier routes"},
		"a redirect":                       {status: 301, failure: "earlier routes"},
		"no route":                         {status: 404, hash: local + "route_not_found", failure: `no route for host "a"`},
		"a local reply":                    {status: 503, hash: local + "reset{detail}", failure: `backend of host "a" (reset)`},
		"502":                              {status: 502, hash: hash, failure: "got 502"},
		"503":                              {status: 503, hash: hash, failure: "got 503"},
		"504":                              {status: 504, hash: hash, failure: "got 504"},
		"a mapping's target":               {status: 200, hash: "other", foreign: true},
		"a mapping's target, with no hash": {status: 200, foreign: true, failure: "earlier routes"},
		"a mapping's second hop's 404":     {status: 404, hash: local + "route_not_found", foreign: true, failure: "no route"},
	} {
		t.Run(name, func(t *testing.T) {
			tracker, _ := track(t, answering(tc.status, tc.hash))
			outcomes := watch(tracker, Target{Hash: hash, Probes: []probe.Request{{Host: "a", Foreign: tc.foreign}}})
			if tc.failure == "" {
				expect(t, outcomes, "", "")
			} else {
				expect(t, outcomes, ProbeFailed, tc.failure)
			}
		})
	}
}

func TestProbeRequest(t *testing.T) {
	requests := make(chan string, 100)
	tracker, _ := track(t, func(w http.ResponseWriter, r *http.Request) {
		get := r.Header.Get
		requests <- fmt.Sprintln(r.Proto, r.Method, r.Host, r.URL, get(header.ProbeKey), get(header.HashKey), get(envoy.ProbeHeader))
		answering(200, hash)(w, r)
	})
	watch(tracker, Target{Hash: hash, Probes: []probe.Request{{Host: "a.example.com", Backend: "2"}}})
	if got, want := fixture.Receive(t, requests), "HTTP/2.0 GET a.example.com /healthz probe override 2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoGateway(t *testing.T) {
	tracker, _ := track(t, answering(200, hash))
	tracker.SetGateways(nil)
	outcomes := watch(tracker, targetOf("a"))
	expect(t, outcomes, NoGateway, "no gateway is ready")
	tracker.SetGateways([]netip.Addr{loopback})
	expect(t, outcomes, "", "")
}

func TestUnreachableGateway(t *testing.T) {
	tracker, _ := track(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	expect(t, watch(tracker, targetOf("a")), GatewayUnreachable, "gateway 127.0.0.1 does not answer on port")
}

// hanging passes every host but "hang". Those probes it announces, and holds until they are given up.
func hanging(held chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "hang" {
			answering(200, hash)(w, r)
			return
		}
		select {
		case held <- struct{}{}:
		default:
		}
		<-r.Context().Done()
	}
}

func TestHangingChecksBlockNoOtherAndShareItsConnection(t *testing.T) {
	held := make(chan struct{}, 50)
	tracker, gateway := track(t, hanging(held))
	expect(t, watch(tracker, targetOf("first")), "", "")
	var stuck <-chan Outcome
	for range cap(held) {
		stuck = watch(tracker, targetOf("hang"))
		fixture.Receive(t, held)
	}
	expect(t, watch(tracker, targetOf("a", "b")), "", "")
	expect(t, stuck, ProbeFailed, `no timely answer from the backend of host "hang"`)
	if n := gateway.Opened.Load(); n != 1 {
		t.Errorf("the probes opened %d connections", n)
	}
}

func TestGatewayThatLeavesInMidProbeIsHungUpOn(t *testing.T) {
	held := make(chan struct{}, 1)
	tracker, gateway := track(t, hanging(held))
	watch(tracker, targetOf("hang"))
	fixture.Receive(t, held)
	tracker.SetGateways(nil)
	fixture.Eventually(t, func() error {
		if opened, closed := gateway.Opened.Load(), gateway.Closed.Load(); closed != opened {
			return fmt.Errorf("%d of %d connections are closed", closed, opened)
		}
		return nil
	})
}

func TestHandshakeNeedsTheHostsOwnCertificate(t *testing.T) {
	own, other := fixture.NewCertificate("a"), fixture.NewCertificate("a")
	var rotated atomic.Bool
	secure := fixture.Serve(t, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == "a" && rotated.Load() {
			return &own.Pair()[0], nil
		}
		return &other.Pair()[0], nil
	}}, http.NotFoundHandler())
	tracker, _ := track(t, answering(200, hash))
	target := targetOf("a")
	target.Handshakes = []Handshake{{Port: secure.Address.Port(), ServerName: "a", Fingerprint: sha256.Sum256(own.Leaf.Raw)}}
	if target.Equal(targetOf("a")) {
		t.Error("a handshake makes no difference to the target")
	}

	outcomes := watch(tracker, target)
	expect(t, outcomes, ProbeFailed, `does not present the certificate of host "a"`)
	rotated.Store(true)
	expect(t, outcomes, "", "")
}
