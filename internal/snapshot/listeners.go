package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/envoy"
)

// replaceHosts notes who serves each host, and whether the listeners' map from names to certificates changes with that.
func (s *Snapshot) replaceHosts(old, next *share) {
	for _, host := range old.Hosts {
		if s.hosts[host.Name] == old { // Its next holder may have been served first.
			delete(s.hosts, host.Name)
			delete(s.serverNames, host.Name)
		}
	}
	for _, host := range next.Hosts {
		s.hosts[host.Name] = next
		delete(s.serverNames, host.Name)
		if host.Certificate != nil {
			s.serverNames[host.Name] = host
		}
	}

	same := func(a, b route.Host) bool {
		return a.Name == b.Name && secretOf(a, false) == secretOf(b, false) && secretOf(a, true) == secretOf(b, true)
	}
	inListeners := func(host route.Host) bool { return host.Certificate != nil || s.underWildcard(host.Name) }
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

// underWildcard reports whether some wildcard over a host has a certificate.
func (s *Snapshot) underWildcard(host string) bool {
	return slices.ContainsFunc(hosts.Patterns(host)[1:], func(wildcard string) bool { return s.serverNames[wildcard].Certificate != nil })
}

func (s *Snapshot) listeners() *xds.Listeners {
	cfg, public, local := s.settings.Config, s.secretsByName(false), s.secretsByName(true)
	return xds.NewListeners(func(tier envoy.Tier) []*listenerv3.Listener { return proxy.Listeners(cfg, public, local, tier) })
}

// secretsByName says which secret each server name gets on the public or the cluster-local port.
func (s *Snapshot) secretsByName(local bool) proxy.Certificates {
	ofGateway := s.gatewaySecrets(local)
	all := proxy.Certificates{ByName: maps.Clone(ofGateway), Default: s.defaultSecret(local)}
	anyWildcard := false
	for name, host := range s.serverNames {
		if secret := secretOf(host, local); secret != "" {
			all.ByName[name] = secret
			anyWildcard = anyWildcard || strings.HasPrefix(name, "*")
		}
	}
	// One tenant's wildcard must not take the operator's certificate from another's host, so such a host is named too.
	if anyWildcard {
		for name := range s.hosts {
			if all.ByName[name] == "" && s.underWildcard(name) {
				if secret := operatorsSecret(name, ofGateway, all.Default); secret != "" {
					all.ByName[name] = secret
				}
			}
		}
	}
	all.Default = cmp.Or(all.Default, ofGateway["*"]) // A client may give no name at all.
	return all
}

// operatorsSecret is what a name would get if no tenant had a certificate: the shared Gateway's, or else the default.
func operatorsSecret(name string, ofGateway map[string]string, fallback string) string {
	for _, pattern := range hosts.Patterns(name) {
		if secret := ofGateway[pattern]; secret != "" {
			return secret
		}
	}
	return fallback
}

// secretFor is what a gateway makes of secretsByName for one server name.
func (s *Snapshot) secretFor(name string, local bool) string {
	fallback, ofGateway := s.defaultSecret(local), s.gatewaySecrets(local)
	for _, pattern := range hosts.Patterns(name) {
		secret := cmp.Or(secretOf(s.serverNames[pattern], local), ofGateway[pattern])
		if secret == "" && s.hosts[pattern] != nil && s.underWildcard(pattern) {
			secret = operatorsSecret(pattern, ofGateway, fallback)
		}
		if secret != "" {
			return secret
		}
	}
	return fallback
}
