package explain

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// pathOf returns the path and the query as the router sees them. It starts from what was written, which Go would escape further.
func pathOf(target *url.URL, cfg *config.Config) string {
	path := cmp.Or(target.RawPath, target.EscapedPath(), "/")
	if cfg.NormalizePaths {
		path = urlpath.Normalize(path, cfg.MergeSlashes)
	}
	if target.RawQuery != "" {
		path += "?" + target.RawQuery
	}
	return path
}

// headers is a request as Envoy's router sees it.
type headers map[string]string

func headersOf(req Request, target *url.URL, authority string, cfg *config.Config) headers {
	h := headers{}
	for name, values := range req.Headers {
		name = strings.ToLower(name)
		if !removedOnArrival(name, req, cfg) {
			h[name] = strings.Join(values, ",")
		}
	}
	h[":method"], h[":scheme"], h[":authority"], h[":path"] = strings.ToUpper(cmp.Or(req.Method, http.MethodGet)), target.Scheme, authority, pathOf(target, cfg)
	// With the connection's address and no proxy to trust, Envoy overwrites what a client says.
	overwritten := cfg.TrustedHops == 0 && (cfg.UseRemoteAddress || (cfg.ProxyProtocol && !req.ClusterLocal))
	if overwritten || h["x-forwarded-proto"] == "" {
		h["x-forwarded-proto"] = target.Scheme
	}
	h[policy.ClientHeader], h[policy.TimeHeader] = clientOf(req, cfg), time.Now().Format(time.RFC3339)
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

// clientOf returns the address that source ranges go by. It is empty if that is not known.
func clientOf(req Request, cfg *config.Config) string {
	client := req.Client
	forwarded := strings.Split(strings.Join(req.Headers.Values("X-Forwarded-For"), ","), ",")
	if hops := int(cfg.TrustedHops); !req.ClusterLocal && hops > 0 && hops <= len(forwarded) {
		// Envoy falls back on the connection if that entry is no address.
		_ = typed.Into(&client)(netip.ParseAddr(strings.TrimSpace(forwarded[len(forwarded)-hops])))
	}
	if !client.IsValid() {
		return ""
	}
	return client.Unmap().String()
}

// removedOnArrival knows the headers that a listener removes in their usual spelling, which is how a route would name them.
func removedOnArrival(name string, req Request, cfg *config.Config) bool {
	identity := cfg.Authorization.Enabled() && slices.Contains(cfg.Authorization.UpstreamHeaders, name) && name != "authorization" && name != "cookie"
	return identity || strings.HasPrefix(name, "x-envoy-") || name == envoy.ClaimsHeader || (name == "k-original-host" && !req.ClusterLocal) ||
		(cfg.DropUnderscoreHeaders && strings.Contains(name, "_"))
}

func (h headers) firstMatch(host *routev3.VirtualHost) *routev3.Route {
	for _, route := range host.GetRoutes() {
		match := route.GetMatch()
		rest, begins := strings.CutPrefix(h[":path"], prefixOf(match))
		endsSegment := match.GetPathSeparatedPrefix() == "" || rest == "" || rest[0] == '/' || rest[0] == '?'
		if begins && endsSegment && !slices.ContainsFunc(match.GetHeaders(), h.fails) {
			return route
		}
	}
	return nil
}

func prefixOf(match *routev3.RouteMatch) string {
	return cmp.Or(match.GetPrefix(), match.GetPathSeparatedPrefix())
}

func (h headers) fails(matcher *routev3.HeaderMatcher) bool {
	value, present := h[matcher.GetName()]
	return !present || differs(value, matcher.GetStringMatch()) != matcher.GetInvertMatch()
}

// differs knows the kinds of matcher that package envoy builds.
func differs(value string, matcher *matcherv3.StringMatcher) bool {
	if matcher.GetIgnoreCase() {
		value = strings.ToLower(value)
	}
	switch pattern := matcher.GetMatchPattern().(type) {
	case *matcherv3.StringMatcher_Exact:
		return value != pattern.Exact
	case *matcherv3.StringMatcher_Prefix:
		return !strings.HasPrefix(value, pattern.Prefix)
	case *matcherv3.StringMatcher_Suffix:
		return !strings.HasSuffix(value, pattern.Suffix)
	case *matcherv3.StringMatcher_SafeRegex:
		// Go lacks RE2's \C, for any byte, but its dot also matches what is not UTF-8.
		return !regexp.MustCompile("^(?:" + strings.ReplaceAll(pattern.SafeRegex.GetRegex(), `\C`, ".") + ")$").MatchString(value)
	default:
		return false
	}
}
