package envoy

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/wire"
)

// ServerNameHeader holds the name in the client's handshake, on the TLS ports of a Space other than the shared one.
// Its virtual hosts must remove it.
const ServerNameHeader = "x-kourier-server-name"

// WithServerName narrows a route to the connections that were made for a domain, which may be a wildcard other than *.
func WithServerName(domain string) RouteOption {
	return func(route *routev3.Route) {
		route.Match.Headers = append(route.Match.Headers, serverNameIs(domain))
	}
}

// WithOtherServerName narrows a route to all other connections, including those that gave no name.
func WithOtherServerName(domain string) RouteOption {
	return func(route *routev3.Route) {
		for _, spelling := range []string{domain, domain + "."} { // Browsers send a URL's final dot.
			other := wire.Inverted(serverNameIs(spelling))
			other.TreatMissingHeaderAsEmpty = true
			route.Match.Headers = append(route.Match.Headers, other)
		}
	}
}

func serverNameIs(domain string) *routev3.HeaderMatcher {
	if suffix, wildcard := strings.CutPrefix(domain, "*"); wildcard {
		return wire.Header(ServerNameHeader, wire.InAnyCase(wire.EndingWith(suffix)))
	}
	return wire.Header(ServerNameHeader, wire.InAnyCase(wire.Exactly(domain)))
}
