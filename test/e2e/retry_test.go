package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const retrySwitch = "retry-on-upstream-transient-failures"

// outcome sends a request, a POST by default, and returns its status and, in brackets, how often the application saw it.
func (a *faultyApp) outcome(g *rig.Gateway, r request, fault string) string {
	id := rand.Text()
	all := headers{"Id": id, "Fault": fault}
	maps.Copy(all, r.Headers)
	if r.Headers = all; r.Method == "" {
		r.Method = http.MethodPost
	}
	resp := g.Try(r)
	status := fmt.Sprint(resp.Status, resp.Header.Values("Grpc-Status"))
	if resp.Err != nil {
		status = "cut"
	}
	return fmt.Sprintf("%s (%d)", strings.TrimSuffix(status, " []"), a.delivered(id))
}

// faultyRoute serves a Route called app.
func faultyRoute(t *testing.T, in *rig.Installation) *faultyApp {
	app := newFaultyApp()
	in.Expose("app-1", in.NewPod(t, app.ServeHTTP).IP)
	in.Serve(in.Route("app", in.To("app-1")))
	return app
}

func TestRetryTable(t *testing.T) {
	t.Parallel()
	const off, on, safe = 0, 1, 2
	neverDelivered := [3]string{off: "503 (0)", on: "200 (1)", safe: "200 (1)"}
	afterDelivery := [3]string{off: "503 (1)", on: "200 (2)", safe: "503 (1)"}
	always := func(outcome string) [3]string { return [3]string{outcome, outcome, outcome} }
	rows := []struct {
		fault, path string
		want        [3]string
	}{
		{"REFUSED_STREAM", "/frames", neverDelivered},
		{"GOAWAY", "/frames", neverDelivered},
		{"idle close", "/", [3]string{off: "503 (0)", on: "200 (1)", safe: "503 (0)"}},
		{"RST", "/", afterDelivery},
		{"FIN", "/", afterDelivery},
		{"RST_STREAM", "/frames", afterDelivery},
		{"cut", "/", always("cut (1)")},
		{"500", "/", always("500 (1)")},
		{"502", "/", always("502 (1)")},
		{"503", "/", always("503 (1)")},
		{"504", "/", always("504 (1)")},
		{"grpc-status 14", "/", always("200 [14] (1)")},
	}
	modes := [3]settings{on: {retrySwitch: "true"}, safe: {retrySwitch: "true", "retry-non-idempotent-requests": "false"}}
	for mode, name := range []string{"off", "on", "safe"} {
		t.Run(name, func(t *testing.T) {
			onBothLayouts(t, rig.Options{Settings: modes[mode]}, func(t *testing.T, in *rig.Installation) {
				app, framesIP := newFaultyApp(), in.NewAddress()
				pod := in.NewPod(t, app.ServeHTTP)
				go app.serveFrames(rig.Listen(t, framesIP, fixture.H2CPort))
				in.Apply(in.H2CService("frames"), in.Slice("frames", framesIP))
				in.Expose("app", pod.IP)
				in.Serve(in.Route("app", in.Path("/frames", "frames", 81), in.To("app")))

				for _, row := range rows {
					r := request{Host: in.Host("app"), Path: row.path}
					fixture.Equal(t, "before "+row.fault, app.outcome(in.Gateway, r, ""), "200 (1)") // Leaves an idle connection.
					fixture.Equal(t, row.fault, app.outcome(in.Gateway, r, row.fault), row.want[mode])
				}
				for method, want := range map[string]string{http.MethodPatch: afterDelivery[mode], http.MethodPut: afterDelivery[min(mode, on)]} {
					fixture.Equal(t, "RST of "+method, app.outcome(in.Gateway, request{Host: in.Host("app"), Method: method}, "RST"), want)
				}

				// Round robin sends one of any two requests to the bad pod.
				for name, bad := range map[string]netip.Addr{"refused": in.NewAddress(), "hanging": hangingPod(t)} {
					in.Expose(name, pod.IP)
					in.Serve(in.Route(name, in.To(name)))
					in.Expose(name, pod.IP, bad)
					fixture.Becomes(t, "the pods", func() int { return in.Gateway.Stat("/" + name + `\.membership_total`) }, 2)
					r := request{Host: in.Host(name)}
					outcomes := []string{app.outcome(in.Gateway, r, ""), app.outcome(in.Gateway, r, "")}
					fixture.Equal(t, "connect "+name, slices.Min(outcomes)+", "+slices.Max(outcomes), "200 (1), "+neverDelivered[mode])
					fixture.Equal(t, "a connect failed", in.Gateway.Stat("/"+name+`\.upstream_cx_connect_fail`) > 0, true)
				}
			})
		})
	}
}

func TestRetryLosesNoneOfTenThousand(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{retrySwitch: "true", "enable-service-access-logging": "false"}}, func(t *testing.T, in *rig.Installation) {
		app := newFaultyApp()
		dead, first, second := in.NewAddress(), in.NewPod(t, app.ServeHTTP).IP, in.NewPod(t, app.ServeHTTP).IP
		for name, pods := range map[string][]netip.Addr{"two": {dead, first}, "three": {dead, first, second}} {
			in.Expose(name, pods...)
			in.Serve(in.Route(name, in.To(name)))
			var next, failed atomic.Int32
			var clients sync.WaitGroup
			for range 128 {
				clients.Go(func() {
					for i := next.Add(1); i <= 10_000; i = next.Add(1) {
						fault, want := "", "200 (1)"
						if i%10 == 0 {
							fault, want = "RST", "200 (2)"
						}
						if app.outcome(in.Gateway, request{Host: in.Host(name)}, fault) != want {
							failed.Add(1)
						}
					}
				})
			}
			clients.Wait()
			fixture.Equal(t, "failures with one pod of "+name+" dead", failed.Load(), 0)
		}
	})
}

func TestRetrySwitchIsLive(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		app, g := faultyRoute(t, in), in.Gateway
		load, socket := loadOn(t, in.Host("app"), g), openWebsocket(t, in, streamsRoute(t, in, "socket"), rig.Public)
		const changes = `listener_(modified|removed)|cluster_modified`
		before := g.Stat(changes)
		reset := func() string { return app.outcome(g, request{Host: in.Host("app")}, "RST") }

		in.Configure(settings{retrySwitch: " True "})
		fixture.Becomes(t, "with the switch on", reset, "200 (2)")
		in.Configure(settings{retrySwitch: "false"})
		fixture.Becomes(t, "with the switch off", reset, "503 (1)")

		load.Stop()
		socket.echo()
		fixture.Equal(t, "changes to listeners and clusters", g.Stat(changes), before)
	})
}

func TestRetryLimits(t *testing.T) {
	opts := rig.Options{Settings: settings{retrySwitch: "true", "retry-attempts": "5", "retry-max-body-bytes": "2Mi"}}
	onBothLayouts(t, opts, func(t *testing.T, in *rig.Installation) {
		app := faultyRoute(t, in)
		for _, http2 := range []bool{false, true} {
			for size, want := range map[int]string{2 << 20: "200 (2)", 2<<20 + 1: "503 (1)"} {
				r := request{Host: in.Host("app"), Body: strings.Repeat("x", size), HTTP2: http2}
				fixture.Equal(t, fmt.Sprintf("%d bytes, HTTP/2 %t", size, http2), app.outcome(in.Gateway, r, "RST"), want)
			}
		}

		var tries atomic.Int32
		in.Expose("broken", in.NewPod(t, func(_ http.ResponseWriter, r *http.Request) { tries.Add(1); rig.Reset(r) }).IP)
		in.Serve(in.Route("broken", in.To("broken")))
		in.Gateway.Expect(request{Host: in.Host("broken")}, http.StatusServiceUnavailable)
		fixture.Equal(t, "tries", tries.Load(), 6)
	})
}

func TestNoHeaderGetsAStatusRetried(t *testing.T) {
	steering := headers{
		"X-Envoy-Retry-On": "5xx,gateway-error,retriable-status-codes", "X-Envoy-Max-Retries": "3",
		"x-envoy-retriable-status-codes": "503", "X-Envoy-Retry-Grpc-On": "unavailable", "X-Envoy-Internal": "true",
	}
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		app := faultyRoute(t, in)
		path := in.To("app-1")
		path.AppendHeaders, path.Splits[0].AppendHeaders = steering, steering
		in.Serve(in.Route("appended", path), annotate(in.Route("retried", path), settings{retrySwitch: "true"}))
		fromClient := maps.Clone(steering)
		fromClient["X-Forwarded-For"] = "10.0.0.9"

		for _, useRemote := range []bool{false, true} {
			in.Configure(settings{"use-remote-address": fmt.Sprint(useRemote)})
			fixture.Becomes(t, "the connection is believed", func() bool {
				in.Gateway.Reconnect()
				return strings.Contains(in.Gateway.Fetch(rig.Admin, "/config_dump?resource=dynamic_listeners"), `"use_remote_address": true`)
			}, useRemote)
			for _, name := range []string{"app", "appended", "retried"} {
				for _, port := range []uint16{rig.Public, rig.Local} {
					for _, sent := range []headers{steering, fromClient} {
						r := request{Port: port, Host: in.Host(name), Headers: sent}
						fixture.Equal(t, "503 through "+name, app.outcome(in.Gateway, r, "503"), "503 (1)")
						fixture.Equal(t, "gRPC's 14 through "+name, app.outcome(in.Gateway, r, "grpc-status 14"), "200 [14] (1)")
					}
				}
			}
		}
	})
}
