package rig

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"sync"
	"testing"

	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/test/fixture"
)

// Watches are the names under which the controller reports its watches.
var Watches = []string{"ingresses", "services", "endpointslices", "secrets", "config-kourier", "config-network", "trust-bundles"}

// APIProxy stands between controllers and the API server, and can fail some of their reads alone.
type APIProxy struct {
	address netip.AddrPort
	forward *httputil.ReverseProxy
	server  *http.Server
	// silence is held while the proxy is silent.
	silence sync.RWMutex

	mu sync.Mutex
	// broken has the subjects that are refused; see subjectOf.
	broken  map[string]bool
	watches map[*http.Request]openWatch
}

// openWatch is one that is being forwarded. Nothing is written to it while stall is held.
type openWatch struct {
	http.ResponseWriter
	cancel context.CancelFunc
	stall  *sync.Mutex
}

func (w openWatch) Write(data []byte) (int, error) {
	w.stall.Lock()
	w.stall.Unlock() //nolint:gocritic,staticcheck // It is only waited for.
	return w.ResponseWriter.Write(data)
}

func (w openWatch) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// NewAPIProxy listens until the test ends.
func (in *Installation) NewAPIProxy() *APIProxy {
	p := &APIProxy{
		address: netip.AddrPortFrom(in.NewAddress(), 443), forward: httputil.NewSingleHostReverseProxy(fixture.Must(url.Parse(apiServer))),
		broken: map[string]bool{}, watches: map[*http.Request]openWatch{},
	}
	p.forward.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}
	p.forward.ErrorLog = log.New(io.Discard, "", 0) // It would report each watch that is cut.
	p.Open()
	in.tb.Cleanup(p.Close)
	return p
}

// Open has the proxy take connections again after Close.
func (p *APIProxy) Open() {
	server := &http.Server{Handler: p, ErrorLog: p.forward.ErrorLog, TLSConfig: &tls.Config{Certificates: fixture.NewCertificate("api").Pair()}}
	listener := fixture.Must(net.Listen("tcp", p.address.String()))
	go func() { _ = server.ServeTLS(silenceable{listener, &p.silence}, "", "") }()
	p.server = server
}

// Close drops all connections and refuses new ones, as an API server that is down does.
func (p *APIProxy) Close() { _ = p.server.Close() }

// Silence passes nothing on and closes nothing, as a network that loses every packet does, until resume.
func (p *APIProxy) Silence(tb testing.TB) (resume func()) {
	p.silence.Lock()
	resume = sync.OnceFunc(p.silence.Unlock)
	tb.Cleanup(resume)
	return resume
}

// silenceable is a listener whose connections write nothing while a lock is held.
type silenceable struct {
	net.Listener
	silence *sync.RWMutex
}

func (l silenceable) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return silenceableConn{conn, l.silence}, err
}

type silenceableConn struct {
	net.Conn
	silence *sync.RWMutex
}

func (c silenceableConn) Write(data []byte) (int, error) {
	c.silence.RLock()
	c.silence.RUnlock() //nolint:gocritic,staticcheck // It is only waited for.
	return c.Conn.Write(data)
}

// Break answers 500 for one of Watches, or for the Secret in "secrets/NAME", until mend.
func (p *APIProxy) Break(subject string) (mend func()) {
	set := func(broken bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.broken[subject] = broken
	}
	set(true)
	p.cut(func(r *http.Request) bool { return subjectOf(r) == subject })
	return func() { set(false) }
}

// CutWatches ends the open watches of a resource. The API server checks a watch's right only when it begins.
func (p *APIProxy) CutWatches(resource string) {
	p.cut(func(r *http.Request) bool { return path.Base(r.URL.Path) == resource })
}

func (p *APIProxy) cut(chosen func(*http.Request) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r, watch := range p.watches {
		if chosen(r) {
			watch.cancel()
		}
	}
}

// Stall holds back the events of one of Watches until resume. The watch stays open, and all other requests are answered.
func (p *APIProxy) Stall(tb testing.TB, subject string) (resume func()) {
	var stalled *sync.Mutex
	fixture.Becomes(tb, "the watch of "+subject+" is open", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		for r, watch := range p.watches {
			if subjectOf(r) == subject {
				stalled = watch.stall
			}
		}
		return stalled != nil
	}, true)
	stalled.Lock()
	resume = sync.OnceFunc(stalled.Unlock)
	tb.Cleanup(resume)
	return resume
}

func (p *APIProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	p.mu.Lock()
	broken := p.broken[subjectOf(r)]
	if r.URL.Query().Has("watch") {
		p.watches[r] = openWatch{w, cancel, &sync.Mutex{}}
		w = p.watches[r]
	}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, r)
	}()

	if broken {
		http.Error(w, "broken by the test", http.StatusInternalServerError)
		return
	}
	p.forward.ServeHTTP(w, r.WithContext(ctx))
}

// subjectOf returns what Break calls a request.
func subjectOf(r *http.Request) string {
	query := r.URL.Query()
	if query.Get("labelSelector") == networking.TrustBundleLabelKey {
		return "trust-bundles"
	}
	if name, selected := strings.CutPrefix(query.Get("fieldSelector"), "metadata.name="); selected {
		return name
	}
	if _, name, ofSecret := strings.Cut(r.URL.Path, "/secrets/"); ofSecret {
		return "secrets/" + name
	}
	return path.Base(r.URL.Path)
}
