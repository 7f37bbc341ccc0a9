package envoy

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/internal/wire"
)

// Match selects the requests that a route takes.
type Match struct {
	Audience Audience
	// Port, if it has a Number, takes the place of the Audience.
	Port   Port
	Prefix string
	// Exact asks for the Prefix and nothing more. Suffix is what the path must end in, with no query.
	Exact  bool
	Suffix string
	// WholeSegments keeps the Prefix /api from matching /apiary. It must then not end in a slash.
	WholeSegments bool
	// Lookalikes takes the other spellings of the Prefix in its place; see urlpath.Lookalikes.
	Lookalikes bool
	// Headers must have exactly these values. An empty value asks only that the header be there.
	Headers map[string]string
	// Query has the parameters that must have exactly these values.
	Query map[string]string
	// Labels, unless it is 0, is the most that the request's host may have. Envoy's own wildcards cover any number. It is at most MaxLabels.
	Labels int
	// UnservedHost leaves out the requests that have come on to a wildcard from a virtual host with WithFallThrough.
	UnservedHost bool
}

// MaxLabels keeps the regular expression for Match.Labels within the size that Envoy accepts.
const MaxLabels = 16

// Split is one share of a route's requests.
type Split struct {
	Cluster string
	Weight  uint32
	// Headers overwrite the client's, and are overwritten by the route's.
	Headers map[string]string
	// RequestEdits come before those Headers.
	RequestEdits, ResponseEdits HeaderEdits
}

func (s Split) requestHeaders() []*corev3.HeaderValueOption {
	return append(s.RequestEdits.written(), wire.SetLiterals(s.Headers)...)
}

// RouteOption adds one feature to a route.
type RouteOption func(*routev3.Route)

// NewRoute returns a route that forwards requests, with no time limit.
func NewRoute(name string, match Match, splits []Split, opts ...RouteOption) *routev3.Route {
	action := &routev3.RouteAction{Timeout: durationpb.New(0)}
	route := &routev3.Route{Name: name, Match: match.build(), Action: &routev3.Route_Route{Route: action}}
	if len(splits) == 1 {
		// Envoy keeps much less for a plain cluster than for a weighted one.
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: splits[0].Cluster}
		route.RequestHeadersToAdd, route.RequestHeadersToRemove = splits[0].requestHeaders(), slices.Clone(splits[0].RequestEdits.Remove)
		route.ResponseHeadersToAdd, route.ResponseHeadersToRemove = splits[0].ResponseEdits.written(), slices.Clone(splits[0].ResponseEdits.Remove)
	} else {
		weighted := &routev3.WeightedCluster{}
		for _, split := range splits {
			weighted.Clusters = append(weighted.Clusters, &routev3.WeightedCluster_ClusterWeight{
				Name:                    split.Cluster,
				Weight:                  wrapperspb.UInt32(split.Weight),
				RequestHeadersToAdd:     split.requestHeaders(),
				RequestHeadersToRemove:  split.RequestEdits.Remove,
				ResponseHeadersToAdd:    split.ResponseEdits.written(),
				ResponseHeadersToRemove: split.ResponseEdits.Remove,
			})
		}
		action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: weighted}
	}
	if slices.ContainsFunc(splits, func(s Split) bool { return s.Cluster == wire.MissingCluster }) {
		action.ClusterNotFoundResponseCode = routev3.RouteAction_INTERNAL_SERVER_ERROR
	}
	for _, opt := range opts {
		opt(route)
	}
	return route
}

// NewStatusRoute returns a route that the gateway answers itself, with a body that may be empty.
func NewStatusRoute(name string, match Match, status uint32, body string) *routev3.Route {
	response := &routev3.DirectResponseAction{Status: status}
	if body != "" {
		response.Body = wire.Inline(body)
	}
	return &routev3.Route{Name: name, Match: match.build(), Action: &routev3.Route_DirectResponse{DirectResponse: response}}
}

// ForWebsockets narrows a route to websockets. It goes before the route for the other requests.
func ForWebsockets() RouteOption {
	return func(route *routev3.Route) { // Envoy removes the header from every other request.
		route.Name = websocketRoute
		route.Match.Headers = append(route.Match.Headers, wire.HeaderPresent("upgrade"), wire.Header(":method", wire.Exactly(http.MethodGet)))
	}
}

// WithRequestHeaders overwrites request headers with literal text.
func WithRequestHeaders(headers map[string]string) RouteOption {
	return func(route *routev3.Route) {
		route.RequestHeadersToAdd = append(route.RequestHeadersToAdd, wire.SetLiterals(headers)...)
	}
}

// WithResponseHeaders overwrites response headers with literal text.
func WithResponseHeaders(headers map[string]string) RouteOption {
	return func(route *routev3.Route) {
		route.ResponseHeadersToAdd = append(route.ResponseHeadersToAdd, wire.SetLiterals(headers)...)
	}
}

// WithHostRewrite replaces the request's Host, unless host is empty. X-Forwarded-Host then has the old one, unless an earlier hop has set it.
func WithHostRewrite(host string) RouteOption {
	return func(route *routev3.Route) {
		if host != "" {
			route.GetRoute().HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: host}
			route.RequestHeadersToAdd = append(route.RequestHeadersToAdd, wire.IfAbsent(wire.SetFormatted(wire.ForwardedHostHeader, "%REQ(:authority)%")))
		}
	}
}

// WithPrefixRewrite replaces the part of the path that the route has matched, unless prefix is empty.
func WithPrefixRewrite(prefix string) RouteOption {
	return func(route *routev3.Route) { route.GetRoute().PrefixRewrite = prefix }
}

// WithPathRewrite replaces the whole path, but not the query, unless path is empty.
func WithPathRewrite(path string) RouteOption {
	return func(route *routev3.Route) {
		if path != "" { // \C is any byte. In a substitution, a backslash would name a group.
			route.GetRoute().RegexRewrite = &matcherv3.RegexMatchAndSubstitute{
				Pattern: &matcherv3.RegexMatcher{Regex: `^\C*$`}, Substitution: strings.ReplaceAll(path, `\`, `\\`),
			}
		}
	}
}

// WithRouteOwner is WithOwner for a host whose routes have several owners. Such a host has
// none itself, so the requests that match none of its routes go on to a wildcard.
func WithRouteOwner(owner string) RouteOption {
	return func(route *routev3.Route) { route.Metadata = withEntry(route.GetMetadata(), wire.OwnerKey, owner) }
}

func (m Match) build() *routev3.RouteMatch {
	match := &routev3.RouteMatch{
		PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: m.Prefix},
		Headers:       []*routev3.HeaderMatcher{wire.Header(RoleHeader, m.Audience.roles())},
	}
	if m.Port.Number != 0 {
		match.Headers = m.Port.roles()
	}
	switch {
	case m.Exact:
		match.PathSpecifier = &routev3.RouteMatch_Path{Path: m.Prefix}
	case m.WholeSegments:
		match.PathSpecifier = &routev3.RouteMatch_PathSeparatedPrefix{PathSeparatedPrefix: m.Prefix}
	}
	if m.Labels > 0 { // \C is any byte.
		match.Headers = append(match.Headers, wire.Inverted(wire.Header(":authority", wire.Matching(strings.Repeat(`\C*\.`, m.Labels)+`\C*`))))
	}
	if m.UnservedHost {
		match.Headers = append(match.Headers, wire.Inverted(wire.Header(ScopeHeader, wire.Exactly(FallenThrough))))
	}
	if m.Suffix != "" {
		match.Headers = append(match.Headers, wire.Header(":path", wire.EndingWith(m.Suffix)))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Query)) {
		match.QueryParameters = append(match.QueryParameters, &routev3.QueryParameterMatcher{
			Name: name, QueryParameterMatchSpecifier: &routev3.QueryParameterMatcher_StringMatch{StringMatch: wire.Exactly(m.Query[name])},
		})
	}
	if m.Lookalikes {
		match.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: "/"}
		for _, pattern := range urlpath.Lookalikes(m.Prefix, m.WholeSegments, `\C*`) {
			match.Headers = append(match.Headers, wire.Header(":path", wire.Matching(pattern)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		if value := m.Headers[name]; value != "" {
			match.Headers = append(match.Headers, wire.Header(name, wire.Exactly(value)))
		} else {
			match.Headers = append(match.Headers, wire.HeaderPresent(name))
		}
	}
	return match
}

// isFor reports whether a route was made for one of these audiences.
func isFor(route *routev3.Route, audiences ...Audience) bool {
	return slices.ContainsFunc(route.GetMatch().GetHeaders(), func(matcher *routev3.HeaderMatcher) bool {
		got := matcher.GetStringMatch()
		return matcher.GetName() == RoleHeader && slices.ContainsFunc(audiences, func(a Audience) bool {
			want := a.roles()
			return got.GetPrefix() == want.GetPrefix() && got.GetSuffix() == want.GetSuffix()
		})
	})
}

// variantOf returns a copy of a route for those of its requests that meet further conditions. It goes before the route.
func variantOf(route *routev3.Route, conditions ...*routev3.HeaderMatcher) *routev3.Route {
	variant := proto.CloneOf(route)
	variant.Match.Headers = append(variant.Match.Headers, conditions...)
	return variant
}
