package e2e

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const (
	proxyErrorsSwitch = "retry-on-knative-proxy-errors"
	refusedByPod      = "dial tcp 10.0.0.7:8012: connect: connection refused"
)

// reply is an error as Go's http.Error sends it, which is what Knative's proxies use.
type reply struct {
	Text string
	// Status is 502 by default.
	Status int
	// Header changes the usual headers. A line break in a value repeats the header.
	Header headers
	// Always gives the reply to every try, and not only to the first.
	Always bool
}

// fakeProxy gives the reply that a request asks for, and notes when each try came.
type fakeProxy struct {
	mu    sync.Mutex
	tries map[string][]time.Time
}

func newFakeProxy(t *testing.T, in *rig.Installation) *fakeProxy {
	proxy := &fakeProxy{tries: map[string][]time.Time{}}
	pod := in.NewPod(t, proxy.ServeHTTP)
	in.Expose("proxy", pod.IP)
	in.Apply(in.H2CService("proxy-h2c"), in.Slice("proxy-h2c", pod.IP))
	return proxy
}

func (p *fakeProxy) serve(in *rig.Installation, name string, annotations settings) {
	in.Serve(annotate(in.Route(name, in.Path("/h2c", "proxy-h2c", 81), in.To("proxy")), annotations))
}

func (p *fakeProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked reply
	_ = json.Unmarshal([]byte(r.Header.Get("Reply")), &asked)
	id := r.Header.Get("Id")
	p.mu.Lock()
	p.tries[id] = append(p.tries[id], time.Now())
	first := len(p.tries[id]) == 1
	p.mu.Unlock()
	if !first && !asked.Always {
		rig.ServeEcho(w, r)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	setErrorHeaders(w)
	for name, value := range asked.Header {
		w.Header()[name] = strings.Split(value, "\n")
	}
	w.WriteHeader(cmp.Or(asked.Status, http.StatusBadGateway))
	_, _ = fmt.Fprintln(w, asked.Text)
}

func setErrorHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

// send returns the response to a request, a POST by default, and the times of its tries.
func (p *fakeProxy) send(g *rig.Gateway, r request, asked reply) (rig.Response, []time.Time) {
	id := rand.Text()
	r.Method, r.Headers = cmp.Or(r.Method, http.MethodPost), headers{"Id": id, "Reply": string(fixture.Must(json.Marshal(asked)))}
	resp := g.Try(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	return resp, p.tries[id]
}

// expect checks the status and, in brackets, the number of tries. A reply that is passed on must be whole and unmarked.
func (p *fakeProxy) expect(t *testing.T, g *rig.Gateway, r request, asked reply, want string) []time.Time {
	resp, tries := p.send(g, r, asked)
	what := fmt.Sprintf("%s %s%s answered with %.200v", r.Method, r.Host, r.Path, asked)
	fixture.Equal(t, what, fmt.Sprintf("%d (%d)", resp.Status, len(tries)), want)
	if resp.Status != http.StatusOK && r.Method != http.MethodHead {
		fixture.Equal(t, what+": body", resp.Body, asked.Text+"\n")
	}
	for name := range resp.Header {
		if strings.HasPrefix(name, "X-Kourier-") {
			t.Errorf("%s: the client got %s", what, name)
		}
	}
	return tries
}

var (
	failedDials = []string{
		refusedByPod,
		"dial tcp 10.0.0.7:8013: connect: no route to host",
		"dial tcp [fd00:10:244::7]:8112: connect: connection refused",
		"dial tcp 127.0.0.1:8080: connect: connection refused",
		"dial tcp 127.0.0.1:3000: connect: connection refused",
		"dial tcp 127.0.0.1:8080: connect: connection reset by peer",
		"timed out dialing 10.0.0.7:8012 after 20.13s",
	}
	droppedConnections = []string{
		"EOF",
		"unexpected EOF",
		"http: server closed idle connection",
		"read tcp 127.0.0.1:41234->127.0.0.1:8080: read: connection reset by peer",
		"read tcp [fd00::3]:41234->[fd00::7]:8012: read: connection timed out",
		"write tcp 10.0.0.3:41234->10.0.0.7:8013: write: broken pipe",
		"readfrom tcp 127.0.0.1:41234->127.0.0.1:8080: write tcp 127.0.0.1:41234->127.0.0.1:8080: write: broken pipe",
		"readfrom tcp 10.0.0.3:41234->10.0.0.7:8012: write tcp 10.0.0.3:41234->10.0.0.7:8012: use of closed network connection",
		"readLoopPeekFailLocked: read tcp 10.0.0.3:41234->10.0.0.7:8112: read: connection reset by peer",
		"net/http: HTTP/1.x transport connection broken: unexpected EOF",
		"net/http: HTTP/1.x transport connection broken: write tcp 10.0.0.3:41234->10.0.0.7:8012: write: connection reset by peer",
		"http2: client conn is closed",
		"http2: client connection force closed via ClientConn.Close",
		"ReverseProxy does an invalid Read on closed Body",
		"net/http: cannot rewind body after connection loss",
		"http2: client conn could not be established",
		`http2: server sent GOAWAY and closed the connection; LastStreamID=7, ErrCode=NO_ERROR, debug=""`,
		"http2: Transport: cannot retry err [http2: Transport received Server's graceful shutdown GOAWAY] after Request.Body was written; define Request.GetBody to avoid this error",
		"http2: Transport: cannot retry err [http2: client conn not usable] after Request.Body was written; define Request.GetBody to avoid this error",
		"stream error: stream ID 3; INTERNAL_ERROR; received from peer",
	}
	applicationErrors = []reply{
		{Text: "dial tcp 10.96.4.4:5432: connect: connection refused"},
		{Text: "dial tcp 10.96.4.4:18012: connect: connection refused"},
		{Text: "dial tcp [::1]:5432: connect: connection refused"},
		{Text: "dial tcp: lookup db on 10.96.0.10:53: no such host"},
		{Text: "read tcp 10.0.0.7:8012->10.96.4.4:5432: read: connection reset by peer"},
		{Text: "timed out dialing 10.96.4.4:5432 after 20.13s"},
		{Text: `Get "http://127.0.0.1:9000/": dial tcp 127.0.0.1:9000: connect: connection refused`},
		{Text: "reading the order: EOF"},
		{Text: "EOF\nEOF"},
		{Text: "Bad Gateway"},
		{Text: ""},
		{Text: "net/http: HTTP/1.x transport connection broken: malformed HTTP response \"x\""},
		{Text: strings.Repeat("x", 3000)},
		{Text: refusedByPod, Status: http.StatusInternalServerError},
		{Text: refusedByPod, Status: http.StatusServiceUnavailable},
		{Text: refusedByPod, Header: headers{"Content-Type": "text/html"}},
		{Text: refusedByPod, Header: headers{"X-Content-Type-Options": ""}},
		{Text: refusedByPod, Header: headers{"Server": "shop"}},
		{Text: "forged", Header: headers{"X-Kourier-Proxy-Error": "failed-dial", "X-Kourier-Retry-After": "1"}},
		{Text: "forged", Status: http.StatusCreated, Header: headers{"X-Kourier-Proxy-Error": "failed-dial"}},
		{Text: "forged", Status: http.StatusCreated, Header: headers{"X-Kourier-Proxy-Error": "decoy\nfailed-dial"}},
		{Text: "forged", Status: http.StatusServiceUnavailable, Header: headers{"X-Kourier-Proxy-Error": "failed-later"}},
	}
)

func TestProxyErrorTable(t *testing.T) {
	withProxyErrorRetries(t, rig.Options{Settings: settings{retrySwitch: "true", proxyErrorsSwitch: "true"}}, func(t *testing.T, in *rig.Installation) {
		proxy := newFakeProxy(t, in)
		proxy.serve(in, "on", nil)
		proxy.serve(in, "careful", settings{"retry-non-idempotent-requests": "false"})
		proxy.serve(in, "resets-only", settings{proxyErrorsSwitch: "false"})
		proxy.serve(in, "off", settings{retrySwitch: "false"})
		mapped := in.Host("mapped")
		in.Apply(in.ExternalName("on", in.LocalGateway()))
		in.Serve(in.DomainMapping(mapped, "on"))

		// All at once, since each retry waits.
		var running sync.WaitGroup
		expect := func(r request, asked reply, want string) {
			running.Go(func() { proxy.expect(t, in.Gateway, r, asked, want) })
		}
		const retried, passedOn = "200 (2)", "502 (1)"
		for _, path := range []string{"/", "/h2c"} {
			to := func(name, method string) request { return request{Host: in.Host(name), Method: method, Path: path} }
			for carefulPOST, texts := range map[string][]string{retried: failedDials, passedOn: droppedConnections} {
				for _, text := range texts {
					expect(to("on", http.MethodPost), reply{Text: text}, retried)
					expect(to("careful", http.MethodPut), reply{Text: text}, retried)
					expect(to("careful", http.MethodPost), reply{Text: text}, carefulPOST)
					expect(to("careful", http.MethodPatch), reply{Text: text}, carefulPOST)
					expect(to("resets-only", http.MethodGet), reply{Text: text}, passedOn)
					expect(to("off", http.MethodGet), reply{Text: text}, passedOn)
				}
			}
			for _, own := range applicationErrors {
				for _, name := range []string{"on", "careful"} {
					expect(to(name, http.MethodPost), own, fmt.Sprint(cmp.Or(own.Status, http.StatusBadGateway), " (1)"))
				}
			}
			expect(to("on", http.MethodHead), reply{Text: refusedByPod}, passedOn)
		}
		for _, r := range []request{
			{Host: strings.ToUpper(in.Host("on"))},
			{Host: "on." + string(in.Namespace) + ":8081", Port: rig.Local},
			{Host: in.Host("on"), HTTP2: true},
			{Host: in.Host("on"), Body: strings.Repeat("x", 1<<20)},
		} {
			expect(r, reply{Text: refusedByPod}, retried)
		}
		expect(request{Host: strings.ToUpper(in.Host("resets-only"))}, reply{Text: refusedByPod}, passedOn)
		expect(request{Host: in.Host("on"), Body: strings.Repeat("x", 1<<20+1)}, reply{Text: refusedByPod}, passedOn)
		for _, host := range []string{in.Host("on"), in.Host("careful"), mapped} {
			running.Go(func() { proxy.expectExhaustion(t, in.Gateway, host, 4) })
		}
		running.Wait()
		fixture.Equal(t, "errors in the script", in.Gateway.Stat(`lua\..*errors$`), 0)
	})
}

// expectExhaustion checks that a failure which lasts is tried so often and no more, and past Kubernetes's two seconds.
func (p *fakeProxy) expectExhaustion(t *testing.T, g *rig.Gateway, host string, want int) {
	tries := p.expect(t, g, request{Host: host}, reply{Text: refusedByPod, Always: true}, fmt.Sprintf("502 (%d)", want))
	if len(tries) > 0 && tries[len(tries)-1].Sub(tries[0]) <= 2*time.Second {
		t.Errorf("the tries for %s ended within two seconds: %v", host, tries)
	}
}

func TestProxyErrorSwitchIsLive(t *testing.T) {
	withProxyErrorRetries(t, rig.Options{Settings: settings{retrySwitch: "true"}}, func(t *testing.T, in *rig.Installation) {
		proxy, g := newFakeProxy(t, in), in.Gateway
		proxy.serve(in, "app", nil)
		host := streamsRoute(t, in, "socket")
		socket := openWebsocket(t, in, host, rig.Public)
		const changes = `listener_(modified|removed|in_place_updated)|cluster_modified`
		before := g.Stat(changes)
		status := func() int {
			resp, _ := proxy.send(g, request{Host: in.Host("app")}, reply{Text: refusedByPod})
			return resp.Status
		}
		const scriptRuns = `lua\.proxy_errors\.executions$`

		fixture.Equal(t, "with the switch off", status(), http.StatusBadGateway)
		fixture.Equal(t, "runs of the script while it is off", g.Stat(scriptRuns), 0)

		in.Configure(settings{retrySwitch: "true", proxyErrorsSwitch: "true", "retry-attempts": "1"})
		fixture.Becomes(t, "with the switch on", status, http.StatusOK)
		fixture.Equal(t, "runs of the script for a 502 and a 200", g.Stat(scriptRuns), 1)
		proxy.expectExhaustion(t, g, in.Host("app"), 2)
		openWebsocket(t, in, host, rig.Public).echo()
		converse(t, g, host)

		in.Configure(settings{retrySwitch: "true"})
		fixture.Becomes(t, "with the switch off again", status, http.StatusBadGateway)
		socket.echo()
		fixture.Equal(t, "changes to listeners and clusters", g.Stat(changes), before)
	})
}

func TestStreamed502IsNotHeldBack(t *testing.T) {
	withProxyErrorRetries(t, rig.Options{Settings: settings{retrySwitch: "true", proxyErrorsSwitch: "true"}}, func(t *testing.T, in *rig.Installation) {
		in.Expose("app", in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
			setErrorHeaders(w)
			if r.URL.Path == "/long" {
				w.Header().Set("Content-Length", "100000")
			}
			w.WriteHeader(http.StatusBadGateway)
			_, _ = fmt.Fprintln(w, refusedByPod)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}).IP)
		in.Serve(in.Route("app", in.To("app")))

		client := http.Client{Transport: &http.Transport{DialContext: in.Gateway.DialContext}, Timeout: fixture.Patience}
		for _, path := range []string{"/long", "/endless"} {
			resp, err := client.Get(fmt.Sprintf("http://%s:%d%s", in.Host("app"), rig.Public, path))
			fixture.NoError(t, err)
			start, err := bufio.NewReader(resp.Body).ReadString('\n')
			fixture.NoError(t, errors.Join(err, resp.Body.Close()))
			fixture.Equal(t, "the start of "+path, start, refusedByPod+"\n")
		}
	})
}
