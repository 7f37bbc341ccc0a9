package bench

import (
	"io"
	"net/http"
	"strconv"
	"testing"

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

// BenchmarkTransfers reports the speed of 1 GiB in each direction, in each protocol.
func BenchmarkTransfers(b *testing.B) {
	const size, rounds = 1024 * mebibyte, 5
	in := cluster.Install(b, rig.Options{Binary: *binary, Layout: layout()})
	pod := in.NewPod(b, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = discard(r.Body); r.URL.Path == "/down" {
			download(size)(w, r)
		}
	})
	in.Expose("http1", pod.IP)
	in.Apply(in.H2CService("http2"), in.Slice("http2", pod.IP))
	in.Serve(in.Route("http1", in.To("http1")), in.Route("http2", in.Path("", "http2", 81)))
	for _, service := range []string{"http1", "http2"} {
		for path, upload := range map[string]int64{"down": 0, "up": size} {
			var speeds []float64
			for range rounds {
				took := timed(func() {
					transfer(b, in.Gateway, rig.Request{Host: in.Host(service), Path: "/" + path, HTTP2: service == "http2"}, upload)
				})
				speeds = append(speeds, size/mebibyte/took.Seconds())
			}
			b.ReportMetric(median(speeds), "MiB/s-"+path+"-"+service)
		}
	}
}
