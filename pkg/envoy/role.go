package envoy

import matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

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
		return exactly(string(Probing))
	default:
		return startingWith("traffic/")
	}
}
