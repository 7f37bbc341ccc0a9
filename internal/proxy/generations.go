package proxy

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

// Envoy reads a whole listener for each new certificate, and copies of the connection manager would be most of it. So
// on a scoped gateway the filter chains only name their manager, which is a resource of its own. The first chain, which
// takes no connections, keeps a copy. A bad manager is thus refused with its listener. Refused alone, it would
// leave the listener to close every connection.
//
// Such a resource must never change under its name. Envoy 1.40 would build it with the listener that first had the chain, which
// may be long gone, and a manager with discovered filters then crashes it. So each manager has a name and chains of its
// own, a Generation. Envoy drains the chains that a listener loses, so a gateway keeps its earlier ones, which
// new connections are no longer led to.

// Generation is two hashes: of what a connection must not outlive, such as how its client's address is found, and of the manager.
type Generation string

// chainSeparator comes before the Generation in a chain's name.
const chainSeparator = "@"

func newGeneration(lasting *listenerv3.Listener, manager *anypb.Any) Generation {
	hash := func(content *anypb.Any) string {
		sum := sha256.Sum256(content.GetValue())
		return hex.EncodeToString(sum[:6])
	}
	return Generation(hash(wire.Pack(lasting)) + "-" + hash(manager))
}

// lastingSettings leaves out those that an open connection may keep as they were. The table of keys says the same.
func lastingSettings(cfg config.Config) *config.Config {
	cfg.AccessLog, cfg.CountFailures, cfg.Tracing, cfg.HideServerHeader = config.AccessLog{}, false, config.Tracing{}, false
	cfg.StreamIdleTimeout, cfg.Limits.ConnectionIdleTimeout = 0, 0
	cfg.Limits.HTTP2Streams, cfg.Limits.HTTP2WindowBytes, cfg.Limits.HeaderBytes = 0, 0, 0
	return &cfg
}

// GenerationOf is empty for a listener whose chains have their own managers.
func GenerationOf(listener *listenerv3.Listener) Generation {
	for _, chain := range listener.GetFilterChains() {
		_, generation, _ := strings.Cut(chain.GetName(), chainSeparator)
		return Generation(generation)
	}
	return ""
}

// MayOutlive reports whether connections of an earlier generation may stay open beside those of a later one.
func (g Generation) MayOutlive(later Generation) bool {
	lasting, _, _ := strings.Cut(string(later), "-")
	return strings.HasPrefix(string(g), lasting+"-")
}

func (g Generation) chain(name string) string {
	if g == "" {
		return name
	}
	return name + chainSeparator + string(g)
}

// ManagerName is the name of a listener's connection manager.
func (g Generation) ManagerName(listener string) string { return listener + "_" + string(g) }

// ManagerOf returns the connection manager that the chains of a listener with a Generation name.
func ManagerOf(listener *listenerv3.Listener) *corev3.TypedExtensionConfig {
	return &corev3.TypedExtensionConfig{Name: GenerationOf(listener).ManagerName(listener.GetName()), TypedConfig: packedManager(listener)}
}

func packedManager(listener *listenerv3.Listener) *anypb.Any {
	return listener.GetFilterChains()[0].GetFilters()[0].GetTypedConfig()
}

// filters returns what a chain that takes connections has.
func (g Generation) filters(listener *listenerv3.Listener) []*listenerv3.Filter {
	if g == "" {
		return listener.GetFilterChains()[0].GetFilters()
	}
	return []*listenerv3.Filter{DiscoveredFilter(&corev3.TypedExtensionConfig{Name: g.ManagerName(listener.GetName()), TypedConfig: packedManager(listener)})}
}

// DiscoveredFilter names a network filter that is a resource of its own.
func DiscoveredFilter(filter *corev3.TypedExtensionConfig) *listenerv3.Filter {
	return &listenerv3.Filter{Name: filter.GetName(), ConfigType: &listenerv3.Filter_ConfigDiscovery{ConfigDiscovery: extensionSource(filter.GetTypedConfig())}}
}

// Chains returns those that take a listener's connections, as they were in this earlier generation.
func (g Generation) Chains(listener *listenerv3.Listener) (chains []*listenerv3.FilterChain) {
	filters := g.filters(listener)
	for _, current := range listener.GetFilterChains()[1:] {
		chain := proto.CloneOf(current)
		name, _, _ := strings.Cut(chain.GetName(), chainSeparator)
		chain.Name, chain.Filters = g.chain(name), filters
		chains = append(chains, chain)
	}
	return chains
}
