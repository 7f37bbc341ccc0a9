package envoy

import (
	"net/http"
	"regexp"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kourier/kourier/internal/wire"
)

// Sticky keeps a visitor on one of a route's splits. Envoy's own ways cannot: a hash of a cookie moves visitors whenever
// the weights change, and stateful sessions choose among the endpoints of one cluster.
type Sticky struct {
	// Cookie is a name of at most 64 characters, and Path the cookie's.
	Cookie, Path string
	Secure       bool
	// Values has the cookie's value for each cluster, in at most 12 characters. A cluster with none keeps no visitors.
	Values map[string]string
}

// Routes is NewRoute, behind a route for each split that takes the requests with its cookie. The others are given one,
// on a response that no shared cache may keep: it would put everyone on that split.
func (s Sticky) Routes(name string, match Match, splits []Split, opts ...RouteOption) (routes []*routev3.Route) {
	placing := NewRoute(name, match, splits, opts...)
	// A filter does it, since the host's response headers would overwrite the route's.
	placing.TypedPerFilterConfig = map[string]*anypb.Any{privateFilterName: wire.Pack(neverSkip())}
	for i, split := range splits {
		value := s.Values[split.Cluster]
		if value == "" {
			continue
		}
		staying := NewRoute(name, match, []Split{split}, opts...)
		staying.Match.Headers = append(staying.Match.Headers, hasCookie(s.Cookie+"="+value, len(splits) > 1))
		routes = append(routes, staying)

		cookie := http.Cookie{Name: s.Cookie, Value: value, Path: s.Path, Secure: s.Secure, HttpOnly: true, SameSite: http.SameSiteLaxMode}
		responseHeaders := &placing.ResponseHeadersToAdd
		if weighted := placing.GetRoute().GetWeightedClusters(); weighted != nil {
			responseHeaders = &weighted.Clusters[i].ResponseHeadersToAdd
		}
		*responseHeaders = append(*responseHeaders, wire.AddLiteral("set-cookie", cookie.String()))
	}
	return append(routes, placing)
}

// hasCookie does without Envoy's cookie matcher, which sees only the first cookie of a name; a browser sends one for each path.
// An expression costs a gateway several KiB, so one is used only where a cookie with a longer name could move a visitor.
func hasCookie(pair string, exactly bool) *routev3.HeaderMatcher {
	if !exactly {
		return wire.Header("cookie", wire.Containing(pair))
	}
	// \C is any byte: another cookie need not be UTF-8.
	return wire.Header("cookie", wire.Matching(`(\C*[;, ])?`+regexp.QuoteMeta(pair)+`([;, ]\C*)?`))
}

const privateFilterName = "private"

// NotForSharedCaches makes a response private, which overrules public and s-maxage, and removes the headers that a CDN would obey instead.
func NotForSharedCaches() *mutationv3.Mutations {
	return &mutationv3.Mutations{ResponseMutations: []*mutationrulesv3.HeaderMutation{
		wire.Setting(wire.AddLiteral("cache-control", "private")), wire.Removing("cdn-cache-control"), wire.Removing("surrogate-control"),
	}}
}
