package xds

import (
	"maps"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"

	"github.com/kourier/kourier/internal/proxy"
)

// A change of settings gives a scoped gateway's listeners a new connection manager, and new chains; see proxy.Generation.
// The gateway keeps the earlier chains too, for the connections that are open on them. Which those are depends on
// its past. So each listener's version lists its generations, and a gateway that reconnects reports them to any replica.

// Nothing tells when the last connection of a chain has closed, and each costs as much as a certificate.
// So a listener keeps this many at most. The oldest go first, and their connections drain.
const mostEarlierChains, mostEarlierGenerations = 1000, 32

// generations has those of each listener that one gateway has, by the listener's name, with the newest first.
type generations map[string][]proxy.Generation

// generationEnd follows each generation at the start of a listener's version. The newest is the last.
const generationEnd = "/"

func generationsIn(versions map[string]string) generations {
	all := generations{}
	for name, version := range versions {
		parts := strings.Split(version, generationEnd)
		for _, part := range slices.Backward(parts[:len(parts)-1]) {
			all[name] = append(all[name], proxy.Generation(part))
		}
	}
	return all
}

// forGateway returns the listeners for a gateway that has some generations, and the managers that they name. It updates what the gateway has.
func (set listenerSet) forGateway(has generations) (listeners, managers []*Resource) {
	// A Gateway's listener may go, and its managers go with it.
	maps.DeleteFunc(has, func(name string, _ []proxy.Generation) bool {
		return !slices.ContainsFunc(set, func(l sharedListener) bool { return l.Name == name })
	})
	for _, l := range set {
		if l.manager == nil {
			delete(has, l.Name)
			listeners = append(listeners, l.Resource)
			continue
		}
		earlier := l.worthKeeping(has[l.Name])
		has[l.Name] = slices.Insert(slices.Clone(earlier), 0, l.generation)
		listeners, managers = append(listeners, l.keeping(earlier)), append(managers, l.manager)
	}
	return listeners, managers
}

func (l sharedListener) worthKeeping(had []proxy.Generation) []proxy.Generation {
	if l.message == nil {
		return nil
	}
	earlier := slices.DeleteFunc(slices.Clone(had), func(g proxy.Generation) bool { return g == l.generation || !g.MayOutlive(l.generation) })
	return earlier[:min(len(earlier), mostEarlierGenerations, mostEarlierChains/(len(l.message.GetFilterChains())-1))]
}

// keeping adds the chains of earlier generations. Protobuf merges concatenated messages, so the rest is not encoded again.
func (l sharedListener) keeping(earlier []proxy.Generation) *Resource {
	if len(earlier) == 0 {
		return l.Resource
	}
	r := *l.Resource
	for _, generation := range earlier {
		r.encoded = append(r.encoded, marshal(&listenerv3.Listener{FilterChains: generation.Chains(l.message)})...)
		r.Version = string(generation) + generationEnd + r.Version
	}
	return &r
}

// dropUnusedGenerations forgets the earlier ones whose managers the gateway lacks, as it does one that it rejected.
// They have no connections, and a listener that names them would wait for ever.
func (s *stream) dropUnusedGenerations() {
	sub := &s.subs[Extension]
	for listener, all := range s.generations {
		unused := func(g proxy.Generation) bool {
			return g != all[0] && sub.active && sub.latest(g.ManagerName(listener)) == nil
		}
		if slices.ContainsFunc(all, unused) {
			s.generations[listener] = slices.DeleteFunc(slices.Clone(all), unused)
			s.inbox.retakeListeners()
		}
	}
}

// offerManagers queues those that the gateway has asked for and lacks. It may ask before its stream has taken any listeners.
func (s *stream) offerManagers() {
	sub := &s.subs[Extension]
	for _, manager := range s.managers {
		if sub.wants(manager.Name) && sub.latest(manager.Name) == nil {
			s.enqueueExtension(change{name: manager.Name, resource: manager})
		}
	}
}
