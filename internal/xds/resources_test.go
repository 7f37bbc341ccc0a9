package xds

import (
	"net/netip"
	"strconv"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/envoy"
)

// These builders make small resources whose content differs with the edition.

func cluster(name string, edition int) *Resource {
	return Encode(&clusterv3.Cluster{
		Name: name, AltStatName: strconv.Itoa(edition), ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
	})
}

func staticCluster(name string, edition int) *Resource {
	return Encode(&clusterv3.Cluster{Name: name, AltStatName: strconv.Itoa(edition)})
}

func address(edition int) []netip.AddrPort {
	return []netip.AddrPort{netip.AddrPortFrom(netip.IPv6Loopback(), uint16(8000+edition))}
}

func endpoints(name string, edition int) *Resource {
	return Encode(proxy.NewLoadAssignment(name, address(edition)))
}

func virtualHost(name string, edition int, clusters ...string) *routev3.VirtualHost {
	host := &routev3.VirtualHost{Name: name + "/" + strconv.Itoa(edition), Domains: []string{name}}
	for _, cluster := range clusters {
		action := &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: cluster}}
		host.Routes = append(host.Routes, &routev3.Route{Action: &routev3.Route_Route{Route: action}})
	}
	return host
}

func table(name string, edition int, clusters ...string) *Resource {
	return NewTable(name, []*Hosts{EncodeHosts([]*routev3.VirtualHost{virtualHost(name, edition, clusters...)})})
}

func listener(name string, edition int) *listenerv3.Listener {
	return &listenerv3.Listener{Name: name, StatPrefix: strconv.Itoa(edition)}
}

func listeners(all ...*listenerv3.Listener) *Listeners {
	return NewListeners(func(envoy.Tier) []*listenerv3.Listener { return all })
}

func put(resources ...*Resource) Update {
	update := Update{Resources: map[Key]*Resource{}}
	for _, r := range resources {
		update.Resources[r.Key] = r
	}
	return update
}

func namesOf(resources []*Resource) (names []string) {
	for _, r := range resources {
		names = append(names, r.Name)
	}
	return names
}
