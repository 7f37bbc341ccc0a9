package xds

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kourier/kourier/internal/slots"
)

// Key identifies a resource.
type Key struct {
	Kind Kind
	Name string
}

// Resource is one encoded message. It does not change once it is published, so all streams share it.
type Resource struct {
	Key
	// Version is a hash of the content, so replicas agree on it and a restart resends nothing.
	Version string
	// RemovalDelay lengthens the time for which gateways keep this cluster once it is removed; see removal.go.
	RemovalDelay time.Duration
	// AfterTables marks a filter that does nothing. It replaces one that may guard hosts only once the gateway has the current tables.
	AfterTables bool

	encoded []byte
	// rest follows encoded in a listener with slots, and content is a certificate as a slot takes it; see slots.go.
	rest    func() []byte
	content *slots.Content
	// hosts takes the place of encoded in a table.
	hosts []*Hosts
	// endpoints names the load assignment that a cluster warms for, if it needs one.
	endpoints string
	// issuers are what the token filter is made from; see keys.go.
	issuers []Issuer
	// versionOnly marks the record of something that a gateway has, and whose content we do not know.
	versionOnly bool
	// former marks a cluster that only another controller's routes name.
	former    bool
	published time.Time
}

// Encode encodes any resource but a table.
func Encode(message proto.Message) *Resource {
	r := &Resource{encoded: marshal(message)}
	r.Version = digest(r.encoded)
	switch m := message.(type) {
	case *clusterv3.Cluster:
		r.Key = Key{Cluster, m.GetName()}
		if m.GetType() == clusterv3.Cluster_EDS {
			r.endpoints = cmp.Or(m.GetEdsClusterConfig().GetServiceName(), m.GetName())
		}
	case *endpointv3.ClusterLoadAssignment:
		r.Key = Key{Endpoints, m.GetClusterName()}
	case *tlsv3.Secret:
		r.Key = Key{Secret, m.GetName()}
	case *routev3.ScopedRouteConfiguration:
		r.Key = Key{Scope, m.GetName()}
	case *listenerv3.Listener:
		r.Key = Key{Listener, m.GetName()}
	case *corev3.TypedExtensionConfig:
		r.Key = Key{Extension, m.GetName()}
	default:
		panic(fmt.Sprintf("xds: %T is not a resource", message))
	}
	return r
}

// Any returns the resource as it is sent.
func (r *Resource) Any() *anypb.Any {
	if r.Kind == Table {
		return &anypb.Any{TypeUrl: kinds[Table].typeURL, Value: joinTable(r.Name, r.hosts)}
	}
	if r.rest != nil {
		return &anypb.Any{TypeUrl: kinds[r.Kind].typeURL, Value: slices.Concat(r.encoded, r.rest())}
	}
	return &anypb.Any{TypeUrl: kinds[r.Kind].typeURL, Value: r.encoded}
}

// sameAs compares versions. Either resource may be nil.
func (r *Resource) sameAs(other *Resource) bool {
	return r == other || (r != nil && other != nil && r.Version == other.Version)
}

func marshal(message proto.Message) []byte {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("xds: a string that is not UTF-8 reached %T: %v", message, err))
	}
	return slices.Clip(encoded)
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:12])
}

// versionOf is the version of several resources together.
func versionOf(resources []*Resource) string {
	var versions []byte
	for _, r := range resources {
		versions = append(versions, r.Version...)
	}
	return digest(versions)
}
