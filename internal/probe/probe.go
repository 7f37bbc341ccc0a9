// Package probe has what the routes for probes and the sender of probes must agree on.
package probe

import (
	"net/netip"
	"regexp"
	"strings"
)

const (
	// Path is what every probe asks for.
	Path = "/healthz"
	// LocalReplyPrefix starts what the probe ports put in place of the hash on an answer that the gateway made up itself.
	LocalReplyPrefix = "gateway:"
	// ScopedServer is the Server header on the probe ports of a gateway with scoped route tables.
	ScopedServer = "envoy-scoped"
	// PlainServer is that of a gateway with the plain table.
	PlainServer = "envoy-plain"
)

// Host returns a host that a domain matches. For a wildcard, it is one that no Ingress may hold.
func Host(domain, hash string) string { return strings.Replace(domain, "*", "probe-"+hash[:16], 1) }

var reserved = regexp.MustCompile(`^probe-[0-9a-f]{16}(\.|$)`)

// IsReserved reports whether Host could return this name for a wildcard. Whoever held it would get another's probes.
func IsReserved(host string) bool { return reserved.MatchString(host) }

// OwnAddress returns where a gateway that listens on these addresses is reached from its own machine.
func OwnAddress(listening []netip.Addr) netip.Addr {
	switch {
	case len(listening) == 0 || listening[0] == netip.IPv4Unspecified():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case listening[0] == netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	default:
		return listening[0]
	}
}
