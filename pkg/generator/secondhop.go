package generator

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/pkg/config"
)

// localServicePort is where the Service config.LocalService has the gateways' plaintext port.
const localServicePort = 80

func (t *translation) localService() types.NamespacedName {
	return types.NamespacedName{Namespace: t.cfg.GatewayNamespace, Name: config.LocalService}
}

// leadsBack reports whether a backend is our own cluster-local plaintext port, as a DomainMapping's is.
func (t *translation) leadsBack(b Backend, port int32) bool {
	if t.cfg.Standalone && b.externalName != "" && isOwnMachine(b.externalName) {
		return port == int32(t.cfg.Ports.Local)
	}
	host := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(b.externalName, "."), "."+t.cfg.ClusterDomain), ".svc")
	return port == localServicePort && (b.Service == t.localService() || host == config.LocalService+"."+t.cfg.GatewayNamespace)
}

// secondHop returns the backend by which a gateway sends a request to itself, over loopback. All Ingresses share it.
func (t *translation) secondHop(written types.NamespacedName, port int32, applied *policies) Backend {
	hop := Backend{Name: "gateway", Service: t.localService(), connection: connection{protocol: clientProtocol}}
	hop.loopback = netip.AddrPortFrom(probe.OwnAddress(t.cfg.ListenAddresses), t.cfg.Ports.Local)
	// One Ingress must not use up a limit that all share. The Service behind the second hop has its own.
	hop.limits = backendLimits{responses: backendLimitsOf(t.cfg.Limits).responses}
	if applied.grpcWeb { // The call has become gRPC, whose trailers HTTP/1.1 would lose.
		hop.Name, hop.protocol = "gateway-http2", http2
	}

	// Upstream Kourier and our own first release give the written Service a cluster, named as in Backend.name.
	names := []string{written.String()}
	if applied.disableHTTP2 {
		names = append(names, fmt.Sprintf("%s/%d/%s", written, port, http1))
	} else if applied.grpcWeb {
		names = append(names, fmt.Sprintf("%s/%d/%s", written, port, http2))
	}
	for _, name := range names {
		former := hop
		former.Name = name
		if !slices.Contains(t.FormerBackends, former) {
			t.FormerBackends = append(t.FormerBackends, former)
		}
	}
	return hop
}

// IsGateway reports whether the backend is the gateway itself, so that requests cross it a second time.
func (b Backend) IsGateway() bool { return b.loopback.IsValid() }
