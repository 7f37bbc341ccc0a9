package xds

import (
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/kourier/kourier/internal/slots"
	"github.com/kourier/kourier/pkg/envoy"
)

// OldestEnvoy is the minor version of the oldest Envoy that is supported, which upstream Kourier 1.21 installs.
const OldestEnvoy = 36

// Gateway describes a connected Envoy.
type Gateway struct {
	Address      string `json:"address"`
	EnvoyVersion string `json:"envoyVersion"`
	// Unsupported means that it is older than OldestEnvoy, or does not tell its version. It is served as that one would be.
	Unsupported  bool   `json:"unsupported"`
	Protocol     string `json:"protocol"`
	ScopedRoutes bool   `json:"scopedRoutes"`
	// KeepsRoutes means that it is sent none, because this replica has doubts about its own.
	KeepsRoutes bool `json:"keepsRoutes"`
	// InSync means that it has acknowledged all that is in the store.
	InSync        bool   `json:"inSync"`
	LastRejection string `json:"lastRejection,omitempty"`
	// CertificateSlots is nil unless its listener has any.
	CertificateSlots *slots.Usage `json:"certificateSlots,omitempty"`

	tier     envoy.Tier
	withheld Doubts
}

// describe also chooses the tier. Scopes need delta, or each change would resend them all, and envoy.Scoped needs 1.40.
func describe(address string, node *corev3.Node, delta bool, withheld Doubts) Gateway {
	version := node.GetUserAgentBuildVersion().GetVersion()
	atLeast := func(minor uint32) bool { return version.GetMajorNumber() > 1 || version.GetMinorNumber() >= minor }
	gateway := Gateway{
		Address:      address,
		EnvoyVersion: fmt.Sprintf("%d.%d.%d", version.GetMajorNumber(), version.GetMinorNumber(), version.GetPatch()),
		Unsupported:  !atLeast(OldestEnvoy),
		Protocol:     "state-of-the-world",
		KeepsRoutes:  withheld.Routes,
		tier:         envoy.Plain136,
		withheld:     withheld,
	}
	if delta {
		gateway.Protocol = "delta"
	}
	switch {
	case delta && atLeast(40):
		gateway.tier, gateway.ScopedRoutes = envoy.Scoped, true
	case atLeast(37):
		gateway.tier = envoy.Plain
	}
	return gateway
}
