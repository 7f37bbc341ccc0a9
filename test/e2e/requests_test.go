package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// streamPaths lead to a streamsPod, apart from those under /app and /plain, which lead to the Service app-1.
func streamPaths(t *testing.T, in *rig.Installation) []v1alpha1.HTTPIngressPath {
	pod := streamsPod(t)
	in.Expose("streams", pod.IP)
	in.Apply(in.H2CService("streams-h2"), in.Slice("streams-h2", pod.IP))
	return []v1alpha1.HTTPIngressPath{in.Path("/app", "app-1", 80), in.Path("/plain", "app-1", 80), in.Path("/grpc.", "streams-h2", 81), in.To("streams")}
}

func TestMaxRequestBody(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, begun, whole := in.Gateway, make(chan struct{}, 1), make(chan bool, 1)
		in.Expose("app-1", in.NewPod(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.ContentLength >= 0 {
				_, _ = io.Copy(io.Discard, r.Body)
				return
			}
			_, _ = r.Body.Read(make([]byte, 1))
			begun <- struct{}{}
			_, err := io.Copy(io.Discard, r.Body)
			whole <- err == nil
		}).IP)
		w := serveEveryWay(in, settings{"max-request-body": "1ki", "cors-allow-origins": "*", retrySwitch: "true"}, streamPaths(t, in)...)
		// The second chunk is sent only when the pod has the first, which a gateway that buffers would never let happen.
		upload := func(r request, size int, extra string) int {
			conn := g.Open(rig.Public, fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\n%sTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", r.Path, r.Host, extra))
			fixture.Receive(t, begun)
			_, _ = fmt.Fprintf(conn, "%x\r\n%s\r\n0\r\n\r\n", size-1, strings.Repeat("a", size-1))
			status := rig.ReadResponse(conn).Status
			fixture.Equal(t, "the pod got a whole body", fixture.Receive(t, whole), status == http.StatusOK)
			return status
		}
		undeclared := map[bool]int{false: http.StatusRequestEntityTooLarge, true: http.StatusOK}[g.OldEnvoy()]
		for _, r := range w.with {
			r.Method, r.Body = http.MethodPost, strings.Repeat("a", 1024)
			g.Expect(r, http.StatusOK)
			refused := g.Raw(rig.Public, fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nOrigin: https://a.test\r\nContent-Length: 1025\r\n\r\n", r.Path, r.Host))
			fixture.Equal(t, "the answer before any of the body", fmt.Sprint(refused.Status, " ", refused.Body), "413 request body too large for max-request-body")
			wantHeaders(t, r, refused, headers{"Access-Control-Allow-Origin": "https://a.test"})
			fixture.Equal(t, "a stream of the largest size to "+r.Host, upload(r, 1024, ""), http.StatusOK)
			fixture.Equal(t, "a larger stream to "+r.Host, upload(r, 1025, ""), undeclared)
		}
		fixture.Equal(t, "a stream that only mentions a websocket", upload(w.with[0], 1025, "Upgrade: websocket\r\n"), undeclared)
		for _, r := range w.without {
			r.Method, r.Body = http.MethodPost, strings.Repeat("a", 1025)
			g.Expect(r, http.StatusOK)
			fixture.Equal(t, "a larger stream to "+r.Host, upload(r, 1025, ""), http.StatusOK)
		}

		converse(t, g, "mapped.test")
		s := openWebsocket(t, in, "mapped.test", rig.Public)
		fixture.NoError(t, s.WriteMessage(websocket.TextMessage, make([]byte, 4096)))
		_, message, err := s.ReadMessage()
		fixture.NoError(t, err)
		fixture.Equal(t, "the size of the websocket's answer", len(message), 4096)
	})
}

func TestTheStatusSaysWhileAGatewayCannotCountBodies(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{})
	plain, _ := hello(in)
	limited, mapping := annotate(in.Route("app", in.To("hello-1")), settings{"max-request-body": "1Mi"}), mappingTo(in, "mapped.test", "app")
	in.Serve(limited, mapping)
	notices := func() (all string) {
		for _, ing := range []*v1alpha1.Ingress{plain, limited, mapping} {
			stored := in.Stored(ing)
			notice := stored.Status.GetCondition(v1alpha1.IngressConditionNetworkConfigured).Message
			all += fmt.Sprint(stored.IsReady() && strings.Contains(notice, "max-request-body limits only requests with a Content-Length"), " ")
		}
		return all
	}
	fixture.Equal(t, "notices with our own gateway", notices(), "false false false ")

	inherited := in.LaunchGateway(rig.GatewayOptions{Layout: new(rig.Layouts()["swapped"])})
	inherited.AwaitHealthy()
	inherited.SetReady(true)
	fixture.Becomes(t, "notices with an inherited gateway beside it", notices, "false true true ")
	inherited.SetReady(false)
	fixture.Becomes(t, "notices when that has gone", notices, "false false false ")
}

func TestTimeout(t *testing.T) {
	withProxyErrorRetries(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, release := in.Gateway, make(chan struct{})
		in.Expose("app-1", in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("reset") {
				// After this report of a queue-proxy's, the gateway waits a second before the next try.
				http.Error(w, "dial tcp 127.0.0.1:8080: connect: connection refused", http.StatusBadGateway)
				return
			}
			if r.URL.Query().Has("begin") {
				_ = http.NewResponseController(w).Flush() // It fails if the timeout came first.
			}
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}).IP)
		w := serveEveryWay(in, settings{"timeout": "50ms", retrySwitch: "true", "retry-on-knative-proxy-errors": "true"}, streamPaths(t, in)...)
		s, patient := openWebsocket(t, in, "mapped.test", rig.Public), make(chan rig.Response, len(w.without))
		for _, r := range w.without {
			go func() { patient <- g.Try(r) }()
		}

		for _, r := range w.with {
			g.Expect(r, http.StatusGatewayTimeout)
		}
		g.Expect(request{Host: in.Host("app"), Path: "/app?reset"}, http.StatusGatewayTimeout)
		begun := g.Try(request{Host: in.Host("app"), Path: "/app?begin"})
		fixture.Equal(t, "a response that has begun is cut, or 504 comes first", begun.Err != nil || begun.Status == http.StatusGatewayTimeout, true)

		// These have been open for all of those timeouts.
		s.echo()
		close(release)
		for range w.without {
			fixture.NoError(t, fixture.Receive(t, patient).Is(http.StatusOK))
		}

		// This pod keeps a probe waiting for as long as another host's far longer timeout takes.
		outlasted := make(chan struct{})
		in.Expose("slow", in.NewPlainPod(t, func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-outlasted:
			case <-r.Context().Done():
			}
		}).IP)
		slow := annotate(in.Route("slow", in.To("slow")), settings{"timeout": "1ms"})
		in.Apply(slow)
		g.Await(request{Host: in.Host("slow")}, http.StatusGatewayTimeout)
		probed := make(chan rig.Response, 1)
		go func() {
			probed <- g.Try(request{Port: rig.Probe, Host: in.Host("slow"), Path: "/healthz", Headers: headers{"K-Network-Probe": "probe"}})
		}()
		g.Expect(request{Host: in.Host("app"), Path: "/app?reset"}, http.StatusGatewayTimeout)
		close(outlasted)
		fixture.NoError(t, fixture.Receive(t, probed).Is(http.StatusOK))
		in.AwaitReady(slow)
	})
}

func TestRedirectTo(t *testing.T) {
	onBothLayouts(t, withDefaultCertificate, func(t *testing.T, in *rig.Installation) {
		const challenge = "/.well-known/acme-challenge/token"
		g := in.Gateway
		serveDefaultCertificate(in)
		in.Revision("app-1")
		w := serveEveryWay(in, settings{"redirect-to": "https://New.wild.test/", "response-headers": "Strict-Transport-Security: max-age=60"},
			in.Path(challenge, "app-1", 80), in.To("app-1"))
		for _, r := range w.with {
			r.Method, r.Path = http.MethodPost, r.Path+"/a%2Fb?q=%20&r"
			wantHeaders(t, r, g.Expect(r, http.StatusPermanentRedirect), headers{"Location": "https://new.wild.test" + r.Path})
			r.Port = rig.PublicTLS
			wantHeaders(t, r, g.Expect(r, http.StatusPermanentRedirect), headers{"Location": "https://new.wild.test" + r.Path, "Strict-Transport-Security": "max-age=60"})
		}
		in.Serve(annotate(mappingTo(in, "kept.test", "app"), settings{"redirect-to": "none"}))
		for _, r := range append(w.without,
			request{Host: "new.wild.test"}, request{Host: "NEW.wild.test.:8080"}, request{Host: "kept.test"},
			request{Host: in.Host("app"), Path: challenge}, request{Host: "a.wild.test", Path: challenge},
			request{Port: rig.Local, Host: in.LocalHost("app")}, request{Port: rig.Local, Host: in.Host("app")},
		) {
			g.Expect(r, http.StatusOK)
		}

		w.route.Spec.HTTPOption = v1alpha1.HTTPOptionRedirected
		in.Serve(annotate(w.route, settings{"redirect-to": "http://mapped.test:81/100%25/%241"}))
		r := request{Host: in.Host("app") + ":8080", Path: "/a?q"}
		wantHeaders(t, r, g.Expect(r, http.StatusPermanentRedirect), headers{"Location": "http://mapped.test:81/100%25/%241/a?q"})
		g.Expect(request{Host: "mapped.test"}, http.StatusOK)
	})
}
