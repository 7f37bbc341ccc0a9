package xds

import (
	"iter"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/pkg/envoy"
)

// Hosts is some virtual hosts, encoded as a table that has nothing else. Protobuf merges
// concatenated messages, so any table is made by joining these, without encoding them again.
type Hosts struct {
	encoded  []byte
	version  string
	clusters []string
	// plain replaces encoded in the plain table. It is nil for most hosts, which are the same there.
	plain []byte
}

// EncodeHosts encodes virtual hosts that belong in one table.
func EncodeHosts(hosts []*routev3.VirtualHost) *Hosts {
	h := &Hosts{encoded: marshal(&routev3.RouteConfiguration{VirtualHosts: hosts})}
	h.version = digest(h.encoded)
	plain := make([]*routev3.VirtualHost, len(hosts))
	for i, host := range hosts {
		plain[i] = envoy.ForPlainTable(host)
		for _, route := range host.GetRoutes() {
			if name := route.GetRoute().GetCluster(); name != "" {
				h.clusters = append(h.clusters, name)
			}
			for _, weighted := range route.GetRoute().GetWeightedClusters().GetClusters() {
				h.clusters = append(h.clusters, weighted.GetName())
			}
		}
	}
	if !slices.Equal(plain, hosts) {
		h.plain = marshal(&routev3.RouteConfiguration{VirtualHosts: plain})
	}
	slices.Sort(h.clusters)
	h.clusters = slices.Clone(slices.Compact(h.clusters))
	return h
}

// DiffersInPlainTable reports whether envoy.ForPlainTable takes anything from these hosts.
func (h *Hosts) DiffersInPlainTable() bool { return h.plain != nil }

// Decode returns the virtual hosts as a gateway reads them.
func (h *Hosts) Decode() []*routev3.VirtualHost {
	var table routev3.RouteConfiguration
	_ = proto.Unmarshal(h.encoded, &table) // EncodeHosts made the bytes.
	return table.GetVirtualHosts()
}

// settings is all that a table has besides its name and hosts. It is the same for thousands.
type settings struct {
	encoded []byte
	version string
}

var scopedSettings, plainSettings = encodeSettings(envoy.FallbackTable), encodeSettings(envoy.PlainTable)

func encodeSettings(table string) settings {
	unnamed := envoy.NewRouteTable(table)
	unnamed.Name = ""
	encoded := marshal(unnamed)
	return settings{encoded, digest(encoded)}
}

func settingsOf(table string) settings {
	if table == envoy.PlainTable {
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

// PlainTable returns the one table that has the hosts of all these.
func PlainTable(tables []*Resource) *Resource {
	hosts := make([]*Hosts, 0, len(tables))
	for _, table := range tables {
		hosts = append(hosts, table.hosts...)
	}
	return NewTable(envoy.PlainTable, hosts)
}

func joinTable(name string, hosts []*Hosts) []byte {
	pieces := [][]byte{marshal(&routev3.RouteConfiguration{Name: name}), settingsOf(name).encoded}
	for _, h := range hosts {
		if name == envoy.PlainTable && h.DiffersInPlainTable() {
			pieces = append(pieces, h.plain)
		} else {
			pieces = append(pieces, h.encoded)
		}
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
