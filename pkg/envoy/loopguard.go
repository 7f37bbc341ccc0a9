package envoy

import (
	"net/http"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

const maxHops = 8

// WithLoopGuard stops a request that keeps coming back to the gateway. A host whose backends may lead
// back counts the request's hops and answers 508 after eight; any other host removes the count.
func WithLoopGuard(mayLeadBack bool) VirtualHostOption {
	return WithLoopGuardFor(AllTraffic, mayLeadBack)
}

// WithLoopGuardFor is WithLoopGuard for a host that only some listeners serve. On the others a 508 would reveal that it exists.
func WithLoopGuardFor(audience Audience, mayLeadBack bool) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		if !mayLeadBack {
			host.RequestHeadersToRemove = append(host.RequestHeadersToRemove, hopsHeader)
			return
		}
		host.RequestHeadersToAdd = append(host.RequestHeadersToAdd, setFormatted(hopsHeader, "%REQ("+hopsHeader+")%+"))
		guard := NewStatusRoute("loop", Match{Prefix: "/", Audience: audience}, http.StatusLoopDetected)
		guard.Match.Headers = append(guard.Match.Headers, header(hopsHeader, endingWith(strings.Repeat("+", maxHops))))
		host.Routes = append([]*routev3.Route{guard}, host.Routes...)
	}
}
