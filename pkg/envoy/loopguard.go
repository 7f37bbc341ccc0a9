package envoy

import (
	"net/http"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/wire"
)

const (
	maxHops    = 8
	hopsHeader = "x-kourier-hops"
)

// WithLoopGuard stops a request that keeps coming back to the gateway. A host whose backends may lead back counts the request's
// hops, and answers 508 after eight; any other host removes the count. Outside its audience a 508 would reveal that the host exists.
func WithLoopGuard(audience Audience, mayLeadBack bool) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		if !mayLeadBack {
			host.RequestHeadersToRemove = append(host.RequestHeadersToRemove, hopsHeader)
			return
		}
		host.RequestHeadersToAdd = append(host.RequestHeadersToAdd, wire.SetFormatted(hopsHeader, "%REQ("+hopsHeader+")%+"))
		guard := NewStatusRoute(loopRoute, Match{Prefix: "/", Audience: audience}, http.StatusLoopDetected, "the request keeps coming back to the gateway")
		guard.Match.Headers = append(guard.Match.Headers, wire.Header(hopsHeader, wire.EndingWith(strings.Repeat("+", maxHops))))
		host.Routes = append([]*routev3.Route{guard}, host.Routes...)
	}
}
