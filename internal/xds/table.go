package xds

import (
	"iter"
	"slices"
	"sync"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/envoy"
)

// Hosts is some virtual hosts, encoded as a table that has nothing else. Protobuf merges
// concatenated messages, so any table is made by joining these, without encoding them again.
type Hosts struct {
	encoded  []byte
	version  string
	clusters []string
	features envoy.Features
	// reduced has, by tier, what encodes the hosts without the features that it lacks. It is nil for hosts with no features.
	reduced *[envoy.Scoped]func() *Hosts
}

// EncodeHosts encodes virtual hosts that belong in one table.
func EncodeHosts(hosts []*routev3.VirtualHost) *Hosts {
	h := &Hosts{encoded: marshal(&routev3.RouteConfiguration{VirtualHosts: hosts})}
	h.version = digest(h.encoded)
	for _, host := range hosts {
		h.features |= envoy.FeaturesOf(host)
		for _, route := range host.GetRoutes() {
			action := route.GetRoute()
			h.clusters = append(h.clusters, action.GetCluster())
			for _, weighted := range action.GetWeightedClusters().GetClusters() {
				h.clusters = append(h.clusters, weighted.GetName())
			}
			for _, mirror := range action.GetRequestMirrorPolicies() {
				h.clusters = append(h.clusters, mirror.GetCluster())
			}
		}
	}
	// A table waits for each cluster that is listed here, so one that never comes would hold it back for good.
	h.clusters = slices.DeleteFunc(h.clusters, func(name string) bool { return name == "" || name == wire.MissingCluster })
	slices.Sort(h.clusters)
	h.clusters = slices.Clone(slices.Compact(h.clusters))
	if h.features != 0 {
		// Most installations have no gateway that needs a second copy, so it is made when one first does.
		h.reduced = new([envoy.Scoped]func() *Hosts)
		for tier := range envoy.Scoped {
			h.reduced[tier] = sync.OnceValue(func() *Hosts { return h.without(tier.Lacks()) })
		}
	}
	return h
}

// Features returns what these hosts have that not every gateway gets.
func (h *Hosts) Features() envoy.Features { return h.features }

// forTier returns the hosts as a gateway of one tier gets them.
func (h *Hosts) forTier(tier envoy.Tier) *Hosts {
	if h.features&tier.Lacks() == 0 {
		return h
	}
	return h.reduced[tier]()
}

func (h *Hosts) without(features envoy.Features) *Hosts {
	var table routev3.RouteConfiguration
	_ = proto.Unmarshal(h.encoded, &table) // EncodeHosts made the bytes.
	hosts := table.GetVirtualHosts()
	for i, host := range hosts {
		hosts[i] = envoy.Without(host, features)
	}
	return EncodeHosts(hosts)
}

// settings is all that a table has besides its name and hosts. It is the same for thousands.
type settings struct {
	encoded []byte
	version string
}

var scopedSettings, plainSettings = encodeSettings(envoy.FallbackTable), encodeSettings(proxy.PlainTable)

func encodeSettings(table string) settings {
	unnamed := proxy.NewRouteTable(table)
	unnamed.Name = ""
	encoded := marshal(unnamed)
	return settings{encoded, digest(encoded)}
}

func settingsOf(table string) settings {
	if table == proxy.PlainTable {
		return plainSettings
	}
	return scopedSettings
}

// NewTable returns the table with these hosts, in this order. Its bytes are joined only when it is sent.
func NewTable(name string, hosts []*Hosts) *Resource {
	content := []byte(name + settingsOf(name).version)
	for _, h := range hosts {
		content = append(content, h.version...)
	}
	return &Resource{Key: Key{Table, name}, Version: digest(content), hosts: hosts}
}

// PlainTable returns the one table that has the hosts of all these, without the features that a tier lacks.
func PlainTable(tables []*Resource, tier envoy.Tier) *Resource {
	hosts := make([]*Hosts, 0, len(tables))
	for _, table := range tables {
		for _, h := range table.hosts {
			if h.features&envoy.MergedHosts == 0 {
				hosts = append(hosts, h.forTier(tier))
			}
		}
	}
	return NewTable(proxy.PlainTable, hosts)
}

func joinTable(name string, hosts []*Hosts) []byte {
	pieces := [][]byte{marshal(&routev3.RouteConfiguration{Name: name}), settingsOf(name).encoded}
	for _, h := range hosts {
		pieces = append(pieces, h.encoded)
	}
	return slices.Concat(pieces...)
}

// withoutContent returns what a stream needs to know of a table that it will not send again: its version and clusters.
func (r *Resource) withoutContent() *Resource {
	return &Resource{Key: r.Key, Version: r.Version, hosts: []*Hosts{{clusters: slices.Collect(r.clusters())}}}
}

// clusters yields the clusters that a table routes to. A nil table has none.
func (r *Resource) clusters() iter.Seq[string] {
	return func(yield func(string) bool) {
		if r == nil {
			return
		}
		for _, h := range r.hosts {
			for _, name := range h.clusters {
				if !yield(name) {
					return
				}
			}
		}
	}
}
