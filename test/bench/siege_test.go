package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const mebibyte = 1 << 20

// siege is a gateway as shipped, which is killed if it and its sockets pass its memory limit, and a service on it under attack.
type siege struct {
	*rig.Installation
	b      *testing.B
	cgroup *rig.Cgroup
	// arrived counts the requests that have reached the attacked service.
	arrived atomic.Int64
	// A neighbour is asked every 10 ms. So is the liveness probe made, which must always pass.
	neighbourSent, neighbourLost atomic.Int64
}

// besiege serves app as the hosts http1 and http2, by what the gateway speaks to it.
func besiege(b *testing.B, settings map[string]string, app http.HandlerFunc) *siege {
	s := &siege{b: b, Installation: cluster.Install(b, rig.Options{Settings: settings, Binary: *binary, Manifests: *manifests, Layout: layout(), Empty: true})}
	s.Controller = s.StartController()
	s.cgroup = rig.NewCgroup(b, s.GatewayMiB())
	s.Gateway = s.LaunchGateway(rig.GatewayOptions{Workers: 2})
	s.cgroup.Charge(s.Gateway)
	s.Gateway.AwaitHealthy()
	s.Gateway.SetReady(true)
	pod := s.NewPod(b, func(w http.ResponseWriter, r *http.Request) {
		s.arrived.Add(1)
		app(w, r)
	})
	s.Expose("http1", pod.IP)
	s.Apply(s.H2CService("http2"), s.Slice("http2", pod.IP))
	s.Revision("neighbour")
	s.Serve(s.Route("http1", s.To("http1")), s.Route("http2", s.Path("", "http2", 81)), s.Route("neighbour", s.To("neighbour")))
	rig.StartLoad(b, 2, 20*time.Millisecond, func() error {
		s.neighbourSent.Add(1)
		if s.askNeighbour() != nil {
			s.neighbourLost.Add(1)
		}
		return s.Gateway.Live()
	})
	return s
}

func (s *siege) askNeighbour() error {
	return s.Gateway.Try(rig.Request{Host: s.Host("neighbour"), Method: http.MethodPost}).Is(http.StatusOK)
}

// get sends the start of a request and then rest, and reads nothing.
func (s *siege) get(service, rest string) net.Conn {
	return s.Gateway.Open(rig.Public, "GET / HTTP/1.1\r\nHost: "+s.Host(service)+"\r\n"+rest)
}

// settle waits until no more requests arrive, the gateway's memory has stopped growing, and it is mostly idle.
func (s *siege) settle() {
	last, since, used := "", time.Now(), s.Gateway.CPU()
	fixture.Within(s.b, 5*time.Minute, func() error {
		if now := fmt.Sprint(s.arrived.Load(), int(s.cgroup.PeakMiB()/4)); now != last || s.Gateway.CPU()-used > time.Second {
			last, since, used = now, time.Now(), s.Gateway.CPU()
		}
		return fixture.Differs("quiet for five seconds", time.Since(since) > 5*time.Second, true)
	})
}

// report fails the benchmark if the neighbour lost a request, unless shedding is expected.
func (s *siege) report(shedding bool) {
	if !shedding {
		fixture.Equal(s.b, "the neighbour's requests lost", s.neighbourLost.Load(), 0)
	}
	s.b.ReportMetric(0, "ns/op")
	s.b.ReportMetric(s.cgroup.PeakMiB(), "MiB-peak")
	s.b.ReportMetric(float64(s.Gateway.QueuedBytes())/mebibyte, "MiB-in-sockets")
	s.b.ReportMetric(float64(s.arrived.Load()), "arrived")
	s.b.ReportMetric(float64(s.neighbourLost.Load()), "neighbour-lost")
	s.b.ReportMetric(float64(s.neighbourSent.Load()), "neighbour-sent")
}

func download(size int) http.HandlerFunc {
	block := make([]byte, 256<<10)
	return func(w http.ResponseWriter, _ *http.Request) {
		for range size / len(block) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func onBothProtocols(b *testing.B, run func(b *testing.B, service string)) {
	for _, service := range []string{"http1", "http2"} {
		b.Run(service+"-backend", func(b *testing.B) { run(b, service) })
	}
}

func BenchmarkSiegeUnreadStreams(b *testing.B) {
	onBothProtocols(b, func(b *testing.B, service string) {
		s := besiege(b, nil, download(64*mebibyte))
		s.Gateway.OpenStreams(s.Host(service), 100)
		s.settle()
		s.report(false)
	})
}

func BenchmarkSiegeUnreadDownloads(b *testing.B) {
	onBothProtocols(b, func(b *testing.B, service string) {
		s := besiege(b, nil, download(64*mebibyte))
		for range 2000 {
			s.get(service, "\r\n")
		}
		s.settle()
		s.report(true)
	})
}

func BenchmarkSiegeWaitingStreams(b *testing.B) {
	onBothProtocols(b, func(b *testing.B, service string) {
		s := besiege(b, nil, hang)
		for range 360 {
			conn := s.Gateway.OpenStreams(s.Host(service), 250)
			// It takes its 503s, as a real client would.
			fixture.NoError(b, http2.NewFramer(conn, nil).WriteWindowUpdate(0, mebibyte))
			go func() { _, _ = io.Copy(io.Discard, conn) }()
		}
		s.settle()
		s.report(false)
	})
}

// The backend reads each body, which the gateway keeps for a retry, and answers only when the siege is lifted.
func BenchmarkSiegeUploads(b *testing.B) {
	for _, version := range []string{"HTTP/1.1", "HTTP/2"} {
		b.Run(strings.ReplaceAll(version, "/", "-")+"-clients", func(b *testing.B) {
			lifted, lift := context.WithCancel(b.Context())
			s := besiege(b, map[string]string{"retry-on-upstream-transient-failures": "true"}, func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				<-lifted.Done()
			})
			var uploads sync.WaitGroup
			var served atomic.Int64
			body, clients := string(bytes.Repeat([]byte("u"), mebibyte)), make([]*rig.Client, 50)
			for i := range clients {
				clients[i] = rig.NewClient(b, s.Gateway.IP)
			}
			for i := range 1500 {
				uploads.Go(func() {
					upload := rig.Request{Host: s.Host("http1"), Method: http.MethodPost, Body: body, HTTP2: version == "HTTP/2"}
					if clients[i%len(clients)].Try(upload).Is(http.StatusOK) == nil {
						served.Add(1)
					}
				})
			}
			s.settle()
			s.Gateway.Expect(rig.Request{Port: rig.Stats, Path: "/stats?filter=overload"}, http.StatusOK)
			fixture.NoError(b, s.Gateway.Healthy())
			lift()
			uploads.Wait()
			b.ReportMetric(timed(func() { fixture.Eventually(b, s.askNeighbour) }).Seconds(), "s-to-recover")
			b.ReportMetric(float64(served.Load()), "served")
			s.report(true)
		})
	}
}

// These hold more than the limit, and never leave. The gateway has to be rid of them by itself.
func BenchmarkSiegeHoarders(b *testing.B) {
	for _, load := range []struct {
		name        string
		app         http.HandlerFunc
		connections int
		open        func(s *siege, i int)
	}{
		{"unread-streams", download(64 * mebibyte), 36, func(s *siege, _ int) { s.Gateway.OpenStreams(s.Host("http1"), 250) }},
		{"unread-downloads", download(64 * mebibyte), 6000, func(s *siege, _ int) { s.get("http1", "\r\n") }},
		{"unread-errors", hang, 1200, func(s *siege, _ int) { s.Gateway.OpenStreams(s.Host("http2"), 250) }},
		{"large-headers", hang, 12_000, func(s *siege, i int) {
			s.get("http2", "Cookie: "+strings.Repeat("c", 120<<10)+[]string{"", "\r\n\r\n"}[i%2])
		}},
	} {
		b.Run(load.name, func(b *testing.B) {
			s := besiege(b, nil, load.app)
			for i := range load.connections {
				load.open(s, i)
			}
			s.settle()
			b.ReportMetric(timed(func() { fixture.Within(b, time.Minute, s.askNeighbour) }).Seconds(), "s-to-recover")
			s.report(true)
		})
	}
}

func BenchmarkSiegeHalfHeaders(b *testing.B) {
	s := besiege(b, nil, hang)
	conns := make([]net.Conn, 10_000)
	for i := range conns {
		conns[i] = s.get("http1", "X-Half")
	}
	b.ReportMetric(timed(func() {
		for _, conn := range conns {
			fixture.NoError(b, rig.AwaitClosed(conn, fixture.Patience))
		}
	}).Seconds(), "s-to-close")
	s.report(false)
}
