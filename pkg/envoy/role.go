package envoy

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// Role is what a listener is for. All listeners share the route tables, and routes tell them apart by this.
type Role string

// The roles, spelt so that each Audience is one prefix or suffix.
const (
	PublicHTTP  Role = "traffic/public/http"
	PublicHTTPS Role = "traffic/public/https"
	LocalHTTP   Role = "traffic/local/http"
	LocalHTTPS  Role = "traffic/local/https"
	Probing     Role = "probe"
)

// checkedProbing is what routes see of the role Probing; see admitOnlyProbes.
const checkedProbing = "traffic/local/" + Probing

const publicPrefix, proxiedPrefix = "traffic/public/", "traffic/public/proxied/"

// Proxied returns a public role for a listener that learns its clients' addresses from a proxy that it trusts.
// On any other, source ranges and limits for each client go by the connection's own address.
func (r Role) Proxied() Role { return Role(strings.Replace(string(r), publicPrefix, proxiedPrefix, 1)) }

func proxiedRole() *routev3.HeaderMatcher { return header(RoleHeader, startingWith(proxiedPrefix)) }

// Audience is the set of listeners that may serve a route.
type Audience int

// The audiences.
const (
	AllTraffic Audience = iota
	LocalTraffic
	PlaintextTraffic
	Probes
)

func (a Audience) roles() *matcherv3.StringMatcher {
	switch a {
	case LocalTraffic:
		return startingWith("traffic/local/")
	case PlaintextTraffic:
		return endingWith("/http")
	case Probes:
		return endingWith(string(Probing))
	default:
		return startingWith("traffic/")
	}
}
