package envoy

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kourier/kourier/internal/wire"
)

// The gateway's own request headers. None reaches an application.
const (
	// RoleHeader holds the Role of the listener that a request came in on, whatever the client sent.
	RoleHeader = "x-kourier-role"
	// ProbeHeader lets a probe choose among a host's backends.
	ProbeHeader = "x-kourier-probe"
	// SpaceHeader has the Space of a probe's host. Only the probe ports read it.
	SpaceHeader = "x-kourier-space"
)

// Role is what a listener is for. All listeners share the route tables, and routes tell them apart by this.
type Role string

// The roles, spelt so that each Audience is one prefix or suffix.
const (
	PublicHTTP  Role = "traffic/public/http"
	PublicHTTPS Role = "traffic/public/https"
	LocalHTTP   Role = "traffic/local/http"
	LocalHTTPS  Role = "traffic/local/https"
	// Probing is cluster-local too, since its listeners admit only probes. So most hosts need no route for those.
	Probing Role = "traffic/local/probe"
)

const publicPrefix, proxiedPrefix, hiddenPrefix = "traffic/public/", "traffic/public/proxied/", "traffic/public/hidden/"

const localPrefix = "traffic/local/"

// Proxied returns a public role for a listener that learns its clients' addresses from a proxy that it trusts.
// On any other, source ranges and limits for each client go by the connection's own address.
func (r Role) Proxied() Role { return Role(strings.Replace(string(r), publicPrefix, proxiedPrefix, 1)) }

// Hidden returns a public role for a listener whose clients may have a node's address in place of their own.
func (r Role) Hidden() Role { return Role(strings.Replace(string(r), publicPrefix, hiddenPrefix, 1)) }

// InSpace returns Probing for the hosts of a Space, which may be given as a format.
func (r Role) InSpace(space string) Role {
	return Role(strings.Replace(string(r), localPrefix, localPrefix+space, 1))
}

// IsPublic reports whether clients from outside reach a listener with this role.
func (r Role) IsPublic() bool { return strings.HasPrefix(string(r), publicPrefix) }

func proxiedRole() *routev3.HeaderMatcher {
	return wire.Header(RoleHeader, wire.StartingWith(proxiedPrefix))
}

// Audience is the set of listeners that may serve a route.
type Audience int

// The audiences.
const (
	AllTraffic Audience = iota
	LocalTraffic
	PlaintextTraffic
	Probes
	PublicTraffic
)

func (a Audience) roles() *matcherv3.StringMatcher {
	switch a {
	case LocalTraffic:
		return wire.StartingWith(localPrefix)
	case PublicTraffic:
		return wire.StartingWith(publicPrefix)
	case PlaintextTraffic:
		return wire.EndingWith("/http")
	case Probes:
		return wire.EndingWith("probe")
	default:
		return wire.StartingWith("traffic/")
	}
}
