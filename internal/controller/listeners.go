package controller

import (
	"maps"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// serverNames has the hosts with a certificate of their own.
type serverNames struct {
	byHost map[string]serverName
	// stale means that the listeners must be built again.
	stale bool
}

type serverName struct {
	owner         *ingress
	secret        types.NamespacedName
	public, local bool
}

func newServerNames() serverNames { return serverNames{byHost: map[string]serverName{}} }

func (c *Controller) setServerNames(ing *ingress, old, next []generator.Host) {
	same := func(a, b generator.Host) bool { return nameOf(ing, a) == nameOf(ing, b) && a.Name == b.Name }
	if slices.EqualFunc(old, next, same) {
		return
	}
	names := &c.serverNames
	names.stale = names.stale || slices.ContainsFunc(slices.Concat(old, next), func(h generator.Host) bool { return h.Certificate != nil })
	for _, h := range old {
		if names.byHost[h.Name].owner == ing { // Its next holder may have been served first.
			delete(names.byHost, h.Name)
		}
	}
	for _, h := range next {
		if h.Certificate != nil {
			names.byHost[h.Name] = nameOf(ing, h)
		}
	}
}

func nameOf(owner *ingress, h generator.Host) serverName {
	name := serverName{owner: owner, public: h.Public, local: h.Local}
	if h.Certificate != nil {
		name.secret = h.Certificate.Secret
	}
	return name
}

// hostCameOrWent matters under a wildcard's certificate, where the listeners name every host.
func (n *serverNames) hostCameOrWent(host string) { n.stale = n.stale || n.underWildcard(host) }

func (n *serverNames) underWildcard(host string) bool {
	return len(n.byHost) > 0 && slices.ContainsFunc(patterns(host)[1:], func(wildcard string) bool { return n.byHost[wildcard].owner != nil })
}

func (c *Controller) changedListeners() *xds.Listeners {
	if !c.serverNames.stale {
		return nil
	}
	c.serverNames.stale = false
	cfg, public, local := c.settings.config, c.certificates(false), c.certificates(true)
	return xds.NewListeners(func(scoped bool) []*listenerv3.Listener { return generator.Listeners(cfg, public, local, scoped) })
}

// certificates says which secret each server name gets on the public or the cluster-local listener.
func (c *Controller) certificates(local bool) envoy.Certificates {
	all := envoy.Certificates{ByName: map[string]string{}}
	for name, entry := range c.serverNames.byHost {
		if (local && entry.local) || (!local && entry.public) {
			all.ByName[name] = entry.secret.String()
		}
	}
	fallback := c.settings.config.PublicCertificate
	if local {
		fallback = c.settings.config.LocalCertificate
	}
	if s := c.secrets.byName[fallback]; s == nil || !s.published {
		return all
	}
	all.Default = fallback.String()

	// One tenant's wildcard must not take the default certificate from another's host.
	if slices.ContainsFunc(slices.Collect(maps.Keys(all.ByName)), func(name string) bool { return strings.HasPrefix(name, "*") }) {
		for name := range c.hosts {
			if all.ByName[name] == "" && c.serverNames.underWildcard(name) {
				all.ByName[name] = all.Default
			}
		}
	}
	return all
}
