package e2e

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// faultyApp commits the fault that a request names, the first time that it meets the request's id.
type faultyApp struct {
	mu                   sync.Mutex
	arrivals, deliveries map[string]int
}

func newFaultyApp() *faultyApp {
	return &faultyApp{arrivals: map[string]int{}, deliveries: map[string]int{}}
}

// arrive returns the fault to commit now, and counts a delivery unless the fault comes before one.
func (a *faultyApp) arrive(id, fault string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.arrivals[id]++; a.arrivals[id] > 1 {
		fault = ""
	}
	if fault != "idle close" && fault != "REFUSED_STREAM" && fault != "GOAWAY" {
		a.deliveries[id]++
	}
	return fault
}

func (a *faultyApp) delivered(id string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deliveries[id]
}

func (a *faultyApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fault := a.arrive(r.Header.Get("Id"), r.Header.Get("Fault"))
	if fault != "idle close" {
		_, _ = io.Copy(io.Discard, r.Body)
	}
	switch fault {
	case "":
	case "RST":
		rig.Reset(r)
	case "FIN", "idle close":
		panic(http.ErrAbortHandler)
	case "cut":
		w.Header().Set("Content-Length", "100")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case "grpc-status 14":
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "14")
	default:
		w.WriteHeader(fixture.Must(strconv.Atoi(fault)))
	}
}

// serveFrames is an h2c server that can send the frames which Go's will not.
func (a *faultyApp) serveFrames(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			framer := http2.NewFramer(conn, conn)
			framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			_ = framer.WriteSettings()
			for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
				a.answerFrame(framer, frame)
			}
		}()
	}
}

func (a *faultyApp) answerFrame(framer *http2.Framer, frame http2.Frame) {
	if settings, ok := frame.(*http2.SettingsFrame); ok && !settings.IsAck() {
		_ = framer.WriteSettingsAck()
	}
	request, ok := frame.(*http2.MetaHeadersFrame)
	if !ok {
		return
	}
	fields := map[string]string{}
	for _, field := range request.Fields {
		fields[field.Name] = field.Value
	}
	const status200 = 0x88 // In HPACK's static table.
	switch stream := request.StreamID; a.arrive(fields["id"], fields["fault"]) {
	case "REFUSED_STREAM":
		_ = framer.WriteRSTStream(stream, http2.ErrCodeRefusedStream)
	case "GOAWAY":
		_ = framer.WriteGoAway(max(stream, 2)-2, http2.ErrCodeNo, nil)
	case "RST_STREAM":
		_ = framer.WriteRSTStream(stream, http2.ErrCodeInternal)
	default:
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
	}
}

// hangingPod returns an address whose accept queue is full, so that a connect gets no answer.
func hangingPod(t *testing.T) netip.Addr {
	address := cluster.NewAddress()
	socket := fixture.Must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	fixture.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: address.As4(), Port: fixture.HTTPPort}))
	fixture.NoError(t, syscall.Listen(socket, 0))
	filler := fixture.Must(net.Dial("tcp", netip.AddrPortFrom(address, fixture.HTTPPort).String()))
	t.Cleanup(func() { _, _ = filler.Close(), syscall.Close(socket) })
	return address
}
