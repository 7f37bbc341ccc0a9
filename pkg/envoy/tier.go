package envoy

import (
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kourier/kourier/internal/wire"
)

// Tier is how much of the configuration a gateway can take. Each tier can take all that those before it can.
type Tier int

// The tiers.
const (
	// Plain136 is Envoy 1.36 or older, which gets the plain table.
	Plain136 Tier = iota
	// Plain is a later Envoy that gets the plain table.
	Plain
	// Scoped is Envoy 1.40 or later on the delta protocol, which gets scoped tables.
	Scoped
)

var serverNames = []string{Plain136: "envoy-plain-1.36", Plain: "envoy-plain", Scoped: "envoy-scoped"}

// ServerName is the Server header on a gateway's probe ports. It tells the tier to replicas that the gateway is not connected to.
func (t Tier) ServerName() string { return serverNames[t] }

// TierOf is the reverse of ServerName.
func TierOf(serverName string) (tier Tier, known bool) {
	i := slices.Index(serverNames, serverName)
	return Tier(max(i, 0)), i >= 0
}

// Features is a set of the things in a virtual host that not every tier can take.
type Features uint8

// The features.
const (
	// CountedBodies is the part of WithMaxRequestBody that needs no Content-Length. Envoy 1.37 rejects it.
	CountedBodies Features = 1 << iota
	// ProxyErrorRetries is RetryOnKnativeProxyErrors. The first such retry is a segmentation fault in Envoy 1.36.
	ProxyErrorRetries
	// MergedHosts are those with WithRouteOwner. They need scoped tables, and other tiers get nothing of such a host.
	MergedHosts
)

// Lacks returns the features that a gateway of this tier must not be sent.
func (t Tier) Lacks() Features {
	switch t {
	case Scoped:
		return 0
	case Plain:
		return CountedBodies | MergedHosts
	default:
		return CountedBodies | ProxyErrorRetries | MergedHosts
	}
}

// FeaturesOf returns the features that a virtual host, or any of its routes, has.
func FeaturesOf(host *routev3.VirtualHost) Features {
	features := featuresOf(host.GetTypedPerFilterConfig(), host.GetRetryPolicy())
	for _, route := range host.GetRoutes() {
		features |= featuresOf(route.GetTypedPerFilterConfig(), route.GetRoute().GetRetryPolicy())
		if route.GetMetadata().GetFilterMetadata()[wire.MetadataNamespace].GetFields()[wire.OwnerKey] != nil {
			features |= MergedHosts
		}
	}
	return features
}

func featuresOf(filters map[string]*anypb.Any, retries *routev3.RetryPolicy) (features Features) {
	if filters[countedBodyFilterName] != nil {
		features |= CountedBodies
	}
	if slices.ContainsFunc(retries.GetRetriableHeaders(), func(h *routev3.HeaderMatcher) bool { return h.GetName() == failureHeader }) {
		features |= ProxyErrorRetries
	}
	return features
}

// Without returns a copy of a virtual host that lacks some features. It cannot take away MergedHosts.
func Without(host *routev3.VirtualHost, features Features) *routev3.VirtualHost {
	host = proto.CloneOf(host)
	if features&CountedBodies != 0 {
		removeBodyCounting(host)
	}
	if features&ProxyErrorRetries != 0 {
		removeProxyErrorRetries(host)
	}
	return host
}
