package slots

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
)

// Content is one version of a certificate, as gateways are sent it.
type Content struct {
	// Secret and Version are the name and the version of its own SDS secret, and Encoded is that secret.
	Secret, Version string
	Encoded         []byte
	// Certificate and Encoded are nil for what a gateway has from an earlier stream.
	Certificate *certificate.Certificate
}

// Secrets finds the current content of a secret, or nil. Stale means that a gateway may have a newer one, from another replica.
type Secrets func(secret string) (content *Content, stale bool)

// fits reports whether Envoy, given the certificate in a slot, would choose it for this server name and for no other.
// Its other names do no harm if they hash to other chains, since nobody who asks for those gets to this one.
func (c *Content) fits(serverName string, s shape) bool {
	names, chain := c.Certificate.LiteralNames(), s.chainOf(serverName)
	meets := func(other string) bool { return other != serverName && s.chainOf(other) == chain }
	return slices.Contains(names, serverName) && !slices.ContainsFunc(names, meets)
}

// Plan says which secret the public TLS port shows for each server name. It does not change, so all gateways share it.
type Plan struct {
	cfg *config.Config
	// byName has the wildcards too.
	byName   map[string]string
	fallback string
	// wildcards are those that the listener has to try before the shared chains.
	wildcards map[string]string

	// changes is the last answer of changesSince, and since the plan that it was for. Nearly all gateways ask the same.
	mu      sync.Mutex
	since   weak.Pointer[Plan]
	changes []string
}

// NewPlan keeps the map that it is given.
func NewPlan(cfg *config.Config, public proxy.Certificates) *Plan {
	all := map[string]string{}
	for name, secret := range public.ByName {
		if isWildcard(name) {
			all[name] = secret
		}
	}
	// A shared chain shows the default certificate anyway, so a wildcard for that is needed only under one for another.
	needed := maps.Clone(all)
	maps.DeleteFunc(needed, func(wildcard, _ string) bool {
		return !slices.ContainsFunc(hosts.Patterns(wildcard), func(wider string) bool { return all[wider] != "" && all[wider] != public.Default })
	})
	return &Plan{cfg: cfg, byName: public.ByName, fallback: public.Default, wildcards: needed}
}

// changesSince returns the names that have come or gone, or have another secret.
func (p *Plan) changesSince(old *Plan) []string {
	if old == p {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.since.Value() == old {
		return p.changes
	}
	p.since, p.changes = weak.Make(old), nil
	kept := 0
	for name, secret := range p.byName {
		before, had := old.byName[name]
		if had {
			kept++
		}
		if before != secret {
			p.changes = append(p.changes, name)
		}
	}
	if kept < len(old.byName) {
		for name := range old.byName {
			if p.byName[name] == "" {
				p.changes = append(p.changes, name)
			}
		}
	}
	return p.changes
}

// namesOf returns the names that show any of some secrets.
func (p *Plan) namesOf(secrets sets.Set[string]) (names []string) {
	if len(secrets) == 0 {
		return nil
	}
	for name, secret := range p.byName {
		if secrets.Has(secret) {
			names = append(names, name)
		}
	}
	return names
}

func isWildcard(name string) bool { return strings.HasPrefix(name, "*") }

// covers reports whether a wildcard would take a name before it got to its shared chain.
func (p *Plan) covers(name string) bool {
	return len(p.wildcards) > 0 && slices.ContainsFunc(hosts.Patterns(name), func(pattern string) bool { return p.wildcards[pattern] != "" })
}

// slowFrom is the count of chains at which a gateway needs a tenth of a second for each new one.
const slowFrom = 500

// Suggestion returns a value for certificate-slots, with room to grow, if the present one is too low for the certificates. Otherwise it returns 0.
func (p *Plan) Suggestion(secrets Secrets) int {
	sharing := 0
	for name, secret := range p.byName {
		if content, _ := secrets(secret); content != nil && secret != p.fallback && slices.Contains(content.Certificate.LiteralNames(), name) {
			sharing++
		}
	}
	if present := int(p.cfg.CertificateSlots); sharing <= present || present == config.MostCertificateSlots || (present == 0 && sharing < slowFrom) {
		return 0
	}
	const step = 1000
	return min((sharing*3/2+step-1)/step*step, config.MostCertificateSlots)
}
