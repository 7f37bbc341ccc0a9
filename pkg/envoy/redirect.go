package envoy

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

const httpsPort = 443

// NewRedirectRoute returns a route that answers 301 with the same URL over HTTPS.
func NewRedirectRoute(name string, match Match) *routev3.Route {
	return &routev3.Route{Name: name, Match: match.build(), Action: &routev3.Route_Redirect{
		Redirect: &routev3.RedirectAction{SchemeRewriteSpecifier: &routev3.RedirectAction_HttpsRedirect{HttpsRedirect: true}},
	}}
}

// Redirect says how plaintext requests are sent to HTTPS.
type Redirect struct {
	// Host is the one host that the requests are for. It is empty for a wildcard.
	Host string
	// BehindBalancer leaves alone the requests that X-Forwarded-Proto says came over HTTPS.
	BehindBalancer bool
}

// Routes is NewRedirectRoute, but never to the port that a request's Host names, which speaks no TLS.
func (r Redirect) Routes(name string, match Match) []*routev3.Route {
	newRoute := func() *routev3.Route {
		route := NewRedirectRoute(name, match)
		route.GetRedirect().HostRedirect = r.Host
		if r.BehindBalancer {
			route.Match.Headers = append(route.Match.Headers, inverted(forwardedOverHTTPS()))
		}
		return route
	}
	if r.Host != "" {
		return []*routev3.Route{newRoute()}
	}
	// Envoy cannot drop a port without being told the host, but it can replace one.
	withPort := newRoute()
	withPort.Match.Headers = append(withPort.Match.Headers, header(":authority", matching(`.*:\d+`)))
	withPort.GetRedirect().PortRedirect = httpsPort
	return []*routev3.Route{withPort, newRoute()}
}

// forwardedOverHTTPS looks only at the start, since a chain of proxies may make a list in which the client's scheme is first.
func forwardedOverHTTPS() *routev3.HeaderMatcher {
	return header("x-forwarded-proto", inAnyCase(startingWith("https")))
}
