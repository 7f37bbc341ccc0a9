package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// These are small versions of the loads in test/bench/siege_test.go.

// holdingRoute serves an application that reads each request, and answers none until release is called.
func holdingRoute(t *testing.T, in *rig.Installation) (held *atomic.Int64, release func()) {
	released, release := context.WithCancel(t.Context())
	held = &atomic.Int64{}
	pod := in.NewPod(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		held.Add(1)
		<-released.Done()
	})
	in.Expose("holding", pod.IP)
	in.Apply(in.H2CService("holding-h2"), in.Slice("holding-h2", pod.IP))
	in.Serve(in.Route("holding", in.Path("/h2", "holding-h2", 81), in.To("holding")))
	return held, release
}

func TestRequestsPerService(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"max-requests-per-service": "20"}}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		held, release := holdingRoute(t, in)
		g, host := in.Gateway, in.Host("holding")
		var waiting []net.Conn
		for _, path := range []string{"/h1", "/h2"} {
			for range 20 {
				waiting = append(waiting, g.Open(rig.Public, "GET "+path+" HTTP/1.1\r\nHost: "+host+"\r\n\r\n"))
			}
			fixture.Becomes(t, "requests held", held.Load, int64(len(waiting)))
			contains(t, g.Expect(request{Host: host, Path: path}, http.StatusServiceUnavailable).Body, "overflow")
		}
		g.Expect(request{Host: in.Host("hello")}, http.StatusOK)
		release()
		for _, conn := range waiting {
			fixture.NoError(t, rig.ReadResponse(conn).Is(http.StatusOK))
		}
		g.Expect(request{Host: host}, http.StatusOK)
	})
}

func TestSilentClients(t *testing.T) {
	onLayouts(t, everyLayout(), rig.Options{Settings: settings{"request-headers-timeout": "2s", "connection-idle-timeout": "24h"}}, func(t *testing.T, in *rig.Installation) {
		g, host := in.Gateway, streamsRoute(t, in, "app")
		serveOverTLS(t, in, "secure")
		in.Controller.Restart() // A gateway that comes back keeps its keepalive.
		rig.AwaitSync(1, in.Controller)
		socket := openWebsocket(t, in, host, rig.Public)
		halfHandshake := g.Open(rig.PublicTLS, "")
		fixture.Equal(t, "a certificate came", certificateSeen(mute{Conn: halfHandshake, spoken: new(bool)}, in.Host("secure")) != nil, true)
		const h2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		g.Open(rig.Public, h2Preface+"\x00\x00\x01\x01\x00\x00\x00\x00\x01\x82") // HEADERS, with more to come.
		for name, conn := range map[string]net.Conn{
			"nothing": g.Open(rig.Public, ""), "nothing to a TLS port": g.Open(rig.PublicTLS, ""), "half a handshake": halfHandshake,
			"half a line":                   g.Open(rig.Public, "GET /"),
			"half the headers":              g.Open(rig.Public, "GET / HTTP/1.1\r\nHost: "+host+"\r\nX-Half"),
			"half the headers from the pod": g.Open(rig.Local, "GET / HTTP/1.1\r\nX-Half"),
			"half a probe":                  g.Open(rig.Probe, "GET / HTTP/1.1\r\nX-Half"),
		} {
			if err := rig.AwaitClosed(conn, fixture.Patience); err != nil {
				t.Errorf("after %s: %v", name, err)
			}
		}
		// This is what a stopping gateway waits for.
		fixture.Becomes(t, "active requests", func() int { return g.Stat(`^http.ingress_http.downstream_rq_active$`) }, 1)
		socket.echo()

		for side, matches := range map[string]func(rig.Connection) bool{
			"client's":  func(c rig.Connection) bool { return c.LocalPort == rig.Public },
			"backend's": func(c rig.Connection) bool { return c.RemotePort == fixture.HTTPPort },
		} {
			want := side == "backend's" || g.Envoy != rig.Envoy136 // That one knows no keepalive for a listener.
			fixture.Becomes(t, fmt.Sprintf("keepalive is %t on each %s connection", want, side), func() bool {
				found := slices.DeleteFunc(g.Connections(), func(c rig.Connection) bool { return !matches(c) })
				return len(found) > 0 && !slices.ContainsFunc(found, func(c rig.Connection) bool { return c.Keepalive != want })
			}, true)
		}

		in.Configure(settings{"connection-idle-timeout": "1s"})
		fixture.Becomes(t, "the old listeners' websocket is gone", func() int { return g.Stat(`^http.ingress_http.downstream_rq_active$`) }, 0)
		fixture.NoError(t, rig.AwaitClosed(g.Open(rig.Public, "GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n"), fixture.Patience))
	})
}

// mute sends only the first thing that it is given.
type mute struct {
	net.Conn
	spoken *bool
}

func (m mute) Write(record []byte) (int, error) {
	if *m.spoken {
		return 0, io.ErrClosedPipe
	}
	*m.spoken = true
	return m.Conn.Write(record)
}

func TestSilenceTimeoutFreesARequestFromALostNode(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{retrySwitch: "true", "backend-silence-timeout": "2s"}}, func(t *testing.T, in *rig.Installation) {
		pod, node := in.NewPod(t, nil), in.NewHost(t)
		pod.Serve(node.Listen(t, fixture.HTTPPort))
		in.Expose("app", pod.IP, node.IP)
		in.Serve(in.Route("app", in.To("app")))
		post := request{Host: in.Host("app"), Method: http.MethodPost}
		fixture.Becomes(t, "the pod that answers", func() string { return in.Gateway.Try(post).Echo().Pod.String() }, node.IP.String())
		fixture.NoError(t, node.Vanish())
		for range 2 { // One of them is sent on the connection that was left open.
			in.Gateway.Expect(post, http.StatusOK)
		}
		fixture.Equal(t, "some were retried", in.Gateway.Stat(`/app\.upstream_rq_retry_success$`) > 0, true)
	})
}

func TestSheddingAtTheMemoryLimit(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{retrySwitch: "true"}, Empty: true})
	in.StartController()
	g := in.LaunchGateway(rig.GatewayOptions{MemoryMiB: 150})
	g.AwaitHealthy()
	g.SetReady(true)
	hello(in)
	held, release := holdingRoute(t, in)
	neighbour := request{Host: in.Host("hello")}

	upload := "PUT / HTTP/1.1\r\nHost: " + in.Host("holding") + "\r\nContent-Length: 1000000\r\n\r\n" + strings.Repeat("u", 1_000_000)
	refused := func() int { return g.Stat(`http_downstream_filter_check.shed_load_count$`) }
	for sent := int64(1); refused() == 0; sent++ {
		if sent > 150 {
			t.Fatal("the gateway has taken more than its limit")
		}
		g.Open(rig.Public, upload)
		fixture.Becomes(t, "the upload is held or refused", func() bool { return held.Load() == sent || refused() > 0 }, true)
	}
	contains(t, g.Expect(neighbour, http.StatusServiceUnavailable).Body, "overloaded")
	fixture.NoError(t, g.Live())
	fixture.NoError(t, g.Healthy())
	fixture.NoError(t, g.Raw(rig.Stats, "GET /ready HTTP/1.0\r\n\r\n").Is(http.StatusOK))
	contains(t, g.Expect(request{Port: rig.Stats, Path: "/stats/prometheus?filter=overload"}, http.StatusOK).Body, "envoy_overload_memory_pressure")
	release()
	g.Await(neighbour, http.StatusOK)
}

// endlessRoute serves downloads that never end, in both protocols, and counts those that have begun.
func endlessRoute(t *testing.T, in *rig.Installation) (begun, written *atomic.Int64) {
	begun, written = &atomic.Int64{}, &atomic.Int64{}
	pod := in.NewPod(t, func(w http.ResponseWriter, _ *http.Request) {
		begun.Add(1)
		for block := make([]byte, 64<<10); ; written.Add(1) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	})
	in.Expose("endless", pod.IP)
	in.Apply(in.H2CService("endless-h2"), in.Slice("endless-h2", pod.IP))
	in.Serve(in.Route("endless", in.Path("/h2", "endless-h2", 81), in.To("endless")))
	return begun, written
}

func TestTheKernelKeepsLittleOfAStalledDownload(t *testing.T) {
	const downloads = 10
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		_, written := endlessRoute(t, in)
		in.Controller.Restart() // A gateway that comes back keeps its options.
		rig.AwaitSync(1, in.Controller)
		for _, path := range []string{"/h1", "/h2"} {
			var conns []net.Conn
			for range downloads { // The kernel gives more room to one that has been quick.
				conn := g.Open(rig.Public, "GET "+path+" HTTP/1.1\r\nHost: "+in.Host("endless")+"\r\n\r\n")
				fixture.Must(io.CopyN(io.Discard, conn, 16<<20))
				conns = append(conns, conn)
			}
			last := int64(-1)
			fixture.Becomes(t, "the downloads have stalled", func() bool { before := last; last = written.Load(); return last == before }, true)
			fixture.Eventually(t, func() error { // What is on its way to a client has yet to be acknowledged.
				if each := g.QueuedBytes() / downloads >> 10; each < 50 || each > 700 {
					return fmt.Errorf("the kernel keeps %d KiB for a download from %s", each, path)
				}
				return nil
			})
			for _, conn := range conns {
				fixture.NoError(t, conn.Close())
			}
		}
	})
}

func TestSheddingOnThePodsWholeMemory(t *testing.T) {
	const limitMiB = 199 // It does not run in parallel, since another test has a cgroup too.
	in := cluster.Install(t, rig.Options{Empty: true})
	in.StartController()
	cgroup := rig.NewCgroup(t, limitMiB)
	g := in.LaunchGateway(rig.GatewayOptions{MemoryMiB: limitMiB})
	cgroup.Charge(g)
	g.AwaitHealthy()
	g.SetReady(true)
	hello(in)
	begun, _ := endlessRoute(t, in)

	var conns []net.Conn
	refused := func() int { return g.Stat(`shed_load_count$`) }
	for refused() == 0 && len(conns) < 1000 {
		conns = append(conns, g.Open(rig.Public, "GET / HTTP/1.1\r\nHost: "+in.Host("endless")+"\r\n\r\n"))
		fixture.Becomes(t, "the download has begun or is refused", func() bool { return begun.Load() == int64(len(conns)) || refused() > 0 }, true)
	}
	fixture.Equal(t, "the heap alone is near the limit", g.Stat(`^overload\.memory\.pressure$`) > 70, false)
	fixture.NoError(t, g.Live())
	for _, conn := range conns {
		fixture.NoError(t, conn.Close())
	}
	g.Await(request{Host: in.Host("hello")}, http.StatusOK)
}

func TestConnectionLimitSparesTheCluster(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Empty: true})
	in.StartController()
	g := in.LaunchGateway(rig.GatewayOptions{Edit: strings.NewReplacer("connections: 50000", "connections: 10").Replace})
	g.AwaitHealthy()
	g.SetReady(true)
	var last net.Conn
	for range 11 {
		last = g.Open(rig.Public, "GET / HTTP/1.1\r\nHost: any\r\n\r\n")
	}
	fixture.NoError(t, rig.AwaitClosed(last, fixture.Patience))
	hello(in)
	g.Expect(request{Port: rig.Local, Host: in.LocalHost("hello")}, http.StatusOK)
	fixture.NoError(t, g.Live())
	g.Expect(request{Port: rig.Stats, Path: "/stats"}, http.StatusOK)
}

func TestTheAuthorizerMaySeeMoreThanABuffer(t *testing.T) {
	_, chosen := countingAuthorizer(t)
	chosen["extauthz-max-request-body-bytes"], chosen["retry-max-body-bytes"] = "2Mi", "1Ki"
	onBothLayouts(t, rig.Options{Settings: chosen}, func(_ *testing.T, in *rig.Installation) {
		hello(in)
		in.Serve(annotate(in.Route("retried", in.To("hello-1")), settings{retrySwitch: "true"}))
		for _, host := range []string{in.Host("hello"), strings.ToUpper(in.Host("retried"))} {
			for _, size := range []int{1500 << 10, 5 << 20} {
				for _, http2 := range []bool{false, true} {
					in.Gateway.Expect(request{Host: host, Method: http.MethodPost, Body: strings.Repeat("b", size), HTTP2: http2}, http.StatusOK)
				}
			}
		}
	})
}
