package xds

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// shareManager takes the connection manager out of a TLS listener's chains, and returns it as a resource that they name.
// Envoy reads the whole listener for each new certificate, and the copies would be most of it.
//
// Envoy applies a new version of such a resource only to new connections. So the name has a hash of the content: a new
// authorizer then changes every chain, and drains it. The first chain, which takes no connections, keeps its copy. A bad
// manager is thus refused with its listener. Refused alone, it would leave the listener to close every connection.
func shareManager(listener *listenerv3.Listener) *Resource {
	manager := listener.GetFilterChains()[0].GetFilters()[0].GetTypedConfig()
	name := listener.GetName() + "_" + digest(manager.GetValue())
	reference := []*listenerv3.Filter{{Name: name, ConfigType: &listenerv3.Filter_ConfigDiscovery{ConfigDiscovery: &corev3.ExtensionConfigSource{
		TypeUrls: []string{manager.GetTypeUrl()},
		ConfigSource: &corev3.ConfigSource{
			ConfigSourceSpecifier: &corev3.ConfigSource_Ads{},
			InitialFetchTimeout:   durationpb.New(0), // The listener must not start without it.
		},
	}}}}
	for _, chain := range listener.GetFilterChains()[1:] {
		chain.Filters = reference
	}
	return Encode(&corev3.TypedExtensionConfig{Name: name, TypedConfig: manager})
}

// offerManagers queues those that the gateway has asked for and lacks. It may ask before its stream has taken any listeners.
func (s *stream) offerManagers() {
	sub := &s.subs[Manager]
	for _, manager := range s.managers {
		if sub.wants(manager.Name) && sub.latest(manager.Name) == nil {
			s.enqueue(Manager, change{name: manager.Name, resource: manager})
		}
	}
}
