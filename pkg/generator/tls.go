package generator

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/typed"
)

// chooseCertificates gives each host the first TLS entry that names it. Failing that, it takes one that names
// a wildcard over it, and then one that names no hosts. The Secrets of other entries are never read.
func (t *translation) chooseCertificates() {
	entries := t.ingress.Spec.TLS
	const everyHost = ""
	entryFor := map[string]int{}
	for i := len(entries) - 1; i >= 0; i-- {
		for _, host := range entries[i].Hosts {
			if name := normalHost(host); name != everyHost {
				entryFor[name] = i
			}
		}
		if len(entries[i].Hosts) == 0 {
			entryFor[everyHost] = i
		}
	}

	// useful has every name under which an entry could have covered one of the hosts.
	useful := map[string]bool{}
	for i := range t.Hosts {
		host := &t.Hosts[i]
		_, parent, _ := strings.Cut(host.Name, ".")
		chosen := false
		for _, name := range []string{host.Name, "*." + parent, "*", everyHost} {
			useful[name] = true
			if index, ok := entryFor[name]; ok && !chosen {
				chosen = true
				entry := entries[index]
				secret := types.NamespacedName{Namespace: cmp.Or(entry.SecretNamespace, t.name.Namespace), Name: entry.SecretName}
				certificate, problem := t.objects.Certificate(secret)
				host.Certificate = certificate
				if problem != nil {
					t.add(*problem)
				}
			}
		}
	}

	// A certificate often lists more names than one Ingress uses, so an entry is reported only if it covers no host at all.
	for i, entry := range entries {
		used := len(entry.Hosts) == 0
		for _, host := range entry.Hosts {
			used = used || useful[normalHost(host)]
		}
		if !used {
			t.report(TLSHostIgnored, "tls[%d] is not used: the Ingress does not hold its host %s", i, typed.Quote(entry.Hosts[0]))
		}
	}
}
