package generator

import (
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/typed"
)

// checkExternalName keeps a tenant from pointing the gateway at its own admin port, or at a cloud's metadata service.
func (t *translation) checkExternalName(service types.NamespacedName, host string, port int32) *Problem {
	address, err := netip.ParseAddr(host)
	switch {
	case (err != nil && !isDNSName(strings.TrimSuffix(host, "."))) || address.Zone() != "":
		return problemf(ForbiddenBackend, "Service %q has the externalName %s, which is not a DNS name", service, typed.Quote(host))
	case port == int32(t.cfg.Ports.Admin):
		// Any name might resolve to loopback.
		return problemf(ForbiddenBackend, "Service %q is an ExternalName on port %d, which is Envoy's admin port", service, port)
	case !t.cfg.Standalone && (isOwnMachine(host) || address.Unmap().IsLinkLocalUnicast()):
		return problemf(ForbiddenBackend, "Service %q has the externalName %q, a loopback or link-local address", service, host)
	}
	return nil
}

func isOwnMachine(host string) bool {
	host = strings.TrimSuffix(host, ".")
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().IsLoopback() || address.Unmap().IsUnspecified()
	}
	last := host[strings.LastIndex(host, ".")+1:]
	// Some resolvers read 127.1 and 0x7f000001 as addresses.
	numeric := strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
	return numeric || slices.Contains([]string{"localhost", "localdomain", "ip6-localhost", "ip6-loopback"}, last)
}
