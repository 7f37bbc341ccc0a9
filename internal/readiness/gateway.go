package readiness

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/pkg/envoy"
)

// Early tries give up soon, so that the first status can name a hanging backend. Later ones wait for a slow one.
const (
	earlyTimeout = time.Second
	lateTimeout  = 10 * time.Second
)

// errSilent marks the failures in which the gateway gave no answer at all.
var errSilent = errors.New("does not answer")

// gateway is one ready gateway and its pool of connections.
type gateway struct {
	address netip.Addr
	pool    *http.Transport
	// gone ends when the gateway stops being ready, and its probes and connections with it.
	gone  context.Context
	leave context.CancelFunc
}

func newGateway(address netip.Addr) *gateway {
	// Over HTTP/2 a probe that hangs holds up no other, and giving it up costs no connection.
	protocols := &http.Protocols{}
	protocols.SetUnencryptedHTTP2(true)
	g := &gateway{address: address, pool: &http.Transport{
		Protocols:          protocols,
		MaxConnsPerHost:    4,
		DisableCompression: true,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: lateTimeout},
	}}
	g.pool.DialContext = g.dial
	g.gone, g.leave = context.WithCancel(context.Background())
	return g
}

// dial ties each connection to the gateway's stay. The pool closes only idle ones, and would keep one with a probe under way for ever.
func (g *gateway) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: earlyTimeout * 3 / 4}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &tiedConn{conn, context.AfterFunc(g.gone, func() { _ = conn.Close() })}, nil
}

type tiedConn struct {
	net.Conn
	untie func() bool
}

func (c *tiedConn) Close() error {
	c.untie()
	return c.Conn.Close()
}

func (g *gateway) at(port uint16) string { return netip.AddrPortFrom(g.address, port).String() }

// request believes only the hash, and only on a response that a backend gave.
func (g *gateway) request(ctx context.Context, port uint16, p probe.Request, hash string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.at(port)+probe.Path, http.NoBody)
	if err != nil {
		return err
	}
	req.Host = p.Host
	req.Header.Set(header.UserAgentKey, header.IngressReadinessUserAgent)
	req.Header.Set(header.ProbeKey, header.ProbeValue)
	req.Header.Set(header.HashKey, header.HashValueOverride)
	if p.Backend != "" {
		req.Header.Set(envoy.ProbeHeader, p.Backend)
	}

	if p.Space != "" {
		req.Header.Set(envoy.SpaceHeader, p.Space)
	}
	resp, err := g.pool.RoundTrip(req)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil && !isDialError(err) {
		return fmt.Errorf("got no timely answer from the backend of host %q", p.Host)
	} else if err != nil {
		return fmt.Errorf("%w on port %d", errSilent, port)
	}
	defer resp.Body.Close()
	if resp.ContentLength > 0 {
		// A body cut short would make the gateway close the connection that the first request is to find warm.
		_, _ = io.CopyN(io.Discard, resp.Body, 1<<16)
	}

	answer := resp.Header.Get(header.HashKey)
	cause, local := strings.CutPrefix(answer, probe.LocalReplyPrefix)
	switch tier, _ := envoy.TierOf(resp.Header.Get("Server")); {
	case p.Merged && tier != envoy.Scoped:
	case p.RoutesOnly && local && resp.StatusCode == http.StatusNoContent:
	case p.RoutesOnly:
		return fmt.Errorf("still has earlier routes for host %q, which leads to this Ingress", p.Host)
	case (local || answer == "") && resp.StatusCode == http.StatusNotFound:
		return fmt.Errorf("has no route for host %q", p.Host)
	case local:
		cause, _, _ = strings.Cut(cause, "{")
		return fmt.Errorf("cannot reach the backend of host %q (%s)", p.Host, cause)
	case resp.StatusCode >= http.StatusBadGateway && resp.StatusCode <= http.StatusGatewayTimeout:
		return fmt.Errorf("got %d from the backend of host %q", resp.StatusCode, p.Host)
	case answer == "" || (answer != hash && !p.Foreign):
		return fmt.Errorf("still has earlier routes for host %q", p.Host)
	}
	return nil
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func (g *gateway) handshake(ctx context.Context, h Handshake) error {
	shown, err := h.showsCertificate(ctx, g.at(h.Port))
	switch {
	case isDialError(err):
		return fmt.Errorf("%w on port %d", errSilent, h.Port)
	case err != nil: // Envoy closes the connection both for an unknown name and at its limit of connections.
		return fmt.Errorf("does not present the certificate of host %q on port %d, or is too busy to", h.ServerName, h.Port)
	case !shown:
		return fmt.Errorf("does not present the certificate of host %q on port %d", h.ServerName, h.Port)
	}
	return nil
}

// showsCertificate reports whether a gateway has the certificate for the name. It needs no roots, since it sends nothing.
func (h Handshake) showsCertificate(ctx context.Context, address string) (bool, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return false, err
	}
	if h.ServerName == "" {
		return true, conn.Close()
	}
	if h.ProxyProtocol {
		_, _ = io.WriteString(conn, "PROXY UNKNOWN\r\n") // If that fails, so does the handshake.
	}
	client := tls.Client(conn, &tls.Config{ServerName: h.ServerName, InsecureSkipVerify: true})
	defer client.Close()
	switch err := client.HandshakeContext(ctx); {
	case err == nil:
		return sha256.Sum256(client.ConnectionState().PeerCertificates[0].Raw) == h.Fingerprint, nil
	case strings.Contains(err.Error(), "certificate"): // The library has no type for this, and keeps the chain to itself.
		return h.Opaque, nil
	default:
		return false, err
	}
}
