package envoy

import (
	"net/url"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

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
		header(RoleHeader, startingWith(publicPrefix)),
		inverted(header(":authority", inAnyCase(exactly(name)))),
		inverted(header(":authority", inAnyCase(startingWith(name+":")))),
	}
	return func(host *routev3.VirtualHost) {
		var routes []*routev3.Route
		for _, route := range host.Routes {
			excepted := exceptPrefix != "" && strings.HasPrefix(route.GetMatch().GetPrefix(), exceptPrefix)
			if !excepted && !isFor(route, Probes, LocalTraffic) {
				moved := variantOf(route, conditions...)
				moved.Action, moved.RequestHeadersToAdd = &routev3.Route_Redirect{Redirect: redirect}, nil
				WithoutRouteAuthorization()(moved) // A login would otherwise start on a host that only redirects.
				routes = append(routes, moved)
			}
			routes = append(routes, route)
		}
		host.Routes = routes
	}
}
