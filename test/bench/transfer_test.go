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
