package envoy

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// metadataNamespace is also the name of the Lua filter, which can read only its own metadata.
const metadataNamespace = "kourier"

const ownerKey = "owner"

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
	return func(host *routev3.VirtualHost) { setMetadata(host, ownerKey, owner) }
}

func setMetadata(host *routev3.VirtualHost, key, text string) {
	ours := host.GetMetadata().GetFilterMetadata()[metadataNamespace]
	if ours.GetFields() == nil {
		ours = &structpb.Struct{Fields: map[string]*structpb.Value{}}
	}
	ours.Fields[key] = structpb.NewStringValue(text)
	if allocated(&host.Metadata).FilterMetadata == nil {
		host.Metadata.FilterMetadata = map[string]*structpb.Struct{}
	}
	host.Metadata.FilterMetadata[metadataNamespace] = ours
}

// hostMetadata is the format string that reads what setMetadata wrote.
func hostMetadata(key string) string {
	return "%METADATA(VIRTUAL_HOST:" + metadataNamespace + ":" + key + ")%"
}

func configureFilter(host *routev3.VirtualHost, filter string, config proto.Message) {
	if host.TypedPerFilterConfig == nil {
		host.TypedPerFilterConfig = map[string]*anypb.Any{}
	}
	host.TypedPerFilterConfig[filter] = pack(config)
}
