package envoy

import (
	"cmp"
	"net/url"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kourier/kourier/internal/wire"
)

const httpPort, httpsPort = 80, 443

// Redirect says how plaintext requests are sent to HTTPS.
type Redirect struct {
	// Host is the one host that the requests are for. It is empty for a wildcard.
	Host string
	// BehindBalancer leaves alone the requests that X-Forwarded-Proto says came over HTTPS.
	BehindBalancer bool
}

// Routes answer 301 with the same URL over HTTPS, but never to the port that a request's Host names, which speaks no TLS.
// The listener makes that 308 for the methods other than GET and HEAD.
func (r Redirect) Routes(name string, match Match) []*routev3.Route {
	newRoute := func() *routev3.Route {
		route := &routev3.Route{Name: name, Match: match.build(), Action: &routev3.Route_Redirect{Redirect: &routev3.RedirectAction{
			SchemeRewriteSpecifier: &routev3.RedirectAction_HttpsRedirect{HttpsRedirect: true}, HostRedirect: r.Host,
		}}}
		if r.BehindBalancer {
			route.Match.Headers = append(route.Match.Headers, wire.Inverted(forwardedOverHTTPS()))
		}
		return route
	}
	if r.Host != "" {
		return []*routev3.Route{newRoute()}
	}
	// Envoy cannot drop a port without being told the host, but it can replace one.
	withPort := newRoute()
	withPort.Match.Headers = append(withPort.Match.Headers, namesAPort())
	withPort.GetRedirect().PortRedirect = httpsPort
	return []*routev3.Route{withPort, newRoute()}
}

// forwardedOverHTTPS looks only at the start, since a chain of proxies may make a list in which the client's scheme is first.
func forwardedOverHTTPS() *routev3.HeaderMatcher {
	return wire.Header("x-forwarded-proto", wire.InAnyCase(wire.StartingWith("https")))
}

// WithRedirectTo answers requests on the public ports with 308, and their path and query below base. Routes under
// exceptPrefix are served as before. So are requests for the host of base, which would otherwise come back for ever.
func WithRedirectTo(base *url.URL, exceptPrefix string) VirtualHostOption {
	redirect := &routev3.RedirectAction{
		SchemeRewriteSpecifier: &routev3.RedirectAction_SchemeRedirect{SchemeRedirect: base.Scheme},
		HostRedirect:           base.Host,
		ResponseCode:           routev3.RedirectAction_PERMANENT_REDIRECT,
	}
	if prefix := strings.TrimRight(base.EscapedPath(), "/"); prefix != "" {
		// prefix_rewrite would replace the part of the path that the route matched.
		redirect.PathRewriteSpecifier = &routev3.RedirectAction_RegexRewrite{RegexRewrite: &matcherv3.RegexMatchAndSubstitute{
			Pattern: &matcherv3.RegexMatcher{Regex: "^/"}, Substitution: prefix + "/",
		}}
	}
	// The request's host decides, and not the virtual host's domain, since that may be a wildcard which covers base.
	name := strings.TrimSuffix(base.Host, ":"+base.Port())
	conditions := []*routev3.HeaderMatcher{
		wire.Header(RoleHeader, wire.StartingWith(publicPrefix)),
		wire.Inverted(wire.Header(":authority", wire.InAnyCase(wire.Exactly(name)))),
		wire.Inverted(wire.Header(":authority", wire.InAnyCase(wire.StartingWith(name+":")))),
	}
	return func(host *routev3.VirtualHost) {
		var routes []*routev3.Route
		for _, route := range host.Routes {
			match := route.GetMatch()
			excepted := exceptPrefix != "" && strings.HasPrefix(cmp.Or(match.GetPrefix(), match.GetPath(), match.GetPathSeparatedPrefix()), exceptPrefix)
			if !excepted && !isFor(route, Probes, LocalTraffic) {
				moved := variantOf(route, conditions...)
				moved.Action, moved.RequestHeadersToAdd, moved.ResponseHeadersToAdd = &routev3.Route_Redirect{Redirect: redirect}, nil, nil
				WithoutRouteAuthorization()(moved) // A login would otherwise start on a host that only redirects.
				routes = append(routes, moved)
			}
			routes = append(routes, route)
		}
		host.Routes = routes
	}
}
