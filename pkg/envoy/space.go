package envoy

import (
	"fmt"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/wire"
)

// Space keeps the hosts of a Gateway with an address of its own apart from all others. It is a prefix, such as gw-1a2b/,
// on the names of its tables, and on what its listeners look a table up by. The public ports have the SharedSpace.
type Space string

// SharedSpace has Knative's hosts, and those of the shared Gateway.
const SharedSpace Space = ""

// NewSpace takes lower-case hexadecimal digits.
func NewSpace(id string) Space { return Space("gw-" + id + "/") }

// SpacePattern finds a Space in a Role. It is a pattern of Lua's.
const SpacePattern = "gw%-%x+/"

// TableFor is the function of that name, for a domain in this space.
func (s Space) TableFor(domain string) string { return string(s) + TableFor(domain) }

// Port is one of a Gateway's ports, as its clients know it.
type Port struct {
	Space  Space
	Number uint16
	TLS    bool
}

// Scheme is http or https.
func (p Port) Scheme() string {
	if p.TLS {
		return "https"
	}
	return "http"
}

// Role is that of the port's listener, such as traffic/public/gw-1a2b/80/http.
func (p Port) Role() Role { return Role(publicPrefix + p.roleEnd()) }

// roleEnd is the part of the role that Proxied and Hidden leave as it is.
func (p Port) roleEnd() string {
	if p.Space == SharedSpace {
		return p.Scheme()
	}
	return fmt.Sprintf("%s%d/%s", p.Space, p.Number, p.Scheme())
}

// roles matches the requests that come in on the port.
func (p Port) roles() []*routev3.HeaderMatcher {
	all := []*routev3.HeaderMatcher{wire.Header(RoleHeader, wire.EndingWith("/"+p.roleEnd()))}
	if p.Space == SharedSpace { // The cluster-local roles end in the same way.
		all = append(all, wire.Header(RoleHeader, wire.StartingWith(publicPrefix)))
	}
	return all
}

// ScopeHeader has what a request's table is looked up by. Only its first two labels count for that.
const ScopeHeader = "x-kourier-scope"

// FallenThrough is its value, after the Space, for a request that no route took in a virtual host with WithFallThrough.
const FallenThrough = FallbackTable + ".fallen"

// FallThroughKey is in such a virtual host's metadata.
const FallThroughKey = "falls_through"

// WithFallThrough marks a virtual host whose routes have WithRouteOwner; see Match.UnservedHost.
func WithFallThrough() VirtualHostOption {
	return func(host *routev3.VirtualHost) { host.Metadata = withEntry(host.GetMetadata(), FallThroughKey, "true") }
}
