package controller

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/endpointslice"
	"github.com/kourier/kourier/pkg/config"
)

func gatewayService(env config.Environment) types.NamespacedName {
	return types.NamespacedName{Namespace: env.GatewayNamespace, Name: config.LocalService}
}

// findGateways reads the slices of the gateways' cluster-local Service: any pod there gets xDS, and the ready ones are probed.
func (c *Controller) findGateways() {
	all := c.index.Slices(gatewayService(c.Environment))
	// A Service with no pods still has an empty slice. With none, it has been deleted, and that must not cut the gateways off.
	if len(all) > 0 {
		c.gatewayPods = endpointslice.Addresses(all...)
	}
	ready := endpointslice.ReadyAddresses(all...)
	c.Metrics.ReadyGateways(countPods(ready))
	if cfg := c.settings.config; cfg != nil {
		c.Prober.SetGateways(c.index.source.Gateways(cfg, ready))
	}
}

// countPods counts a dual-stack pod once, although it has an address of each family.
func countPods(addresses []netip.Addr) int {
	v4, v6 := sets.New[netip.Addr](), sets.New[netip.Addr]()
	for _, address := range addresses {
		if address.Is4() {
			v4.Insert(address)
		} else {
			v6.Insert(address)
		}
	}
	return max(v4.Len(), v6.Len())
}
