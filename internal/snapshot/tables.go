package snapshot

import (
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/envoy"
)

// tablePart is the virtual hosts that one owner has in one table.
type tablePart struct {
	table string
	hosts *xds.Hosts
}

func encodeParts(space envoy.Space, all []*routev3.VirtualHost) (parts []tablePart) {
	byTable := map[string][]*routev3.VirtualHost{}
	for _, host := range all {
		table := space.TableFor(host.GetDomains()[0])
		byTable[table] = append(byTable[table], host)
	}
	for table, virtualHosts := range byTable {
		parts = append(parts, tablePart{table, xds.EncodeHosts(virtualHosts)})
	}
	return parts
}

func (sh *share) hostsIn(table string) *xds.Hosts {
	return sh.parts[slices.IndexFunc(sh.parts, func(part tablePart) bool { return part.table == table })].hosts
}

// Features returns what an owner's hosts have that not every gateway gets.
func (s *Snapshot) Features(owner types.NamespacedName) (features envoy.Features) {
	for _, part := range s.shareOf(owner).parts {
		features |= part.hosts.Features()
	}
	return features
}

func (s *Snapshot) replaceParts(old, next *share) {
	byOwner := func(a, b *share) int { return hosts.Compare(a.owner, b.owner) }
	for _, part := range old.parts {
		i, _ := slices.BinarySearchFunc(s.tables[part.table], old, byOwner)
		s.tables[part.table] = slices.Delete(s.tables[part.table], i, i+1)
		s.staleTables.Insert(part.table)
	}
	for _, part := range next.parts {
		i, _ := slices.BinarySearchFunc(s.tables[part.table], next, byOwner)
		s.tables[part.table] = slices.Insert(s.tables[part.table], i, next)
		s.staleTables.Insert(part.table)
	}
}

// joinTable keeps the fallback table even when it is empty, since every request for an unknown host ends there.
func (s *Snapshot) joinTable(name string) {
	var parts []*xds.Hosts
	for _, sh := range s.tables[name] {
		parts = append(parts, sh.hostsIn(name))
	}
	if len(parts) > 0 || name == envoy.FallbackTable {
		s.put(xds.NewTable(name, parts))
	} else {
		s.remove(xds.Table, name)
	}
	if len(parts) == 0 {
		delete(s.tables, name)
	}
}
