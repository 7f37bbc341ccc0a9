// Package envoy builds Envoy's virtual hosts and routes, by functional options. It knows nothing of
// Kubernetes or Knative's objects, and trusts its callers to pass names and values that Envoy accepts.
package envoy

import (
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kourier/kourier/internal/wire"
)

// VirtualHostOption adds one feature to a virtual host.
type VirtualHostOption func(*routev3.VirtualHost)

// NewVirtualHost returns a virtual host whose first matching route wins. Options never change the routes passed in.
func NewVirtualHost(name string, domains []string, routes []*routev3.Route, opts ...VirtualHostOption) *routev3.VirtualHost {
	host := &routev3.VirtualHost{Name: name, Domains: domains, Routes: routes}
	for _, opt := range opts {
		opt(host)
	}
	return host
}

// WithOwner names the host's owner for the access log. In a scoped table, it also keeps the
// requests that match none of the host's routes from falling to a wildcard.
func WithOwner(owner string) VirtualHostOption {
	return func(host *routev3.VirtualHost) { setMetadata(host, wire.OwnerKey, owner) }
}

func setMetadata(host *routev3.VirtualHost, key, text string) {
	host.Metadata = withEntry(host.GetMetadata(), key, text)
}

// withEntry changes and returns the metadata of a host or a route, which may be nil.
func withEntry(metadata *corev3.Metadata, key, text string) *corev3.Metadata {
	ours := metadata.GetFilterMetadata()[wire.MetadataNamespace]
	if ours.GetFields() == nil {
		ours = &structpb.Struct{Fields: map[string]*structpb.Value{}}
	}
	ours.Fields[key] = structpb.NewStringValue(text)
	if metadata.GetFilterMetadata() == nil {
		metadata = &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{}}
	}
	metadata.FilterMetadata[wire.MetadataNamespace] = ours
	return metadata
}

// withFilter is the option that gives a host one setting of one filter.
func withFilter(filter string, config proto.Message) VirtualHostOption {
	return func(host *routev3.VirtualHost) { configureFilter(host, filter, config) }
}

func configureFilter(host *routev3.VirtualHost, filter string, config proto.Message) {
	setFilter(host, filter, wire.Pack(config))
}

// enableFilter turns on a filter that needs no setting of the host's.
func enableFilter(host *routev3.VirtualHost, filter string) {
	configureFilter(host, filter, &routev3.FilterConfig{Config: &anypb.Any{}})
}

func setFilter(host *routev3.VirtualHost, filter string, config *anypb.Any) {
	if host.TypedPerFilterConfig == nil {
		host.TypedPerFilterConfig = map[string]*anypb.Any{}
	}
	host.TypedPerFilterConfig[filter] = config
}

// WithProbeHash gives a host the hash that its probes are answered with. The public ports give it out only for AllTraffic.
// A route for Knative's probes beside each path would be half of all routes, so a filter on the listener hands it out.
func WithProbeHash(audience Audience, hash string) VirtualHostOption {
	key := wire.LocalHashKey
	if audience == AllTraffic {
		key = wire.PublicHashKey
	}
	return func(host *routev3.VirtualHost) { setMetadata(host, key, hash) }
}

// FallbackTable holds the domains that have no key of their own: wildcards and single labels.
const FallbackTable = "*.*"

// TableFor returns the name of the scoped table that a lower-case domain belongs in: its first two labels.
func TableFor(domain string) string {
	first, rest, found := strings.Cut(domain, ".")
	if !found || first == "*" {
		return FallbackTable
	}
	second, _, _ := strings.Cut(rest, ".")
	return domain[:len(first)+1+len(second)]
}

// The names of routes that follow from others.
const (
	loopRoute      = "loop"
	websocketRoute = "websocket"
	preflightRoute = "preflight"
	// LookalikeRoute is for those whose Match has Lookalikes.
	LookalikeRoute = "lookalike"
)

// Size is what some virtual hosts cost a gateway.
type Size struct {
	// Routes counts each split of each route, apart from those for probes and those that follow from others.
	Routes int
	Bytes  int
	// Memory estimates the bytes that a gateway keeps for them.
	Memory int64
}

// Plus returns the size with one more virtual host.
func (s Size) Plus(host *routev3.VirtualHost) Size {
	encoded := proto.Size(host)
	s.Bytes, s.Memory = s.Bytes+encoded, s.Memory+memoryOf(host, encoded)
	for _, route := range host.GetRoutes() {
		if !slices.Contains([]string{loopRoute, websocketRoute, preflightRoute, LookalikeRoute}, route.GetName()) && !isFor(route, Probes) {
			s.Routes += max(1, len(route.GetRoute().GetWeightedClusters().GetClusters()))
		}
	}
	return s
}
