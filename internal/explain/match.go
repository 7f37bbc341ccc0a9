package explain

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kourier/kourier/pkg/envoy"
)

// headers is a request as Envoy's router sees it.
type headers map[string]string

func headersOf(req Request, target *url.URL, authority string) headers {
	h := headers{}
	for name, values := range req.Headers {
		h[strings.ToLower(name)] = strings.Join(values, ",")
	}
	h[":method"], h[":scheme"], h[":authority"], h[":path"] = strings.ToUpper(cmp.Or(req.Method, http.MethodGet)), target.Scheme, authority, target.RequestURI()
	plain, secure := envoy.PublicHTTP, envoy.PublicHTTPS
	if req.ClusterLocal {
		plain, secure = envoy.LocalHTTP, envoy.LocalHTTPS
	}
	h[envoy.RoleHeader] = string(plain)
	if target.Scheme == "https" {
		h[envoy.RoleHeader] = string(secure)
	}
	return h
}

func (h headers) firstMatch(host *routev3.VirtualHost) *routev3.Route {
	for _, route := range host.GetRoutes() {
		if match := route.GetMatch(); strings.HasPrefix(h[":path"], match.GetPrefix()) && !slices.ContainsFunc(match.GetHeaders(), h.fails) {
			return route
		}
	}
	return nil
}

// fails knows the kinds of matcher that package envoy builds.
func (h headers) fails(matcher *routev3.HeaderMatcher) bool {
	value, present := h[matcher.GetName()]
	if !present {
		return true
	}
	switch pattern := matcher.GetStringMatch().GetMatchPattern().(type) {
	case *matcherv3.StringMatcher_Exact:
		return value != pattern.Exact
	case *matcherv3.StringMatcher_Prefix:
		return !strings.HasPrefix(value, pattern.Prefix)
	case *matcherv3.StringMatcher_Suffix:
		return !strings.HasSuffix(value, pattern.Suffix)
	case *matcherv3.StringMatcher_SafeRegex:
		return !regexp.MustCompile("^(?:" + pattern.SafeRegex.GetRegex() + ")$").MatchString(value)
	default:
		return false
	}
}
