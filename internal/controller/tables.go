package controller

import (
	"maps"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/envoy"
)

func (c *Controller) setVirtualHosts(ing *ingress, hosts []*routev3.VirtualHost) {
	for _, name := range ing.tables {
		delete(c.tables[name], ing)
	}
	c.staleTables.Insert(ing.tables...)

	byTable := map[string][]*routev3.VirtualHost{}
	for _, h := range hosts {
		name := envoy.TableFor(h.GetDomains()[0])
		byTable[name] = append(byTable[name], h)
	}
	ing.tables = slices.Collect(maps.Keys(byTable))
	for name, hosts := range byTable {
		if c.tables[name] == nil {
			c.tables[name] = map[*ingress]*xds.Hosts{}
		}
		c.tables[name][ing] = xds.EncodeHosts(hosts)
	}
	c.staleTables.Insert(ing.tables...)
}

func (c *Controller) joinTable(name string) {
	shares := c.tables[name]
	if len(shares) == 0 && name != envoy.FallbackTable {
		delete(c.tables, name)
		c.remove(xds.Table, name)
		return
	}
	var hosts []*xds.Hosts
	for _, ing := range slices.SortedFunc(maps.Keys(shares), byName) {
		hosts = append(hosts, shares[ing])
	}
	c.put(xds.NewTable(name, hosts))
}

func byName(a, b *ingress) int {
	if a.name.Namespace != b.name.Namespace {
		return strings.Compare(a.name.Namespace, b.name.Namespace)
	}
	return strings.Compare(a.name.Name, b.name.Name)
}
