package snapshot

import (
	"cmp"
	"net/netip"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// Query is where a request arrives. Its names are in lower case, with no port.
type Query struct {
	Host, ServerName string
	// Local means the cluster-local ports.
	Local bool
}

// Found is all that bears on the requests of one Query.
type Found struct {
	// Secret is the certificate that the server name gets, if any.
	Secret string
	Config *config.Config
	// Domain is the host, or the wildcard over it, that is served. If there is none, the rest is empty too.
	Domain      string
	Owner       types.NamespacedName
	Served      generator.Result
	VirtualHost *routev3.VirtualHost
	// Addresses are by cluster.
	Addresses map[string][]netip.AddrPort
}

// Owner returns who is served exactly this domain. It has no name if nobody is.
func (s *Snapshot) Owner(domain string) types.NamespacedName {
	return cmp.Or(s.hosts[domain], &share{}).owner
}

// Lookup answers from the very bytes that gateways are sent.
func (s *Snapshot) Lookup(q Query) Found {
	found := Found{Secret: s.secretFor(q.ServerName, q.Local), Config: s.settings.Config, Addresses: map[string][]netip.AddrPort{}}
	domains := hosts.Patterns(q.Host)
	i := slices.IndexFunc(domains, func(domain string) bool { return s.hosts[domain] != nil })
	if i < 0 {
		return found
	}
	sh := s.hosts[domains[i]]
	found.Domain, found.Owner, found.Served = domains[i], sh.owner, sh.Result
	for _, host := range sh.hostsIn(envoy.TableFor(found.Domain)).Decode() {
		if slices.Contains(host.GetDomains(), found.Domain) {
			found.VirtualHost = host
		}
	}
	for _, b := range sh.Backends {
		found.Addresses[b.Name] = s.backend(b).addresses
	}
	return found
}
