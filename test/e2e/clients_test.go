package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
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

// rawRequests are sent with $HOST filled in. Those that are refused are the limits in docs/clients.md.
var rawRequests = []struct {
	name, text string
	status     int
}{
	{"an upgrade to TLS", "GET / HTTP/1.1\r\nHost: $HOST\r\nConnection: Upgrade\r\nUpgrade: TLS/1.2\r\n\r\n", 200},
	{"an upgrade to h2c", "POST / HTTP/1.1\r\nHost: $HOST\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\nContent-Length: 2\r\n\r\nhi", 200},
	{"other upgrades", "GET / HTTP/1.1\r\nHost: $HOST\r\nConnection: keep-alive, Upgrade\r\nUpgrade: SPDY/3.1, WebTransport, websocket/13\r\n\r\n", 200},
	{"a final dot", "GET / HTTP/1.1\r\nHost: $HOST.\r\n\r\n", 200},
	{"a final dot and a port", "GET / HTTP/1.1\r\nHost: $HOST.:8080\r\n\r\n", 200},
	{"HTTP/1.0", "GET / HTTP/1.0\r\nHost: $HOST\r\n\r\n", 200},
	{"HTTP/1.0 with a body", "POST / HTTP/1.0\r\nHost: $HOST\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi", 200},
	{"80 KiB of cookies", "GET / HTTP/1.1\r\nHost: $HOST\r\nCookie: a=" + strings.Repeat("~", 80<<10) + "\r\n\r\n", 200},
	{"300 headers", "GET / HTTP/1.1\r\nHost: $HOST\r\n" + strings.Repeat("X-Many: 1\r\n", 300) + "\r\n", 200},
	{"a long URL", "GET /?" + strings.Repeat("q", 60<<10) + " HTTP/1.1\r\nHost: $HOST\r\n\r\n", 200},
	{"a new method", "QUERY / HTTP/1.1\r\nHost: $HOST\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nhi", 200},
	{"a private method", "BAN / HTTP/1.1\r\nHost: $HOST\r\n\r\n", 200},
	{"a whole URL", "GET http://$HOST/ HTTP/1.1\r\nHost: $HOST\r\n\r\n", 200},
	{"a GET with a body", "GET / HTTP/1.1\r\nHost: $HOST\r\nContent-Length: 2\r\n\r\nhi", 200},
	{"a POST with no length", "POST / HTTP/1.1\r\nHost: $HOST\r\n\r\n", 200},
	{"Expect", "PUT / HTTP/1.1\r\nHost: $HOST\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nhi", 200},
	{"chunk extensions", "PUT / HTTP/1.1\r\nHost: $HOST\r\nTransfer-Encoding: Chunked\r\n\r\n2;signature=1\r\nhi\r\n0\r\n\r\n", 200},
	{"bare line feeds", "GET / HTTP/1.1\nHost: $HOST\n\n", 200},
	{"an empty line first", "\r\nGET / HTTP/1.1\r\nHost: $HOST\r\n\r\n", 200},
	{"a folded header", "GET / HTTP/1.1\r\nHost: $HOST\r\nX-Long: a\r\n b\r\n\r\n", 200},
	{"odd header values", "GET / HTTP/1.1\r\nHost: $HOST\r\nX-Empty:\r\nX-Name: Zoë \xe9\r\nTE: gzip\r\n\r\n", 200},
	{"unescaped punctuation", "GET /a|b[1]{2}?c={\"d\":[|^]}&e=100% HTTP/1.1\r\nHost: $HOST\r\n\r\n", 200},

	{"too many header bytes", "GET / HTTP/1.1\r\nHost: $HOST\r\nCookie: a=" + strings.Repeat("b", 130<<10) + "\r\n\r\n", 431},
	{"too many headers", "GET / HTTP/1.1\r\nHost: $HOST\r\n" + strings.Repeat("X-Many: 1\r\n", 1001) + "\r\n", 431},
	{"both a length and chunks", "PUT / HTTP/1.1\r\nHost: $HOST\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400},
	{"a length given twice", "PUT / HTTP/1.1\r\nHost: $HOST\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi", 400},
	{"unescaped UTF-8", "GET /?q=é HTTP/1.1\r\nHost: $HOST\r\n\r\n", 400},
	{"a compressed transfer", "PUT / HTTP/1.1\r\nHost: $HOST\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501},
	{"a fragment", "GET /#top HTTP/1.1\r\nHost: $HOST\r\n\r\n", 400},
	{"an escaped NUL", "GET /%00 HTTP/1.1\r\nHost: $HOST\r\n\r\n", 400},
	{"OPTIONS *", "OPTIONS * HTTP/1.1\r\nHost: $HOST\r\n\r\n", 404},
	{"CONNECT", "CONNECT $HOST:80 HTTP/1.1\r\nHost: $HOST:80\r\n\r\n", 404},
	{"HTTP/1.0 with no host", "GET / HTTP/1.0\r\n\r\n", 404},
}

// rawResponses are sent by an application, and by the path that asks for each.
var rawResponses = map[string]string{
	"/large-header":  "HTTP/1.1 200 OK\r\nSet-Cookie: a=" + strings.Repeat("~", 100<<10) + "\r\nContent-Length: 2\r\n\r\nhi",
	"/many-headers":  "HTTP/1.1 200 OK\r\n" + strings.Repeat("Set-Cookie: a=b\r\n", 300) + "Content-Length: 2\r\n\r\nhi",
	"/http-1.0":      "HTTP/1.0 200 OK\r\n\r\nhi",
	"/early-hints":   "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi",
	"/no-reason":     "HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nhi",
	"/offers-h2":     "HTTP/1.1 200 OK\r\nUpgrade: h2,h2c\r\nConnection: Upgrade\r\nContent-Length: 2\r\n\r\nhi",
	"/odd-header":    "HTTP/1.1 200 OK\r\nX_Name: Zoë\r\nContent-Length: 2\r\n\r\nhi",
	"/with-trailers": "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\nTrailer: Digest\r\n\r\n2\r\nhi\r\n0\r\nDigest: 1\r\n\r\n",
}

// oddApp answers with one of rawResponses, or else with an Echo in which the request's trailer is a header.
func oddApp(w http.ResponseWriter, r *http.Request) {
	if text, found := rawResponses[r.URL.Path]; found {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, strings.Replace(text, "\r\nContent-Length", "\r\nConnection: close\r\nContent-Length", 1))
		_ = conn.Close()
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	r.Header.Set("Digest", r.Trailer.Get("Digest"))
	if r.URL.Path == "/cookie" {
		w.Header().Set("Cookie-Echo", r.Header.Get("Cookie"))
	}
	rig.ServeEcho(w, r)
}

func TestOrdinaryClients(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, host, pod := in.Gateway, in.Host("app"), in.NewPod(t, oddApp)
		in.Expose("app-1", pod.IP)
		in.Apply(in.H2CService("h2-1"), in.Slice("h2-1", pod.IP), in.ExternalName("back", in.LocalGateway()))
		certificate, app := fixture.NewCertificate(host), in.Route("app", in.To("app-1"))
		app.Spec.TLS = in.TLS("app", host)
		in.Apply(in.Secret("app", certificate))
		// Two splits keep a mapping's second hop.
		twoHops := in.DomainMapping("hops.test", "app")
		twoHops.Spec.Rules[0].HTTP.Paths[0].Splits = []v1alpha1.IngressBackendSplit{in.Split("back", 50), in.Split("back", 50)}
		in.Serve(app, in.Route("h2", in.Path("", "h2-1", 81)), twoHops)

		for to, port := range map[string]uint16{host: rig.Public, in.LocalHost("app"): rig.Local, in.Host("h2"): rig.Public, "hops.test": rig.Public} {
			for _, r := range rawRequests {
				if err := g.Raw(port, strings.ReplaceAll(r.text, "$HOST", to)).Is(r.status); err != nil {
					t.Errorf("%s, to %s: %v", r.name, to, err)
				}
			}
			trailer := g.Raw(port, "PUT / HTTP/1.1\r\nHost: "+to+"\r\nTransfer-Encoding: chunked\r\nTrailer: Digest\r\n\r\n2\r\nhi\r\n0\r\nDigest: 1\r\n\r\n")
			fixture.Equal(t, "the request's trailer, to "+to, trailer.Echo().Header.Get("Digest"), "1")
		}

		for path := range rawResponses {
			for version, resp := range map[string]rig.Response{
				"1.0": g.Raw(rig.Public, "GET "+path+" HTTP/1.0\r\nHost: "+host+"\r\n\r\n"),
				"1.1": g.Try(request{Host: host, Path: path}),
				"2":   g.Try(request{Host: host, Path: path, HTTP2: true}),
			} {
				fixture.Equal(t, path+" over HTTP/"+version, fmt.Sprint(resp.Status, resp.Body, resp.Err), "200hi<nil>")
				if path == "/with-trailers" && version != "1.0" {
					fixture.Equal(t, "the trailer over HTTP/"+version, resp.Trailer.Get("Digest"), "1")
				}
			}
		}

		for name, cookies := range map[string]string{"one cookie": "a=" + strings.Repeat("b", 80<<10), "many cookies": strings.Repeat("a="+strings.Repeat("b", 400)+"; ", 200) + "c=d"} {
			resp := g.Try(request{Host: in.Host("h2"), Path: "/cookie", HTTP2: true, Headers: headers{"Cookie": cookies}})
			fixture.Equal(t, name+" there and back over HTTP/2", fmt.Sprint(resp.Status, resp.Err, len(resp.Header.Get("Cookie-Echo"))), fmt.Sprint(200, nil, len(cookies)))
		}
		catchAll := in.Ingress("catch-all", fixture.Rule(nil, in.To("app-1")))
		catchAll.Spec.TLS = in.TLS("app")
		in.Serve(catchAll)
		fixture.NoError(t, g.Raw(rig.Public, "GET / HTTP/1.0\r\n\r\n").Is(http.StatusOK))
		g.Expect(request{Port: rig.PublicTLS, Host: "any.test"}, http.StatusOK)
		g.Expect(request{Port: rig.PublicTLS, Host: host + ".", HTTP2: true}, http.StatusOK)
		fixture.NoError(t, g.Raw(rig.Local, "GET /ready HTTP/1.0\r\n\r\n").Is(http.StatusOK))
		fixture.NoError(t, g.Raw(rig.Local, "GET /ready HTTP/1.0\r\nHost: internalkourier\r\n\r\n").Is(http.StatusOK))
		dotted := dottedName{g.Open(rig.PublicTLS, ""), host}
		fixture.Equal(t, "the certificate for a name with a final dot", certificateSeen(dotted, host+"x").Equal(certificate.Leaf), true)
	})
}

// dottedName puts into a ClientHello the final dot that browsers send and Go will not.
type dottedName struct {
	net.Conn
	host string
}

func (c dottedName) Write(record []byte) (int, error) {
	return c.Conn.Write(bytes.Replace(record, []byte(c.host+"x"), []byte(c.host+"."), 1))
}

// certificateSeen returns the server's certificate even if the handshake then fails. TLS 1.2 sends it in the clear.
func certificateSeen(conn net.Conn, serverName string) (leaf *x509.Certificate) {
	_ = tls.Client(conn, &tls.Config{
		ServerName: serverName, InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12,
		VerifyConnection: func(state tls.ConnectionState) error { leaf = state.PeerCertificates[0]; return nil },
	}).Handshake()
	return leaf
}

func TestRedirects(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, host := in.Gateway, in.Host("app")
		in.Revision("app-1")
		app, wild := in.Route("app", in.To("app-1")), in.Ingress("wild", fixture.Rule([]string{"*.wild.test"}, in.To("app-1")))
		app.Spec.HTTPOption, wild.Spec.HTTPOption = v1alpha1.HTTPOptionRedirected, v1alpha1.HTTPOptionRedirected
		in.Serve(app, wild)
		for sent, want := range map[string]string{
			host: host, host + ":80": host, host + ":8080": host, host + ".": host, "a.wild.test": "a.wild.test", "a.wild.test:8080": "a.wild.test:443",
		} {
			location := g.Expect(request{Host: sent, Path: "/a%2Fb?c=%20"}, http.StatusMovedPermanently).Header.Get("Location")
			fixture.Equal(t, "the redirect of "+sent, location, "https://"+want+"/a%2Fb?c=%20")
		}
		for method, status := range map[string]int{http.MethodHead: 301, http.MethodPost: 308, http.MethodDelete: 308, "QUERY": 308} {
			r := request{Host: host, Method: method, Path: "/a?b", Headers: headers{"Content-Type": "text/plain"}}
			fixture.Equal(t, "the redirect of "+method, g.Expect(r, status).Header.Get("Location"), "https://"+host+"/a?b")
			fixture.Equal(t, "explain, for "+method, explained(t, in, r).Status, status)
		}
		via := func(host, scheme string) request {
			return request{Host: host, Headers: headers{"X-Forwarded-Proto": scheme}}
		}
		g.Expect(via(host, "https"), http.StatusMovedPermanently)

		for _, useRemote := range []string{"false", "true"} {
			in.Configure(settings{"trusted-hops-count": "1", "use-remote-address": useRemote})
			for _, to := range []string{host, "a.wild.test:443"} {
				fixture.Equal(t, "the application's scheme", g.Await(via(to, "https"), http.StatusOK).Echo().Header.Get("X-Forwarded-Proto"), "https")
			}
			awaitDrained(t, in)
			g.Expect(via(host, "HTTPS"), http.StatusOK)
			g.Expect(via(host, "http"), http.StatusMovedPermanently)
			g.Expect(request{Host: host}, http.StatusMovedPermanently)
		}
		fixture.Equal(t, "explain, for https", explained(t, in, via(host, "HTTPS")).Status, 0)
		fixture.Equal(t, "explain, for neither", explained(t, in, request{Host: host}).Status, http.StatusMovedPermanently)

		// A balancer that ends TLS and speaks the PROXY protocol says so only by the port that the client dialled.
		in.Configure(settings{"enable-proxy-protocol": "true"})
		dialled := func(port int) func() int {
			return func() int {
				return g.Raw(rig.Public, fmt.Sprintf("PROXY TCP4 192.0.2.7 192.0.2.8 1111 %d\r\nGET / HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Proto: https\r\n\r\n", port, host)).Status
			}
		}
		fixture.Becomes(t, "by port 80", dialled(80), http.StatusMovedPermanently)
		if !g.OldEnvoy() {
			fixture.Becomes(t, "by port 443", dialled(443), http.StatusOK)
		}
	})
}
