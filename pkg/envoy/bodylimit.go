package envoy

import (
	"net/http"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	bodysizev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/body_size_limit/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/composite/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

const declaredBodyFilterName, countedBodyFilterName = "declared_body", "counted_body"

// WithMaxRequestBody answers 413 to a request with a larger body: at once if Content-Length says so, and otherwise
// when that much has passed. Nothing is buffered, and websockets are exempt. For the plain table, see CountedBodies.
func WithMaxRequestBody(size int64) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		tooLarge := wire.Inverted(&routev3.HeaderMatcher{
			Name: "content-length", HeaderMatchSpecifier: &routev3.HeaderMatcher_RangeMatch{RangeMatch: &typev3.Int64Range{End: size + 1}},
		})
		configureFilter(host, declaredBodyFilterName, wire.Aborting(http.StatusRequestEntityTooLarge, tooLarge))
		// body_size_limit has no settings for a host, so the host brings the whole filter.
		count := &compositev3.ExecuteFilterAction{
			TypedConfig: wire.Extension(countedBodyFilterName, &bodysizev3.BodySizeLimit{MaxRequestBytes: wrapperspb.UInt64(uint64(size))}),
		}
		configureFilter(host, countedBodyFilterName, &matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: unlessWebsocket(wire.OnMatch("count", count))})
	}
}

// removeBodyCounting leaves of WithMaxRequestBody only the check of Content-Length.
func removeBodyCounting(host *routev3.VirtualHost) {
	delete(host.TypedPerFilterConfig, countedBodyFilterName)
	for _, route := range host.Routes {
		delete(route.TypedPerFilterConfig, countedBodyFilterName)
	}
}

// unlessWebsocket keeps a websocket's messages from counting as a body. Envoy removes the header from other requests.
func unlessWebsocket(action *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	websocket := wire.RequestHeaderMatches("upgrade", &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: "websocket"}, IgnoreCase: true})
	return wire.When(wire.Negated(websocket), action)
}
