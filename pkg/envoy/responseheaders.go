package envoy

import (
	"maps"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/wire"
)

const hstsHeader = "strict-transport-security"

// ResponseEdits are changes to the headers of a host's responses. Names are in lower case.
type ResponseEdits struct {
	// Set has literal values, which replace the application's. Those of set-cookie are added to them instead.
	Set map[string][]string
	// Remove has no name that Set has.
	Remove []string
	// BehindBalancer means that X-Forwarded-Proto, and not the port, says whether a request came over HTTPS.
	BehindBalancer bool
}

// WithResponseEdits changes the headers of responses. Strict-Transport-Security is set only over HTTPS, as RFC 6797 asks.
// It comes after the options that add routes.
func WithResponseEdits(edits ResponseEdits) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		host.ResponseHeadersToRemove = append(host.ResponseHeadersToRemove, edits.Remove...)
		for _, name := range slices.Sorted(maps.Keys(edits.Set)) {
			if name == hstsHeader {
				host.Routes = edits.withHSTS(host.Routes)
			} else {
				host.ResponseHeadersToAdd = append(host.ResponseHeadersToAdd, edits.setting(name)...)
			}
		}
	}
}

func (e ResponseEdits) setting(name string) (options []*corev3.HeaderValueOption) {
	for i, value := range e.Set[name] {
		if i == 0 && name != "set-cookie" {
			options = append(options, wire.SetLiteral(name, value))
		} else {
			options = append(options, wire.AddLiteral(name, value))
		}
	}
	return options
}

// withHSTS gives HTTPS routes of its own, because all listeners share the tables and a header can have no condition.
func (e ResponseEdits) withHSTS(routes []*routev3.Route) (all []*routev3.Route) {
	overHTTPS := wire.Header(RoleHeader, wire.EndingWith("/https"))
	if e.BehindBalancer {
		overHTTPS = forwardedOverHTTPS()
	}
	for _, route := range routes {
		if !isFor(route, Probes, PlaintextTraffic) {
			secure := variantOf(route, overHTTPS)
			secure.ResponseHeadersToAdd = append(secure.ResponseHeadersToAdd, e.setting(hstsHeader)...)
			all = append(all, secure)
		}
		all = append(all, route)
	}
	return all
}
