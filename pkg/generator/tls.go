package generator

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/typed"
)

// everyHost is the name of a TLS entry that has no hosts.
const everyHost = ""

// tlsChoice is the entry that a host was given, and the name in that entry which covers the host.
type tlsChoice struct {
	host  *Host
	entry int
	name  string
}

// chooseCertificates gives each host the first TLS entry that names it. Failing that, it takes one that names
// a wildcard over it, and then one that names no hosts. The Secrets of other entries are never read.
func (t *translation) chooseCertificates() {
	if len(t.ingress.Spec.TLS) == 0 {
		return
	}
	entryFor := map[string]int{}
	for i := range slices.Backward(t.ingress.Spec.TLS) {
		for _, name := range t.namesOfEntry(i) {
			entryFor[name] = i
		}
	}

	var choices []tlsChoice
	// useful has every name under which an entry could have covered a host, with what the first such host was given.
	useful := map[string]tlsChoice{}
	for i := range t.Hosts {
		host := &t.Hosts[i]
		_, parent, _ := strings.Cut(host.Name, ".")
		names := []string{host.Name, "*." + parent, "*", everyHost}
		best := slices.IndexFunc(names, func(name string) bool { _, named := entryFor[name]; return named })
		if best < 0 {
			continue
		}
		choice := tlsChoice{host, entryFor[names[best]], names[best]}
		choices = append(choices, choice)
		for _, name := range names {
			useful[name] = cmp.Or(useful[name], choice)
		}
		certificate, problem := t.objects.Certificate(t.secretOfEntry(choice.entry))
		host.Certificate = certificate
		if problem != nil {
			t.add(*problem)
		}
	}
	t.reportMismatches(choices)
	t.reportUnusedEntries(choices, useful)
}

func (t *translation) namesOfEntry(index int) (names []string) {
	hosts := t.ingress.Spec.TLS[index].Hosts
	if len(hosts) == 0 {
		return []string{everyHost}
	}
	for _, host := range hosts {
		if name := normalHost(host); name != everyHost {
			names = append(names, name)
		}
	}
	return names
}

func (t *translation) secretOfEntry(index int) types.NamespacedName {
	entry := t.ingress.Spec.TLS[index]
	return types.NamespacedName{Namespace: cmp.Or(entry.SecretNamespace, t.name.Namespace), Name: entry.SecretName}
}

// reportMismatches takes an entry for all hosts to be meant for the public ones, if there are any.
func (t *translation) reportMismatches(choices []tlsChoice) {
	anyPublic := slices.ContainsFunc(t.Hosts, func(host Host) bool { return host.Public })
	var certificates []*Certificate
	uncovered := map[types.NamespacedName][]string{}
	for _, choice := range choices {
		host, certificate := choice.host, choice.host.Certificate
		meant := host.Public || !anyPublic || (choice.name != everyHost && choice.name != "*")
		if certificate == nil || !meant || certificate.Covers(host.Name) {
			continue
		}
		if uncovered[certificate.Secret] == nil {
			certificates = append(certificates, certificate)
		}
		uncovered[certificate.Secret] = append(uncovered[certificate.Secret], host.Name)
	}
	for _, certificate := range certificates {
		t.add(certificate.Mismatch(uncovered[certificate.Secret]...))
	}
}

// reportUnusedEntries knows that a certificate often lists more names than one Ingress uses, and that
// a wildcard is often meant only for the hosts that are left.
func (t *translation) reportUnusedEntries(choices []tlsChoice, useful map[string]tlsChoice) {
	used := make([]bool, len(t.ingress.Spec.TLS))
	for _, choice := range choices {
		used[choice.entry] = true
	}
	for i, entry := range t.ingress.Spec.TLS {
		relevant := len(entry.Hosts) == 0
		for _, name := range t.namesOfEntry(i) {
			choice, found := useful[name]
			relevant = relevant || found
			if found && (!used[i] || name == choice.host.Name) && t.secretOfEntry(choice.entry) != t.secretOfEntry(i) {
				t.report(TLSHostIgnored, "tls[%d] with Secret %s is not used for host %q: a host has one certificate, and tls[%d] gives it Secret %s",
					i, typed.Quote(t.secretOfEntry(i).String()), choice.host.Name, choice.entry, typed.Quote(t.secretOfEntry(choice.entry).String()))
				break
			}
		}
		if !relevant {
			t.report(TLSHostIgnored, "tls[%d] is not used: the Ingress does not hold its host %s", i, typed.Quote(entry.Hosts[0]))
		}
	}
}
