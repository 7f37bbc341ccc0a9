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
	dial    Dialer
	targets func() []string
	turn    atomic.Uint32

	mu sync.Mutex
	// stalled maps a client to the channel that is closed when it may receive again.
	stalled map[netip.Addr]chan struct{}
}

// Dialer connects a proxy's client to a target. The target sees the client's address with Network.DialAs, and not with Masquerade.
type Dialer func(client netip.Addr, target string) (net.Conn, error)

// Masquerade connects from NodeIP, whoever the client is.
func Masquerade(_ netip.Addr, target string) (net.Conn, error) { return net.Dial("tcp", target) }

// NewProxy listens until the test ends.
func NewProxy(tb testing.TB, address netip.Addr, port uint16, dial Dialer, targets func() []string) *Proxy {
	return ProxyOn(Listen(tb, address, port), dial, targets)
}

// ProxyOn serves until the listener is closed.
func ProxyOn(listener net.Listener, dial Dialer, targets func() []string) *Proxy {
	p := &Proxy{dial: dial, targets: targets, stalled: map[netip.Addr]chan struct{}{}}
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
		server, err := p.dial(addressOf(client), target)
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

func addressOf(client net.Conn) netip.Addr {
	return netip.MustParseAddrPort(client.RemoteAddr().String()).Addr()
}

type gatedWriter struct {
	proxy  *Proxy
	client net.Conn
}

func (w gatedWriter) Write(data []byte) (int, error) {
	w.proxy.mu.Lock()
	gate := w.proxy.stalled[addressOf(w.client)]
	w.proxy.mu.Unlock()
	if gate != nil {
		<-gate
	}
	return w.client.Write(data)
}
