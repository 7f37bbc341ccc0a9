package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/route"
)

// serverNames has the secrets of the hosts with a certificate of their own, on the public and on the cluster-local port.
type serverNames struct {
	public, local map[string]string
	// wildcards are those among the hosts.
	wildcards sets.Set[string]
}

func newServerNames() serverNames {
	return serverNames{map[string]string{}, map[string]string{}, sets.New[string]()}
}

func (n serverNames) on(local bool) map[string]string {
	if local {
		return n.local
	}
	return n.public
}

func (n serverNames) remove(host string) {
	delete(n.public, host)
	delete(n.local, host)
	n.wildcards.Delete(host)
}

func (n serverNames) set(host route.Host) {
	n.remove(host.Name)
	for _, local := range []bool{false, true} {
		if secret := secretOf(host, local); secret != "" {
			n.on(local)[host.Name] = secret
		}
	}
	if host.Certificate != nil && strings.HasPrefix(host.Name, "*") {
		n.wildcards.Insert(host.Name)
	}
}

// replaceHosts notes who serves each host, and whether the listeners' map from names to certificates changes with that.
func (s *Snapshot) replaceHosts(old, next *share) {
	for _, host := range old.Hosts {
		if s.hosts[host.Name] == old { // Its next holder may have been served first.
			delete(s.routeHosts, host.Name)
			delete(s.hosts, host.Name)
			s.serverNames.remove(host.Name)
		}
	}
	for _, host := range next.Hosts {
		s.hosts[host.Name] = next
		if delete(s.routeHosts, host.Name); host.OfRoutes {
			s.routeHosts.Insert(host.Name)
		}
		s.serverNames.set(host)
	}

	same := func(a, b route.Host) bool {
		return a.Name == b.Name && a.OfRoutes == b.OfRoutes && secretOf(a, false) == secretOf(b, false) && secretOf(a, true) == secretOf(b, true)
	}
	inListeners := func(host route.Host) bool {
		return host.Certificate != nil || s.underWildcard(host.Name, host.OfRoutes)
	}
	if !slices.EqualFunc(old.Hosts, next.Hosts, same) && slices.ContainsFunc(slices.Concat(old.Hosts, next.Hosts), inListeners) {
		s.staleListeners = true
	}
}

// secretOf names a host's own certificate on the public or the cluster-local port, if it has one there.
func secretOf(host route.Host, local bool) string {
	if host.Certificate == nil || (local && !host.Local) || (!local && !host.Public) {
		return ""
	}
	return host.Certificate.Secret.String()
}

func (s *Snapshot) defaultSecret(local bool) string {
	chosen := s.settings.Public
	if local {
		chosen = s.settings.Local
	}
	if chosen == nil {
		return ""
	}
	return chosen.Secret.String()
}

// underWildcard reports whether a wildcard over a host has another tenant's certificate. A ListenerSet's is meant for the hosts of routes.
func (s *Snapshot) underWildcard(host string, ofRoutes bool) bool {
	return slices.ContainsFunc(hosts.Patterns(host)[1:], func(wildcard string) bool {
		return s.serverNames.wildcards.Has(wildcard) || (!ofRoutes && s.brought.Has(wildcard))
	})
}

// secretsByName says which secret each server name gets on the public or the cluster-local port.
func (s *Snapshot) secretsByName(local bool) proxy.Certificates {
	ofGateway := s.gatewaySecrets(local)
	all := proxy.Certificates{ByName: maps.Clone(s.serverNames.on(local)), Default: s.defaultSecret(local)}
	for name, secret := range ofGateway {
		all.ByName[name] = cmp.Or(all.ByName[name], secret)
	}
	anyWildcard := !local && len(s.brought) > 0
	for name := range s.serverNames.wildcards {
		anyWildcard = anyWildcard || s.serverNames.on(local)[name] != ""
	}
	// One tenant's wildcard must not take the operator's certificate from another's host, so such a host is named too.
	if anyWildcard {
		for name := range s.hosts {
			if all.ByName[name] != "" {
				continue
			}
			if secret := s.keptFromWildcards(name, ofGateway, all.Default); secret != "" {
				all.ByName[name] = secret
			}
		}
	}
	all.Default = cmp.Or(all.Default, ofGateway["*"]) // A client may give no name at all.
	return all
}

// keptFromWildcards returns what a host under a tenant's wildcard would get without that: the shared Gateway's secret, or else the default.
// It is empty for any other name.
func (s *Snapshot) keptFromWildcards(name string, ofGateway map[string]string, fallback string) string {
	ofRoutes := s.routeHosts.Has(name)
	if s.hosts[name] == nil || !s.underWildcard(name, ofRoutes) {
		return ""
	}
	for _, pattern := range hosts.Patterns(name) {
		if secret := ofGateway[pattern]; secret != "" && (ofRoutes || !s.brought.Has(pattern)) {
			return secret
		}
	}
	return fallback
}

// secretFor is what a gateway makes of secretsByName for one server name.
func (s *Snapshot) secretFor(name string, local bool) string {
	fallback, ofGateway := s.defaultSecret(local), s.gatewaySecrets(local)
	for _, pattern := range hosts.Patterns(name) {
		if secret := cmp.Or(s.serverNames.on(local)[pattern], ofGateway[pattern], s.keptFromWildcards(pattern, ofGateway, fallback)); secret != "" {
			return secret
		}
	}
	return fallback
}
