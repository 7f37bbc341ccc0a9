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

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/internal/wire"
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

// arrival is a request as Envoy's router sees it.
type arrival struct {
	policy.Request
	// local means the cluster-local ports, and plaintext that a redirect to HTTPS would apply.
	local, plaintext bool
	// port and serverName are for the routes of the Gateway API.
	port       envoy.Port
	serverName string
	// fellThrough means that its host has routes, and that none of them takes it.
	fellThrough bool
	// hidesDots means that the listener refuses its path.
	hidesDots bool
}

func arrive(req Request, target *url.URL, authority string, cfg *config.Config) arrival {
	a := arrival{local: req.ClusterLocal, Request: policy.Request{
		Method: strings.ToUpper(cmp.Or(req.Method, http.MethodGet)), Host: strings.ToLower((&url.URL{Host: authority}).Hostname()),
		Path: pathOf(target, cfg), Headers: map[string]string{}, Client: clientOf(req, cfg), Hidden: cfg.HidesClients() && !req.ClusterLocal, Time: time.Now(),
	}}
	h := a.Headers
	for name, values := range req.Headers {
		name = strings.ToLower(name)
		if !removedOnArrival(name, req, cfg) {
			h[name] = strings.Join(values, ",")
		}
	}
	h[":method"], h[":scheme"], h[":authority"], h[":path"] = a.Method, target.Scheme, authority, a.Path
	a.hidesDots = cfg.NormalizePaths && urlpath.HasHiddenDots(a.Path)
	// With the connection's address and no proxy to trust, Envoy overwrites what a client says.
	overwritten := cfg.TrustedHops == 0 && (cfg.UseRemoteAddress || (!req.ClusterLocal && (cfg.ProxyProtocol || cfg.ReplacesForwarding())))
	if !req.ClusterLocal && cfg.ReplacesForwarding() {
		h[wire.ForwardedForHeader] = a.Client.String()
	}
	if !req.ClusterLocal && cfg.KnowsClients() {
		h[wire.RealIPHeader] = a.Client.String()
	}
	if overwritten || h["x-forwarded-proto"] == "" {
		h["x-forwarded-proto"] = target.Scheme
	}
	a.OverHTTPS = target.Scheme == "https"
	if cfg.BehindBalancer() {
		a.OverHTTPS = strings.HasPrefix(strings.ToLower(h["x-forwarded-proto"]), "https")
	}
	a.plaintext = target.Scheme == "http" && !a.OverHTTPS
	return a
}

// clientOf returns the address that source ranges go by, if it is known.
func clientOf(req Request, cfg *config.Config) netip.Addr {
	list, hops := strings.Join(req.Headers.Values(wire.ForwardedForHeader), ","), int(cfg.TrustedHops)
	if req.ClusterLocal || hops == 0 || list == "" {
		return req.Client.Unmap()
	}
	if entries := strings.Split(list, ","); hops <= len(entries) {
		entry := strings.TrimSpace(entries[len(entries)-hops])
		if client, err := netip.ParseAddr(forwardedPort.ReplaceAllString(entry, "$1$2")); err == nil {
			return client.Unmap()
		}
	}
	return netip.MustParseAddr(wire.UnknownClient)
}

var forwardedPort = regexp.MustCompile(`^([\d.]+):\d+$|^\[(.*)\](?::\d+)?$`)

// removedOnArrival knows the headers that a listener removes in their usual spelling, which is how a route would name them.
func removedOnArrival(name string, req Request, cfg *config.Config) bool {
	fromProxy := slices.Contains(wire.OnlyFromProxies, name) && cfg.ReplacesForwarding()
	return strings.HasPrefix(name, "x-envoy-") || name == envoy.ClaimsHeader || ((fromProxy || slices.Contains(wire.NotFromOutside, name)) && !req.ClusterLocal) ||
		(cfg.DropUnderscoreHeaders && strings.Contains(name, "_"))
}

func (a arrival) firstMatch(host *route.VirtualHost) *route.Route {
	for _, r := range host.Routes() {
		if a.matches(r.Match) {
			return r
		}
	}
	return nil
}

func (a arrival) matches(m route.Match) bool {
	for name, wanted := range m.Headers {
		if value, present := a.Headers[name]; !present || (wanted != "" && value != wanted) {
			return false
		}
	}
	if !a.meetsListener(m) || !a.hasQuery(m.Query) || !strings.HasSuffix(a.Path, m.Suffix) {
		return false
	}
	if m.Lookalikes {
		return urlpath.IsLookalike(a.Path, m.Prefix, m.WholeSegments) && (a.local || !m.Local)
	}
	rest, begins := strings.CutPrefix(a.Path, m.Prefix)
	endsPath := rest == "" || rest[0] == '?'
	endsRight := endsPath || (!m.Exact && (!m.WholeSegments || rest[0] == '/'))
	return begins && endsRight && (a.local || !m.Local)
}

func (a arrival) isWebsocket() bool {
	return a.Method == http.MethodGet && strings.EqualFold(a.Headers["upgrade"], "websocket") && strings.Contains(strings.ToLower(a.Headers["connection"]), "upgrade")
}

// splitsOf returns the one split whose sticky cookie the request has, or else all.
func (a arrival) splitsOf(forward route.Forward) (splits []route.Split, stuck bool) {
	cookies := strings.FieldsFunc(a.Headers["cookie"], func(c rune) bool { return strings.ContainsRune(";, ", c) })
	for _, s := range forward.Splits {
		if forward.Cookie != nil && s.IsUsable() && slices.Contains(cookies, forward.Cookie.Name+"="+s.CookieValue()) {
			return []route.Split{s}, true
		}
	}
	return forward.Splits, false
}
