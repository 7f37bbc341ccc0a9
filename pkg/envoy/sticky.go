package envoy

import (
	"net/http"
	"regexp"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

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

// Routes is NewRoute, behind a route for each split that takes the requests with its cookie. The others are given one.
func (s Sticky) Routes(name string, match Match, splits []Split, opts ...RouteOption) (routes []*routev3.Route) {
	placing := NewRoute(name, match, splits, opts...)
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
