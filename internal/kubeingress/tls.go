package kubeingress

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// everyHost is the name of an entry of spec.tls that has no hosts.
const everyHost = ""

// hostsWithTLS returns those that spec.tls names, as they are written.
func (r *reader) hostsWithTLS() (written []string) {
	for _, entry := range r.spec.TLS {
		written = append(written, entry.Hosts...)
	}
	return written
}

// readTLS gives each site the first entry that names its host. Failing that, it takes one that names a wildcard over it, and then one that names no hosts.
// A host stays secured while its Secret is missing, so that no deletion has clients send their cookies in plaintext.
// What has no host of its own is left with the operator's default certificate, and so is an entry without a Secret.
func (r *reader) readTLS() {
	entryFor, used := map[string]int{}, make([]bool, len(r.spec.TLS))
	for i, entry := range slices.Backward(r.spec.TLS) {
		if len(entry.Hosts) == 0 {
			entryFor[everyHost] = i
		}
		for _, written := range entry.Hosts {
			entryFor[typed.Host(written)] = i
		}
	}
	for i := range r.Sites {
		site := &r.Sites[i]
		_, parent, _ := strings.Cut(site.Domain, ".")
		for _, name := range []string{site.Domain, "*." + parent, everyHost} {
			if entry, found := entryFor[name]; found && !site.Secured && site.Domain != AnyHost {
				site.Secured, site.Secret, used[entry] = true, r.readSecret(r.spec.TLS[entry].SecretName, site.Domain), true
			}
		}
	}
	for i := range used {
		if !used[i] {
			r.Problems.Addf(problem.TLSHostIgnored, "tls[%d] is not used: no host of the rules gets its certificate from it", i)
		}
	}
}

// readSecret returns no name unless the Secret has a certificate to serve.
func (r *reader) readSecret(name, domain string) (secret types.NamespacedName) {
	if name == "" {
		if r.cfg.PublicCertificate.Name == "" && !r.cfg.BehindBalancer() {
			r.Problems.Addf(problem.InvalidSecret, "host %q has no HTTPS: its entry in spec.tls has no secretName, and %s names no default certificate", domain, config.Name)
		}
		return secret
	}
	found, fault := r.objects.Certificate(types.NamespacedName{Namespace: r.Name.Namespace, Name: name})
	if fault != nil {
		r.Problems.Add(*fault)
	}
	if found == nil {
		return secret
	}
	if !found.Covers(domain) {
		r.Problems.Add(found.Mismatch(domain))
	}
	return found.Secret
}
