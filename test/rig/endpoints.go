package rig

import (
	"net/netip"
	"slices"

	"github.com/kourier/kourier/pkg/config"
)

// List adds an address to the endpoints of the gateways' Services, as not ready. The controller then takes it for a gateway's.
func (in *Installation) List(address netip.Addr) {
	in.tb.Helper()
	in.editEndpoints(func() { in.listed = append(in.listed, address) })
}

// Unlist takes an address out of those endpoints, as the end of its pod does.
func (in *Installation) Unlist(address netip.Addr) {
	in.tb.Helper()
	in.editEndpoints(func() {
		in.listed = slices.DeleteFunc(in.listed, func(other netip.Addr) bool { return other == address })
		in.ready = slices.DeleteFunc(slices.Clone(in.ready), func(g *Gateway) bool { return g.IP == address })
	})
}

// SetReady sets the condition of a listed gateway's endpoint.
func (g *Gateway) SetReady(ready bool) {
	in := g.in
	in.tb.Helper()
	in.editEndpoints(func() {
		if in.ready = slices.DeleteFunc(slices.Clone(in.ready), func(other *Gateway) bool { return other == g }); ready {
			in.ready = append(in.ready, g)
		}
	})
}

// ReadyGateways returns the gateways whose endpoints are ready.
func (in *Installation) ReadyGateways() []*Gateway {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.ready
}

// editEndpoints makes an edit under the lock, and writes the slice of kourier-internal anew.
func (in *Installation) editEndpoints(edit func()) {
	in.tb.Helper()
	in.mu.Lock()
	edit()
	slice := in.GatewayNamespace.Slice(config.LocalService, in.listed...)
	for i, address := range in.listed {
		slice.Endpoints[i].Conditions.Ready = new(slices.ContainsFunc(in.ready, func(g *Gateway) bool { return g.IP == address }))
	}
	in.mu.Unlock()
	in.Apply(slice)
}
