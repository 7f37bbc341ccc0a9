package bench

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// transferred is how many bytes of a body the backend has read, and the client.
type transferred struct{ up, down int64 }

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

// transfer has no time limit, and keeps neither body in memory.
func transfer(b *testing.B, g *rig.Gateway, r rig.Request, uploadBytes int64) (got transferred) {
	transport := &http.Transport{DialContext: g.DialContext, Protocols: &http.Protocols{}, ReadBufferSize: 256 << 10}
	transport.Protocols.SetHTTP1(!r.HTTP2)
	transport.Protocols.SetUnencryptedHTTP2(r.HTTP2)
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(fixture.Must(http.NewRequest(http.MethodPut, "http://"+r.Host+":8080"+r.Path, io.LimitReader(zeros{}, uploadBytes))))
	if err == nil {
		defer resp.Body.Close()
		got.up, _ = strconv.ParseInt(resp.Header.Get("Read"), 10, 64)
		got.down, err = discard(resp.Body)
	}
	if err != nil {
		b.Error(err)
	}
	return got
}

// discard reads in larger pieces than io.Discard does, or it would be what the benchmark measures.
func discard(from io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{io.Discard}, from, make([]byte, 256<<10))
}

// BenchmarkThroughput compares our gateway with the one that `make bench-edge` puts in bin/released. The two run at once
// on one core, which they keep busy, so that the machine's noise hits them alike.
func BenchmarkThroughput(b *testing.B) {
	const size = 128 * mebibyte
	pod := cluster.NewPod(b, func(w http.ResponseWriter, r *http.Request) {
		read, _ := discard(r.Body)
		w.Header().Set("Read", strconv.FormatInt(read, 10))
		if r.URL.Path == "/download" {
			download(size)(w, r)
		}
	})
	var both [2]*rig.Installation
	for i, opts := range []rig.Options{{Binary: rig.Repository("bin", "released", "kourier"), Manifests: rig.Repository("bin", "released", "config")}, {Binary: *binary}} {
		opts.Layout = layout()
		in := cluster.Install(b, opts)
		in.Expose("http1", pod.IP)
		in.Apply(in.H2CService("http2"), in.Slice("http2", pod.IP))
		in.Serve(in.Route("http1", in.To("http1")), in.Route("http2", in.Path("", "http2", 81)))
		pin(in.Gateway.Pid)
		both[i] = in
	}

	for _, protocols := range []string{"http1-to-http1", "http2-to-http1", "http2-to-http2"} {
		client, service, _ := strings.Cut(protocols, "-to-")
		request := func(in *rig.Installation, path string) rig.Request {
			return rig.Request{Host: in.Host(service), Path: path, HTTP2: client == "http2"}
		}
		b.Run(protocols+"/small", func(b *testing.B) {
			sideBySide(b, both, func(in *rig.Installation) {
				atOnce(b, 0, 5000, func(int) error { return in.Gateway.Try(request(in, "/")).Is(http.StatusOK) })
			})
		})
		b.Run(protocols+"/download", func(b *testing.B) {
			sideBySide(b, both, func(in *rig.Installation) {
				fixture.Equal(b, "bytes", transfer(b, in.Gateway, request(in, "/download"), 0), transferred{down: size})
			})
		})
		b.Run(protocols+"/upload", func(b *testing.B) {
			sideBySide(b, both, func(in *rig.Installation) {
				fixture.Equal(b, "bytes", transfer(b, in.Gateway, request(in, "/"), size), transferred{up: size})
			})
		})
	}
}

// sideBySide reports ours against the release's: the work done in a second, and in a second of the gateway's CPU.
func sideBySide(b *testing.B, both [2]*rig.Installation, work func(*rig.Installation)) {
	var byClock, byCPU []float64
	for range 15 {
		var elapsed, used [2]time.Duration
		var running sync.WaitGroup
		for i, in := range both {
			running.Go(func() {
				before := in.Gateway.CPU()
				elapsed[i] = timed(func() { work(in) })
				used[i] = in.Gateway.CPU() - before
			})
		}
		running.Wait()
		byClock, byCPU = append(byClock, float64(elapsed[0])/float64(elapsed[1])), append(byCPU, float64(used[0])/float64(used[1]))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(byClock), "throughput/released")
	b.ReportMetric(median(byCPU), "per-CPU/released")
}
