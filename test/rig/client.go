package rig

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

// Headers are request headers.
type Headers map[string]string

// Request is a request to a gateway. Its zero fields mean GET / over HTTP/1.1 on the public port.
type Request struct {
	Port               uint16
	Host, Method, Path string
	Headers            Headers
	Body               string
	HTTP2, Close       bool
	// ServerName asks for TLS under that name, on any port.
	ServerName string
}

// Response is a whole response, or the error that cut it short.
type Response struct {
	Err             error
	Status          int
	Header, Trailer http.Header
	Body            string
	TLS             *tls.ConnectionState
}

// Client sends every request to one address, whatever its host, and follows no redirect.
type Client struct {
	tb           testing.TB
	address      netip.Addr
	http1, http2 *http.Transport
}

// NewClient returns a client that keeps its connections until the test ends.
func NewClient(tb testing.TB, address netip.Addr) *Client {
	c := &Client{tb: tb, address: address}
	transport := func() *http.Transport {
		t := &http.Transport{
			DialContext: c.DialContext, MaxIdleConnsPerHost: 256, DisableCompression: true,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, Protocols: &http.Protocols{},
		}
		tb.Cleanup(t.CloseIdleConnections)
		return t
	}
	c.http1, c.http2 = transport(), transport()
	c.http1.Protocols.SetHTTP1(true)
	c.http2.Protocols.SetHTTP2(true)
	c.http2.Protocols.SetUnencryptedHTTP2(true)
	return c
}

// DialContext connects to the port in address, on the client's own address.
func (c *Client) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	return (&net.Dialer{}).DialContext(ctx, network, net.JoinHostPort(c.address.String(), port))
}

// Try sends a request. It may be called from any goroutine.
func (c *Client) Try(r Request) Response {
	// Plaintext requests share connections whatever their host; a handshake has to name it.
	origin := fmt.Sprintf("http://gateway:%d", cmp.Or(r.Port, Public))
	if name, _, _ := strings.Cut(cmp.Or(r.ServerName, r.Host), ":"); r.ServerName != "" || r.Port == PublicTLS || r.Port == LocalTLS || r.Port == ProbeTLS {
		origin = fmt.Sprintf("https://%s:%d", name, r.Port)
	}
	ctx, cancel := context.WithTimeout(context.Background(), fixture.Patience)
	defer cancel()
	req := fixture.Must(http.NewRequestWithContext(ctx, r.Method, origin+r.Path, strings.NewReader(r.Body)))
	req.Host, req.Close = r.Host, r.Close
	for name, value := range r.Headers {
		req.Header.Set(name, value)
	}
	transport := c.http1
	if r.HTTP2 {
		transport = c.http2
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return Response{Err: err}
	}
	return wholeResponse(resp)
}

func wholeResponse(resp *http.Response) Response {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Response{Err: err, Status: resp.StatusCode, Header: resp.Header, Trailer: resp.Trailer, Body: string(body), TLS: resp.TLS}
}

// Expect sends a request once, and fails the test unless it gets the status.
func (c *Client) Expect(r Request, status int) Response {
	c.tb.Helper()
	resp := c.Try(r)
	if err := resp.Is(status); err != nil {
		r.Body = ""
		c.tb.Fatalf("%+v: %v", r, err)
	}
	return resp
}

// Await sends a request, on new connections, until it gets the status.
func (c *Client) Await(r Request, status int) (resp Response) {
	c.tb.Helper()
	r.Close = true
	fixture.Eventually(c.tb, func() error {
		c.Reconnect()
		resp = c.Try(r)
		return resp.Is(status)
	})
	return resp
}

// Reconnect drops the kept connections, which may belong to a listener that has been replaced.
func (c *Client) Reconnect() {
	c.http1.CloseIdleConnections()
	c.http2.CloseIdleConnections()
}

// Is returns an error unless the response is whole and has the status.
func (r Response) Is(status int) error {
	if r.Err == nil && r.Status != status {
		return fmt.Errorf("got %d %.200q, want %d", r.Status, r.Body, status)
	}
	return r.Err
}

// Echo returns the request as a Pod saw it. It is empty if something else answered.
func (r Response) Echo() (echo Echo) {
	_ = json.Unmarshal([]byte(r.Body), &echo)
	return echo
}
