package e2e

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// awaitLogged repeats a request until the gateway's log has some text.
func awaitLogged(t *testing.T, g *rig.Gateway, r request, text string) {
	t.Helper()
	r.Close = true
	fixture.Becomes(t, "the log has "+text, func() bool {
		g.Reconnect()
		g.Try(r)
		return strings.Contains(g.Log(), text)
	}, true)
}

func TestAccessLog(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		app, g, host := faultyRoute(t, in), in.Gateway, in.Host("app")
		in.Apply(in.ExternalName("app", in.LocalGateway()))
		in.Serve(in.DomainMapping("shop.test", "app"))
		awaitLogged(t, g, request{Host: host, Path: "/usual"}, `"GET /usual HTTP/1.1" 200`)
		in.Configure(settings{"service-access-log-template": "custom %REQ(:PATH)% end\n"})
		awaitLogged(t, g, request{Host: host, Path: "/path"}, "custom /path end\n")

		in.Configure(settings{"service-access-log-format": "JSON", retrySwitch: "true"})
		awaitLogged(t, g, request{Host: host}, `"attempts"`)
		awaitDrained(t, in)
		app.outcome(g, request{Host: host, Path: `/retried?"%REQ(x)%`, Close: true}, "RST")
		g.AwaitLog(t, "/retried")
		var entry struct {
			Ingress, Revision, Path string
			Attempts                int
			Flags                   string `json:"response_flags"`
		}
		for line := range strings.Lines(g.Log()) {
			if strings.Contains(line, "/retried") {
				fixture.NoError(t, json.Unmarshal([]byte(line), &entry))
			}
		}
		fixture.Equal(t, "the entry", fmt.Sprint(entry), fmt.Sprintf(`{%s/app app-1 /retried?"%%REQ(x)%% 2 -}`, in.Namespace))

		in.Configure(settings{"service-access-log-template": "errors %REQ(:PATH)%", "service-access-log-errors-only": "yes"})
		awaitLogged(t, g, request{Host: "unknown", Path: "/first"}, "errors /first\n")
		g.Expect(request{Host: host, Path: "/unlogged"}, http.StatusOK)
		awaitLogged(t, g, request{Host: "unknown", Path: "/second"}, "errors /second\n")

		in.Configure(settings{"enable-service-access-logging": "False", "disable-envoy-server-header": "true"})
		fixture.Becomes(t, "the server header", func() string { return g.Await(request{Host: host}, http.StatusOK).Header.Get("Server") }, "")
		g.Expect(request{Host: "unknown", Path: "/unlogged"}, http.StatusNotFound)
		in.Configure(settings{"service-access-log-template": "last"})
		awaitLogged(t, g, request{Host: host}, "last\n")
		for _, unwanted := range []string{"/unlogged", "/healthz", "/ready"} {
			fixture.Equal(t, "the log has "+unwanted, strings.Contains(g.Log(), unwanted), false)
		}
	})
}

// viaProxyProtocol returns the X-Forwarded-For that the application gets for a client at 192.0.2.7.
func viaProxyProtocol(g *rig.Gateway, port uint16, host string) string {
	conn := fixture.Must(net.Dial("tcp", g.At(port)))
	defer conn.Close()
	_, _ = io.WriteString(conn, "PROXY TCP4 192.0.2.7 192.0.2.8 1111 80\r\n")
	if port == rig.PublicTLS {
		conn = tls.Client(conn, &tls.Config{ServerName: host, InsecureSkipVerify: true})
	}
	_, _ = fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return rig.Response{Body: string(body)}.Echo().Header.Get("X-Forwarded-For")
}

func TestClientAddress(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		ing, _ := hello(in)
		g, host := in.Gateway, in.Host("hello")
		seen := func() string {
			sent := g.Await(request{Host: host, Headers: headers{"X-Forwarded-For": "192.0.2.1"}}, http.StatusOK).Echo().Header
			return sent.Get("X-Forwarded-For") + " from " + sent.Get("X-Envoy-External-Address")
		}
		fixture.Equal(t, "by default", seen(), rig.NodeIP+" from "+rig.NodeIP)
		in.Configure(settings{"use-remote-address": "false"})
		fixture.Becomes(t, "without use-remote-address", seen, "192.0.2.1 from ")
		in.Configure(settings{"use-remote-address": "true", "trusted-hops-count": "1"})
		fixture.Becomes(t, "with one trusted hop", seen, "192.0.2.1,"+rig.NodeIP+" from 192.0.2.1")

		in.Configure(settings{"enable-proxy-protocol": "true"})
		fixture.Becomes(t, "by PROXY protocol", func() string { return viaProxyProtocol(g, rig.Public, host) }, "192.0.2.7")
		in.Apply(in.Secret("both", fixture.NewCertificate(host, in.LocalHost("hello"))))
		ing.Spec.TLS = in.TLS("both", host, in.LocalHost("hello"))
		in.Serve(ing)
		fixture.Equal(t, "by PROXY protocol and TLS", viaProxyProtocol(g, rig.PublicTLS, host), "192.0.2.7")
		g.Expect(request{Port: rig.LocalTLS, Host: in.LocalHost("hello")}, http.StatusOK)
		g.Expect(request{Port: rig.Local, Host: in.LocalHost("hello")}, http.StatusOK)
	})
}

func TestIdleTimeoutAndNeverRedirect(t *testing.T) {
	opts := rig.Options{Settings: settings{"stream-idle-timeout": "2s"}, Env: []string{"KOURIER_HTTPOPTION_DISABLED=", "PROBE_MAX_RETRY_DELAY_SECONDS=2", "KUBE_API_QPS=200", "KUBE_API_BURST=200"}}
	onBothLayouts(t, opts, func(t *testing.T, in *rig.Installation) {
		in.Expose("silent", in.NewPod(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).IP)
		ing := in.Route("silent", in.To("silent"))
		ing.Spec.HTTPOption = v1alpha1.HTTPOptionRedirected
		in.Serve(ing)
		fixture.Equal(t, "the answer", in.Gateway.Try(request{Host: in.Host("silent")}).Body, "stream timeout")
	})
}

func TestListenAddresses(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		listening := func() (addresses string) {
			for _, address := range []string{"127.0.0.1", "[::1]"} {
				client := http.Client{Transport: &http.Transport{DialContext: in.Gateway.Dial, DisableKeepAlives: true}}
				req := fixture.Must(http.NewRequest(http.MethodGet, "http://"+address+":8080", http.NoBody))
				req.Host = in.Host("hello")
				if resp, err := client.Do(req); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
					addresses += address
				}
			}
			return addresses
		}
		fixture.Equal(t, "by default", listening(), "127.0.0.1")
		in.Configure(settings{"listen-ip-addresses": "0.0.0.0, ::,"})
		fixture.Becomes(t, "dual stack", listening, "127.0.0.1[::1]")
		in.Configure(settings{"listen-ip-addresses": "::"})
		fixture.Becomes(t, "IPv6 only", listening, "[::1]")
	})
}

func TestBadSettingsFallBack(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"service-access-log-template": "good %REQ(:PATH)%"}}, func(t *testing.T, in *rig.Installation) {
		in.ExpectRejections = true
		hello(in)
		certificate := fixture.NewCertificate("default")
		in.Apply(in.System.Secret("default", certificate))
		in.Configure(settings{
			"service-access-log-template": "%NO_SUCH_FIELD%", "cipher-suites": "NO-SUCH-CIPHER", "listen-ip-addresses": "192.0.2.1",
			"stream-idle-timeout": "soon", "retry-atempts": "2", "certs-secret-name": "default", "disable-envoy-server-header": "true",
		})
		recovers := func(g *rig.Gateway, logged string) {
			t.Helper()
			fixture.Becomes(t, "invalid settings", func() int { return len(in.Controller.Status().InvalidSettings) }, 5)
			g.AwaitHealthy()
			awaitCertificate(t, g, rig.PublicTLS, "any", certificate)
			fixture.Becomes(t, "the server header", func() string { return g.Await(request{Host: in.Host("hello")}, http.StatusOK).Header.Get("Server") }, "")
			awaitLogged(t, g, request{Host: in.Host("hello"), Path: "/after"}, logged)
			rig.AwaitSync(1, in.Controller)
		}
		recovers(in.Gateway, "good /after")
		contains(t, in.Controller.Log(), "nearest known one is retry-attempts", "NO_SUCH_FIELD")

		// A restart forgets the last good values, under a running gateway and before a new one.
		in.Controller.Restart()
		recovers(in.Gateway, `"GET /after`)
		in.Gateway.Stop()
		in.Controller.Restart()
		recovers(in.LaunchGateway(rig.GatewayOptions{}), `"GET /after`)
	})
}

func TestKnativeConfigMaps(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		c := in.Controller
		in.Apply(in.System.ConfigMap("config-logging", settings{"loglevel.net-kourier-controller": "debug"}))
		c.AwaitLog(t, "from info to debug")
		profiling := func() bool { return strings.Contains(c.Fetch(8008, "/debug/pprof/"), "goroutine") }
		fixture.Equal(t, "profiling", profiling(), true)
		in.Apply(in.System.ConfigMap("config-observability", nil))
		fixture.Becomes(t, "profiling", profiling, false)
	})
}
