// Package probe has what the routes for probes and the sender of probes must agree on.
package probe

import (
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"knative.dev/networking/pkg/http/header"
)

const (
	// Path is what every probe asks for.
	Path = "/healthz"
	// HealthHost is the Host of the gateways' own readiness probe.
	HealthHost = "internalkourier"
	// LocalReplyPrefix starts what the probe ports put in place of the hash on an answer that the gateway made up itself.
	LocalReplyPrefix = "gateway:"
)

// The headers of a probe, in the lower case that routes use.
const (
	// MarkHeader tells a probe from other requests.
	MarkHeader = "k-network-probe"
	// HashHeader asks for the Ingress's hash, and answers with it.
	HashHeader = "k-network-hash"
)

// Request is one request to a gateway's probe port.
type Request struct {
	Host string
	// Backend is the value for envoy.ProbeHeader, if any.
	Backend string
	// Foreign marks the host of another Ingress, a DomainMapping's target. Its hash is not known, so any will do.
	Foreign bool
	// RoutesOnly asks only whether a mapped host has the paths of the target whose hash is Backend. The gateway answers 204 if so.
	RoutesOnly bool
	// Merged marks a host of the Gateway API, which only gateways with scoped tables have. Space is its envoy.Space.
	Merged bool
	Space  string
}

// Headers returns what makes a request a probe.
func Headers() map[string]string {
	return map[string]string{":method": http.MethodGet, ":path": Path, MarkHeader: header.ProbeValue}
}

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
