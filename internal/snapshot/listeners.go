package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/xds"
)

// replaceHosts notes who serves each host, and whether the listeners' map from names to certificates changes with that.
func (s *Snapshot) replaceHosts(old, next *share) {
	for _, host := range old.Hosts {
		if s.hosts[host.Name] == old { // Its next holder may have been served first.
			delete(s.routeHosts, host.Name)
			delete(s.hosts, host.Name)
			delete(s.serverNames, host.Name)
		}
	}
	for _, host := range next.Hosts {
		s.hosts[host.Name] = next
		if delete(s.routeHosts, host.Name); host.OfRoutes {
			s.routeHosts.Insert(host.Name)
		}
		delete(s.serverNames, host.Name)
		if host.Certificate != nil {
			s.serverNames[host.Name] = host
		}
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
		return s.serverNames[wildcard].Certificate != nil || (!ofRoutes && s.brought.Has(wildcard))
	})
}

func (s *Snapshot) listeners() *xds.Listeners {
	return xds.NewPortListeners(s.settings.Config, s.secretsByName(false), s.secretsByName(true))
}

// secretsByName says which secret each server name gets on the public or the cluster-local port.
func (s *Snapshot) secretsByName(local bool) proxy.Certificates {
	ofGateway := s.gatewaySecrets(local)
	all := proxy.Certificates{ByName: maps.Clone(ofGateway), Default: s.defaultSecret(local)}
	anyWildcard := !local && len(s.brought) > 0
	for name, host := range s.serverNames {
		if secret := secretOf(host, local); secret != "" {
			all.ByName[name] = secret
			anyWildcard = anyWildcard || strings.HasPrefix(name, "*")
		}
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
		if secret := cmp.Or(secretOf(s.serverNames[pattern], local), ofGateway[pattern], s.keptFromWildcards(pattern, ofGateway, fallback)); secret != "" {
			return secret
		}
	}
	return fallback
}
