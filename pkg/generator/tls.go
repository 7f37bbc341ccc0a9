package generator

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/typed"
)

// chooseCertificates gives each held host the first TLS entry that names it, or else a wildcard over it,
// or else no host at all. The Secrets of other entries are never read.
func (t *translation) chooseCertificates() {
	entries := t.ingress.Spec.TLS
	const everyHost = ""
	entryFor := map[string]int{}
	for i := len(entries) - 1; i >= 0; i-- {
		for _, host := range entries[i].Hosts {
			entryFor[cmp.Or(normalHost(host), " ")] = i
		}
		if len(entries[i].Hosts) == 0 {
			entryFor[everyHost] = i
		}
	}

	covers := map[string]bool{}
	for i := range t.Hosts {
		host := &t.Hosts[i]
		_, parent, _ := strings.Cut(host.Name, ".")
		chosen := false
		for _, name := range []string{host.Name, "*." + parent, "*", everyHost} {
			covers[name] = true
			if index, ok := entryFor[name]; ok && !chosen {
				chosen = true
				entry := entries[index]
				var problem *Problem
				secret := types.NamespacedName{Namespace: cmp.Or(entry.SecretNamespace, t.name.Namespace), Name: entry.SecretName}
				if host.Certificate, problem = t.objects.Certificate(secret); problem != nil {
					t.add(*problem)
				}
			}
		}
	}

	// A certificate often lists more names than one Ingress uses, so only a wholly idle entry is worth a word.
	for i, entry := range entries {
		used := len(entry.Hosts) == 0
		for _, host := range entry.Hosts {
			used = used || covers[normalHost(host)]
		}
		if !used {
			t.report(TLSHostIgnored, "tls[%d] is not used: the Ingress does not hold its host %s", i, typed.Quote(entry.Hosts[0]))
		}
	}
}
