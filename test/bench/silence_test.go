package bench

import (
	"io"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// The node's pod stays among the endpoints, as it does for the first 40 s or more in a cluster.
func BenchmarkSiegeLostNode(b *testing.B) {
	in := cluster.Install(b, rig.Options{Layout: layout(), Settings: map[string]string{
		"retry-on-upstream-transient-failures": "true", "backend-silence-timeout": "30s",
	}})
	// Some requests are then waiting for an answer, and others are sent on connections that were idle.
	pod := in.NewPod(b, func(http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) })
	node := in.NewHost(b)
	pod.Serve(node.Listen(b, fixture.HTTPPort))
	pod.Serve(node.Listen(b, fixture.H2CPort))
	in.Expose("http1", pod.IP, node.IP)
	in.Apply(in.H2CService("http2"), in.Slice("http2", pod.IP, node.IP))
	in.Serve(in.Route("http1", in.To("http1")), in.Route("http2", in.Path("", "http2", 81)))

	var mu sync.Mutex
	var longest time.Duration
	var loads []*rig.Load
	for _, service := range []string{"http1", "http2"} {
		loads = append(loads, rig.StartLoad(b, 32, 200*time.Millisecond, func() (err error) {
			took := timed(func() {
				err = in.Gateway.Try(rig.Request{Host: in.Host(service), Method: http.MethodPost}).Is(http.StatusOK)
			})
			mu.Lock()
			defer mu.Unlock()
			longest = max(longest, took)
			return err
		}))
	}
	loads[0].AwaitMore(300)
	fixture.NoError(b, node.Vanish())
	for _, load := range loads {
		for range 10 {
			load.AwaitMore(300)
		}
	}
	for _, load := range loads {
		load.Stop()
	}
	b.ReportMetric(longest.Seconds(), "s-longest")
}

// What must outlast the default timeouts and keepalives takes real time, so the backend sleeps.
func BenchmarkSiegeSparesTheSlow(b *testing.B) {
	const uploadBytes, downloadBytes = 256 * mebibyte, 1024 * mebibyte
	s := besiege(b, map[string]string{"retry-on-upstream-transient-failures": "true"}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/cold-start":
			time.Sleep(90 * time.Second)
			read, _ := io.Copy(io.Discard, r.Body)
			w.Header().Set("Read", strconv.FormatInt(read, 10))
		case "/silent":
			_, _ = w.Write([]byte("a"))
			w.(http.Flusher).Flush()
			time.Sleep(2 * time.Minute)
			_, _ = w.Write([]byte("b"))
		default:
			download(downloadBytes)(w, r)
		}
	})
	var running sync.WaitGroup
	for _, service := range []string{"http1", "http2"} {
		for _, http2 := range []bool{false, true} {
			for path, want := range map[string]transferred{"/cold-start": {up: uploadBytes}, "/silent": {down: 2}, "/download": {down: downloadBytes}} {
				running.Go(func() {
					got := transfer(b, s.Gateway, rig.Request{Host: s.Host(service), Path: path, HTTP2: http2}, want.up)
					fixture.Equal(b, service+path, got, want)
				})
			}
		}
	}
	running.Wait()
	s.report(false)
}
