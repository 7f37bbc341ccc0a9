package e2e

import (
	"cmp"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestResponseHeaders(t *testing.T) {
	onBothLayouts(t, withDefaultCertificate, func(t *testing.T, in *rig.Installation) {
		const hsts = "Strict-Transport-Security"
		g := in.Gateway
		serveDefaultCertificate(in)
		in.Expose("app-1", in.NewPod(t, answerAsAsked).IP)
		w := serveEveryWay(in, settings{"response-headers": "X-Frame-Options: DENY\r\n\r\n  x-share : 100% %HOSTNAME%\nX-Powered-By:\n" +
			"X-Envoy-Upstream-Service-Time:\nLink: <a>\nLink: <b>\nSet-Cookie: ours=1\n" + hsts + ": max-age=60\n"}, in.To("app-1"))
		asked := headers{"Answer-X-Frame-Options": "SAMEORIGIN", "Answer-X-Powered-By": "PHP", "Answer-Set-Cookie": "its=1", "X-Forwarded-Proto": "https"}
		for _, r := range w.with {
			r.Headers = asked
			wantHeaders(t, r, g.Expect(r, http.StatusOK), headers{
				"X-Frame-Options": "DENY", "X-Share": "100% %HOSTNAME%", "X-Powered-By": "", "X-Envoy-Upstream-Service-Time": "",
				"Link": "<a>|<b>", "Set-Cookie": "its=1|ours=1", hsts: "",
			})
			r.Port = rig.PublicTLS
			wantHeaders(t, r, g.Expect(r, http.StatusOK), headers{"X-Frame-Options": "DENY", hsts: "max-age=60"})
		}
		for _, r := range w.without {
			r.Headers, r.Port = asked, rig.PublicTLS
			wantHeaders(t, r, g.Expect(r, http.StatusOK), headers{"X-Frame-Options": "SAMEORIGIN", "X-Powered-By": "PHP", hsts: ""})
		}

		r := w.with[0]
		in.Apply(annotate(w.route, settings{"response-headers": "Content-Length: 1\nX-Good: 1\nServer:\n" + hsts + ": max-age=1"}))
		contains(t, in.AwaitStatus(w.route, "False", "InvalidAnnotation"), "response-headers", "content-length")
		in.Configure(settings{"trusted-hops-count": "1", "disable-envoy-server-header": "true"})
		fixture.Becomes(t, "the headers behind a balancer that ends TLS", func() string {
			resp := g.Try(request{Host: r.Host, Close: true, Headers: headers{"X-Forwarded-Proto": "https", "Answer-Server": "Apache"}})
			return resp.Header.Get("X-Good") + resp.Header.Get("Server") + " " + resp.Header.Get(hsts)
		}, "1 max-age=1")
		wantHeaders(t, r, g.Await(r, http.StatusOK), headers{"X-Good": "1", hsts: ""})
	})
}

func TestCompression(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Expose("app-1", in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.Header().Set("Content-Length", cmp.Or(r.Header.Get("Answer-Content-Length"), "1024"))
			answerAsAsked(w, r)
			w.WriteHeader(fixture.Must(strconv.Atoi(cmp.Or(r.Header.Get("Status"), "200"))))
			_, _ = io.WriteString(w, strings.Repeat("a", fixture.Must(strconv.Atoi(w.Header().Get("Content-Length")))))
		}).IP)
		w := serveEveryWay(in, settings{"compression": "GZip", "cors-allow-origins": "*"}, in.To("app-1"))
		for _, r := range w.with {
			r.Headers = headers{"Accept-Encoding": "br, gzip", "Answer-Vary": "Cookie", "Answer-Etag": `"1"`}
			resp := in.Gateway.Expect(r, http.StatusOK)
			etag := map[bool]string{false: `W/"1"`, true: ""}[in.Gateway.OldEnvoy()]
			wantHeaders(t, r, resp, headers{"Content-Encoding": "gzip", "Vary": "Cookie, Accept-Encoding,Origin", "Etag": etag})
			fixture.Equal(t, "the text", string(fixture.Must(io.ReadAll(fixture.Must(gzip.NewReader(strings.NewReader(resp.Body)))))), strings.Repeat("a", 1024))
		}
		for _, r := range w.without {
			r.Headers = headers{"Accept-Encoding": "gzip"}
			wantHeaders(t, r, in.Gateway.Expect(r, http.StatusOK), headers{"Content-Encoding": "", "Vary": ""})
		}
		for _, reason := range [][2]string{
			{"Accept-Encoding", "identity"},
			{"Answer-Content-Length", "1023"},
			{"Answer-Content-Type", "text/event-stream"},
			{"Answer-Content-Type", "application/grpc"},
			{"Answer-Content-Type", "application/grpc-web+proto"},
			{"Answer-Content-Type", "application/grpc-web-text"},
			{"Answer-Content-Type", "image/png"},
			{"Answer-Cache-Control", "no-transform"},
			{"Answer-Content-Encoding", "br"},
			{"Status", "206"},
		} {
			r := request{Host: in.Host("app"), Headers: headers{"Accept-Encoding": "gzip"}}
			r.Headers[reason[0]] = reason[1]
			fixture.Equal(t, "left alone with "+reason[1], strings.HasPrefix(in.Gateway.Try(r).Body, "aaaa"), true)
		}
	})
}

func TestCORSWildcardsAndVary(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		const allowOrigin = "Access-Control-Allow-Origin"
		g := in.Gateway
		longest := "https://*." + strings.Repeat("a.", 33) + "test"
		in.Expose("app-1", in.NewPod(t, answerAsAsked).IP)
		w := serveEveryWay(in, settings{"cors-allow-origins": "HTTPS://*.Preview.example.com:443, http://*.localhost:3000, " + longest}, in.To("app-1"))
		for _, r := range w.with {
			wantHeaders(t, r, g.Expect(r, http.StatusOK), headers{"Vary": "Origin"})
			r.Headers = headers{"Origin": "https://pr-1.preview.example.com", "Answer-Vary": "Cookie"}
			wantHeaders(t, r, g.Expect(r, http.StatusOK), headers{"Vary": "Cookie,Origin", allowOrigin: r.Headers["Origin"]})
			r.Method, r.Headers["Access-Control-Request-Method"] = http.MethodOptions, "PUT"
			wantHeaders(t, r, g.Expect(r, http.StatusOK), headers{"Vary": "Origin", allowOrigin: r.Headers["Origin"]})
		}
		for _, r := range w.without {
			r.Headers = headers{"Origin": "https://pr-1.preview.example.com"}
			wantHeaders(t, r, g.Expect(r, http.StatusOK), headers{"Vary": "", allowOrigin: ""})
		}
		allows := func(host, origin string) bool {
			resp := g.Expect(request{Host: host, Headers: headers{"Origin": origin}}, http.StatusOK)
			fixture.Equal(t, "Vary for "+origin, resp.Header.Get("Vary"), "Origin")
			return resp.Header.Get(allowOrigin) == origin
		}
		for origin, want := range map[string]bool{
			"https://a.b.preview.example.com": true, "http://a.localhost:3000": true, strings.Replace(longest, "*", "x", 1): true,
			"https://preview.example.com": false, "http://a.preview.example.com": false, "https://a.preview.example.com:8443": false,
			"https://apreview.example.com": false, "https://a.previewxexample.com": false, "https://a.preview.example.com.test": false,
		} {
			fixture.Equal(t, origin+" is allowed", allows(in.Host("app"), origin), want)
		}

		mapping := annotate(mappingTo(in, "mapped.test", "app"), settings{"cors-allow-origins": "bad.test, https://good.test"})
		in.Apply(mapping)
		contains(t, in.AwaitStatus(mapping, "False", "InvalidAnnotation"), `"bad.test" is not an origin`)
		fixture.Becomes(t, "the good origin is allowed", func() bool { return allows("mapped.test", "https://good.test") }, true)
	})
}
