package snapshot

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// Query is where a request arrives. Its names are in lower case, with no port.
type Query struct {
	Host, ServerName string
	// Local means the cluster-local ports.
	Local bool
	// Gateway is the owner's name of one with an address of its own, and Port then has a number. Otherwise Port says only whether it is TLS.
	Gateway types.NamespacedName
	Port    envoy.Port
}

// Found is all that bears on the requests of one Query.
type Found struct {
	// Secret is the certificate that the server name gets, if any.
	Secret string
	// Certificate is that Secret's.
	Certificate *certificate.Certificate
	Config      *config.Config
	// Keyless says why some issuers have given no keys, by their names. The controller fills it in.
	Keyless map[string]string
	// Domain is the host, or the wildcard over it, that is served. If there is none, the next three are empty too.
	Domain      string
	Owner       types.NamespacedName
	Served      generator.Result
	VirtualHost *route.VirtualHost
	// Merged are the virtual hosts of the Gateway API that are tried before that one, in turn. Problems has those of their routes' owners.
	// The controller fills in both.
	Merged   []*route.VirtualHost
	Problems map[types.NamespacedName][]problem.Problem
	// Port is the Query's, in its space. It has no number if that Gateway has no such port.
	Port envoy.Port
	// Addresses are by cluster.
	Addresses map[string][]netip.AddrPort
}

// Owner returns the Knative Ingress that is served exactly this domain. It has no name if none is.
func (s *Snapshot) Owner(domain string) types.NamespacedName {
	if sh := s.hosts[domain]; sh != nil && !sh.Merged {
		return sh.owner
	}
	return types.NamespacedName{}
}

// Lookup answers from what gateways are sent.
func (s *Snapshot) Lookup(q Query) Found {
	found := Found{Config: s.settings.Config, Addresses: map[string][]netip.AddrPort{}}
	if q.Gateway.Name != "" {
		for _, port := range cmp.Or(s.gateways[q.Gateway], &servedGateway{}).ports {
			if port.Number == q.Port.Number && port.TLS == q.Port.TLS {
				found.Port, found.Secret = port.Port, s.secretOn(port, q.ServerName)
			}
		}
		found.Certificate, found.Config = s.certificateIn(found.Secret), found.Config.AtOwnAddress()
		return found
	}
	found.Port, found.Secret = envoy.Port{Number: envoy.UsualPort(q.Port.Scheme()), TLS: q.Port.TLS}, s.secretFor(q.ServerName, q.Local)
	found.Certificate = s.certificateIn(found.Secret)
	domains := hosts.Patterns(q.Host)
	i := slices.IndexFunc(domains, func(domain string) bool { return s.Owner(domain).Name != "" })
	if i < 0 {
		return found
	}
	sh := s.hosts[domains[i]]
	found.Domain, found.Owner, found.Served = domains[i], sh.owner, sh.Result
	for _, host := range sh.Remodel() {
		if slices.Contains(host.Domains, found.Domain) {
			found.VirtualHost = host
		}
	}
	for _, b := range sh.Backends {
		found.Addresses[b.Name] = s.Addresses(b)
	}
	return found
}

// Addresses returns those that gateways have for a backend.
func (s *Snapshot) Addresses(b backend.Backend) []netip.AddrPort {
	return cmp.Or(s.backend(b), &servedBackend{}).addresses
}

// certificateIn takes a secret's name, and returns nil unless that is served.
func (s *Snapshot) certificateIn(secret string) *certificate.Certificate {
	namespace, name, _ := strings.Cut(secret, "/")
	return cmp.Or(s.certificates[types.NamespacedName{Namespace: namespace, Name: name}], &servedCertificate{}).Certificate
}

// Certificates lists those that are served, in no order.
func (s *Snapshot) Certificates() []*certificate.Certificate {
	all := make([]*certificate.Certificate, 0, len(s.certificates))
	for _, c := range s.certificates {
		all = append(all, c.Certificate)
	}
	return all
}

// OutsideDefault returns the default certificate of a port, and the hosts of that port which get it although it does not
// cover them, sorted. Callers in the cluster choose among an Ingress's names, so there one that is covered is enough.
func (s *Snapshot) OutsideDefault(local bool) (chosen *certificate.Certificate, uncovered []string) {
	chosen = s.settings.Public
	if local {
		chosen = s.settings.Local
	}
	if chosen == nil {
		return nil, nil
	}
	covered := func(host route.Host) bool { return host.Local && chosen.Covers(host.Name) }
	for _, sh := range s.shares {
		if sh.Merged || (local && slices.ContainsFunc(sh.Hosts, covered)) { // A merged host may well be meant for plain HTTP.
			continue
		}
		for _, host := range sh.Hosts {
			// With a default certificate, a host without its own never gets another's wildcard; see secretsByName.
			if onPort := (local && host.Local) || (!local && host.Public); onPort && host.Certificate == nil && !chosen.Covers(host.Name) {
				uncovered = append(uncovered, host.Name)
			}
		}
	}
	slices.Sort(uncovered)
	return chosen, uncovered
}

// EmptyBackends lists the backends that need endpoints and have none, by name.
func (s *Snapshot) EmptyBackends() (empty []backend.Backend) {
	for _, ofService := range s.backends {
		for _, b := range ofService {
			if b.whyEmpty != "" {
				empty = append(empty, b.Backend)
			}
		}
	}
	slices.SortFunc(empty, func(a, b backend.Backend) int { return strings.Compare(a.Name, b.Name) })
	return empty
}
