package rig

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"

	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/test/fixture"
)

// Pod is a backend in the test's process. It speaks HTTP/1.1 and h2c on a revision's plaintext ports.
type Pod struct {
	IP            netip.Addr
	Probes, Dials atomic.Int64
	server        *http.Server
}

// Echo is what a Pod answers by default.
type Echo struct {
	Pod                       netip.Addr
	Port                      uint16
	Host, Path, Method, Proto string
	Header                    http.Header
	TLSVersion                uint16
}

type connectionKey struct{}

// NewPod starts a pod that answers probes as a queue-proxy does, and the rest by app, or with an Echo if that is nil.
func (n *Network) NewPod(tb testing.TB, app http.HandlerFunc) *Pod {
	if app == nil {
		app = ServeEcho
	}
	pod := &Pod{}
	return n.startPod(tb, pod, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(header.ProbeKey) != header.ProbeValue {
			app(w, r)
			return
		}
		pod.Probes.Add(1)
		w.Header().Set(header.HashKey, r.Header.Get(header.HashKey))
	})
}

// NewPlainPod starts a pod that knows nothing of probes.
func (n *Network) NewPlainPod(tb testing.TB, app http.HandlerFunc) *Pod {
	return n.startPod(tb, &Pod{}, app)
}

func (n *Network) startPod(tb testing.TB, pod *Pod, handler http.HandlerFunc) *Pod {
	pod.IP = n.NewAddress()
	pod.server = &http.Server{
		Handler:   handler,
		Protocols: &http.Protocols{},
		ErrorLog:  log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			pod.Dials.Add(1)
			return context.WithValue(ctx, connectionKey{}, conn)
		},
	}
	pod.server.Protocols.SetHTTP1(true)
	pod.server.Protocols.SetHTTP2(true)
	pod.server.Protocols.SetUnencryptedHTTP2(true)
	for _, port := range []uint16{fixture.HTTPPort, fixture.H2CPort} {
		pod.Serve(Listen(tb, pod.IP, port))
	}
	tb.Cleanup(pod.Kill)
	return pod
}

// Serve answers on one more listener.
func (p *Pod) Serve(listener net.Listener) {
	go func() { _ = p.server.Serve(listener) }() // It ends with the pod.
}

// ServeTLS answers on the revision's https port too.
func (p *Pod) ServeTLS(tb testing.TB, certificate *fixture.Certificate) {
	p.Serve(tls.NewListener(Listen(tb, p.IP, fixture.HTTPSPort), &tls.Config{Certificates: certificate.Pair(), NextProtos: []string{"h2", "http/1.1"}}))
}

// Kill closes every port and connection without warning.
func (p *Pod) Kill() { _ = p.server.Close() }

// ServeEcho answers with the request.
func ServeEcho(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	local := netip.MustParseAddrPort(connectionOf(r).LocalAddr().String())
	echo := Echo{Pod: local.Addr(), Port: local.Port(), Host: r.Host, Path: r.RequestURI, Method: r.Method, Proto: r.Proto, Header: r.Header}
	if r.TLS != nil {
		echo.TLSVersion = r.TLS.Version
	}
	// In one write, so that a pod which dies cuts no response in half.
	_, _ = w.Write(fixture.Must(json.Marshal(echo)))
}

// Reset ends a request's connection with an RST.
func Reset(r *http.Request) {
	conn := connectionOf(r).(*net.TCPConn)
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

func connectionOf(r *http.Request) net.Conn { return r.Context().Value(connectionKey{}).(net.Conn) }
