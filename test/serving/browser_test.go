package serving

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// browser visits one host through a gateway. It keeps cookies, and follows redirects there and to the issuer.
type browser struct {
	t      *testing.T
	host   string
	client *http.Client
}

func newBrowser(t *testing.T, g gateway, host string) browser {
	transport := &http.Transport{
		ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if port, ours := map[string]uint16{host + ":80": rig.Public, host + ":443": rig.PublicTLS}[address]; ours {
				return g.DialContext(ctx, network, fmt.Sprint(host, ":", port))
			}
			return (&net.Dialer{}).DialContext(ctx, network, address)
		},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return browser{t, host, &http.Client{Transport: transport, Jar: fixture.Must(cookiejar.New(nil)), Timeout: fixture.Patience}}
}

// visit returns the response at the end of the redirects, which must be a 200.
func (b browser) visit(r request) rig.Response {
	b.t.Helper()
	resp := b.try(r)
	fixture.NoError(b.t, resp.Is(http.StatusOK))
	return resp
}

func (b browser) try(r request) rig.Response {
	b.t.Helper()
	req := fixture.Must(http.NewRequestWithContext(b.t.Context(), r.Method, "https://"+b.host+r.Path, strings.NewReader(r.Body)))
	for name, value := range r.Headers {
		req.Header.Set(name, value)
	}
	resp, err := b.client.Do(req)
	fixture.NoError(b.t, err)
	return readWhole(resp)
}

func readWhole(resp *http.Response) rig.Response {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return rig.Response{Err: err, Status: resp.StatusCode, Header: resp.Header, Body: string(body)}
}

// cookies returns the Cookie header that the next visit would send.
func (b browser) cookies() string {
	var pairs []string
	for _, cookie := range b.client.Jar.Cookies(&url.URL{Scheme: "https", Host: b.host}) {
		pairs = append(pairs, cookie.String())
	}
	return strings.Join(pairs, "; ")
}
