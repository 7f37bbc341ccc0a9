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
	placing.TypedPerFilterConfig = map[string]*anypb.Any{privateFilterName: wire.Pack(&mutationv3.HeaderMutationPerRoute{Mutations: NotForSharedCaches()})}
	for i, split := range splits {
		value := s.Values[split.Cluster]
		if value == "" {
			continue
		}
		// Envoy's cookie matcher sees only the first cookie of a name, and a browser sends one for each path.
		// \C is any byte: another cookie need not be UTF-8.
		staying := NewRoute(name, match, []Split{split}, opts...)
		staying.Match.Headers = append(staying.Match.Headers, wire.Header("cookie", wire.Matching(`(\C*[;, ])?`+regexp.QuoteMeta(s.Cookie+"="+value)+`([;, ]\C*)?`)))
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

const privateFilterName = "private"

// NotForSharedCaches makes a response private, which overrules public and s-maxage, and removes the headers that a CDN would obey instead.
func NotForSharedCaches() *mutationv3.Mutations {
	return &mutationv3.Mutations{ResponseMutations: []*mutationrulesv3.HeaderMutation{
		wire.Setting(wire.AddLiteral("cache-control", "private")), wire.Removing("cdn-cache-control"), wire.Removing("surrogate-control"),
	}}
}
