package rig

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

// Proxy stands in for kube-proxy: it gives each connection to the next target that takes it.
type Proxy struct {
	targets func() []string
	turn    atomic.Uint32

	mu sync.Mutex
	// stalled maps a client to the channel that is closed when it may receive again.
	stalled map[netip.Addr]chan struct{}
}

// NewProxy listens until the test ends.
func NewProxy(tb testing.TB, address netip.Addr, port uint16, targets func() []string) *Proxy {
	return ProxyOn(Listen(tb, address, port), targets)
}

// ProxyOn serves until the listener is closed.
func ProxyOn(listener net.Listener, targets func() []string) *Proxy {
	p := &Proxy{targets: targets, stalled: map[netip.Addr]chan struct{}{}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.relay(client)
		}
	}()
	return p
}

// Listen listens until the test ends.
func Listen(tb testing.TB, address netip.Addr, port uint16) net.Listener {
	listener := fixture.Must(net.Listen("tcp", netip.AddrPortFrom(address, port).String()))
	tb.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Stall holds back what is sent to one client, until resume.
func (p *Proxy) Stall(client netip.Addr) (resume func()) {
	gate := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled[client] = gate
	return sync.OnceFunc(func() { close(gate) })
}

func (p *Proxy) relay(client net.Conn) {
	defer client.Close()
	targets := p.targets()
	first := int(p.turn.Add(1)) % max(1, len(targets))
	for _, target := range slices.Concat(targets[first:], targets[:first]) {
		server, err := net.Dial("tcp", target)
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(gatedWriter{p, client}, server)
		return
	}
}

type gatedWriter struct {
	proxy  *Proxy
	client net.Conn
}

func (w gatedWriter) Write(data []byte) (int, error) {
	w.proxy.mu.Lock()
	gate := w.proxy.stalled[netip.MustParseAddrPort(w.client.RemoteAddr().String()).Addr()]
	w.proxy.mu.Unlock()
	if gate != nil {
		<-gate
	}
	return w.client.Write(data)
}
