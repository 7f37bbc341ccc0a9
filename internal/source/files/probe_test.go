package files

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kourier/kourier/test/fixture"
)

const ms = time.Millisecond

func endlessTurns() <-chan struct{} {
	turns := make(chan struct{})
	close(turns)
	return turns
}

func TestProbesThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"failureThreshold: 3":                   "failureThreshold needs a periodSeconds",
		"{periodSeconds: 0, timeoutSeconds: 1}": "timeoutSeconds needs a periodSeconds",
		"exec: {command: [ls]}":                 "want one of httpGet, tcpSocket and grpc",
		"{httpGet: {}, tcpSocket: {}}":          "want one of httpGet, tcpSocket and grpc",
		"periodSeconds: -1":                     "cannot be negative",
		"httpGet: {scheme: FTP}":                "scheme",
		"httpGet: {path: /%zz}":                 "path",
		"period: 1":                             `unknown field "period"`,
	} {
		if _, err := parseEndpointProbe(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestProbePort(t *testing.T) {
	for text, want := range map[string]intstr.IntOrString{
		"":                           intstr.FromInt32(0),
		"httpGet: {port: admin}":     intstr.FromString("admin"),
		`{"tcpSocket":{"port":"9"}}`: intstr.FromInt32(9),
		"grpc: {port: 9}":            intstr.FromInt32(9),
	} {
		if got := fixture.Must(parseEndpointProbe(text)).port(); got != want {
			t.Errorf("%q: got %#v, want %#v", text, got, want)
		}
	}
}

// timeline runs a probe on synctest's clock, and returns its reports as "+time" for ready and "-time" for not.
// The clock stands still during real I/O, so the endpoint must keep no connection open.
func timeline(t *testing.T, text string, endpoint netip.AddrPort, length time.Duration, afterReport func()) string {
	var reports []string
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), length+ms)
		defer cancel()
		started := time.Now()
		fixture.Must(parseEndpointProbe(text)).watch(ctx, endpoint, endlessTurns(), func(err error) {
			reports = append(reports, map[bool]string{true: "+", false: "-"}[err == nil]+time.Since(started).String())
			afterReport()
		})
	})
	return strings.Join(reports, " ")
}

func TestProbeSchedule(t *testing.T) {
	// Each try takes the next of the answers, and the last is repeated.
	for name, tc := range map[string]struct{ settings, answers, want string }{
		"no period means every 50 ms":    {"", "---+", "-0s +150ms"},
		"so does a period of 0":          {"periodSeconds: 0", "---+", "-0s +150ms"},
		"a ready endpoint leaves":        {"", "++-+", "+0s -2s +2.05s"},
		"passes must be consecutive":     {"successThreshold: 3", "++-+", "-100ms +250ms"},
		"an initial delay":               {"initialDelaySeconds: 2", "+", "+2s"},
		"a stated period":                {"periodSeconds: 2", "--+", "-0s +4s"},
		"three failures by default":      {"periodSeconds: 1", "+-", "+0s -3s"},
		"failures must be consecutive":   {"periodSeconds: 1", "+--+-", "+0s -6s"},
		"a stated failure threshold":     {"periodSeconds: 1, failureThreshold: 1", "+-+", "+0s -1s +2s"},
		"passes count anew after a fall": {"periodSeconds: 1, successThreshold: 2", "++---+", "+1s -4s +6s"},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int32
			app := fixture.Serve(t, nil, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Connection", "close")
				if tc.answers[min(int(tries.Add(1)), len(tc.answers))-1] == '-' {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			}))
			if got := timeline(t, "{httpGet: {}, "+tc.settings+"}", app.Address, 7*time.Second, func() {}); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func listen(t *testing.T) (net.Listener, netip.AddrPort) {
	socket := fixture.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = socket.Close() })
	return socket, netip.MustParseAddrPort(socket.Addr().String())
}

func TestTCPProbe(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "+0s -1s",
		"{tcpSocket: {}, successThreshold: 2}": "+50ms -1.05s",
	} {
		socket, address := listen(t)
		if got := timeline(t, text, address, 1050*ms, func() { _ = socket.Close() }); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestGRPCProbe(t *testing.T) {
	socket, address := listen(t)
	app, status := grpc.NewServer(), health.NewServer()
	status.SetServingStatus("app", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(app, status)
	go func() { _ = app.Serve(socket) }()
	defer app.Stop()

	if got := timeline(t, "grpc: {service: app}", address, 100*ms, status.Resume); got != "-0s +50ms" {
		t.Errorf("got %q", got)
	}
}

// runProbe runs a probe on the real clock until the test ends.
func runProbe(t *testing.T, text string, endpoint netip.AddrPort) <-chan error {
	reports, probe := make(chan error, 100), fixture.Must(parseEndpointProbe(text))
	var running sync.WaitGroup
	running.Go(func() { probe.watch(t.Context(), endpoint, endlessTurns(), func(err error) { reports <- err }) })
	t.Cleanup(running.Wait)
	return reports
}

func TestHTTPProbeKeepsItsConnection(t *testing.T) {
	for scheme, config := range map[string]*tls.Config{"HTTP": nil, "HTTPS": {Certificates: fixture.NewCertificate("app").Pair()}} {
		t.Run(scheme, func(t *testing.T) {
			app := fixture.Serve(t, config, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.String() != "/ready?deep=1" || r.Host != "app" || !slices.Equal(r.Header.Values("Token"), []string{"a", "b"}) {
					w.WriteHeader(http.StatusBadRequest)
				}
				_, _ = fmt.Fprint(w, strings.Repeat("a long body ", 1000))
			}))
			const headers = "[{name: host, value: app}, {name: token, value: a}, {name: token, value: b}]"
			text := fmt.Sprintf(`{httpGet: {scheme: %s, path: "ready?deep=1", httpHeaders: %s}, successThreshold: 3}`, scheme, headers)
			if err := fixture.Receive(t, runProbe(t, text, app.Address)); err != nil || app.Opened.Load() != 1 {
				t.Errorf("got %v, over %d connections", err, app.Opened.Load())
			}
		})
	}
}

func TestHTTPProbeTimesOut(t *testing.T) {
	_, silent := listen(t)
	if err := fixture.Receive(t, runProbe(t, "{httpGet: {}, periodSeconds: 10}", silent)); err == nil {
		t.Error("an endpoint that accepts connections but never answers is ready")
	}
}
