package knative

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
)

// everyHost is the name of a TLS entry that has no hosts.
const everyHost = ""

// tlsChoice is the entry that a host was given, and the name in that entry which covers the host.
type tlsChoice struct {
	host  *route.Host
	entry int
	name  string
}

// chooseCertificates gives each host the first TLS entry that names it. Failing that, it takes one that names
// a wildcard over it, and then one that names no hosts. The Secrets of other entries are never read.
func (r *reader) chooseCertificates() {
	if len(r.ingress.Spec.TLS) == 0 {
		return
	}
	entryFor := map[string]int{}
	for i := range slices.Backward(r.ingress.Spec.TLS) {
		for _, name := range r.namesOfEntry(i) {
			entryFor[name] = i
		}
	}

	var choices []tlsChoice
	// useful has every name under which an entry could have covered a host, with what the first such host was given.
	useful := map[string]tlsChoice{}
	for i := range r.Hosts {
		host := &r.Hosts[i]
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
		var fault *problem.Problem
		if host.Certificate, fault = r.objects.Certificate(r.secretOfEntry(choice.entry)); fault != nil {
			r.problems.Add(*fault)
		}
	}
	r.reportMismatches(choices)
	r.reportUnusedEntries(choices, useful)
}

func (r *reader) namesOfEntry(index int) (names []string) {
	hosts := r.ingress.Spec.TLS[index].Hosts
	if len(hosts) == 0 {
		return []string{everyHost}
	}
	for _, host := range hosts {
		if name := typed.Host(host); name != everyHost {
			names = append(names, name)
		}
	}
	return names
}

func (r *reader) secretOfEntry(index int) types.NamespacedName {
	entry := r.ingress.Spec.TLS[index]
	return types.NamespacedName{Namespace: cmp.Or(entry.SecretNamespace, r.Name.Namespace), Name: entry.SecretName}
}

// reportMismatches takes an entry for all hosts to be meant for the public ones, if there are any.
func (r *reader) reportMismatches(choices []tlsChoice) {
	anyPublic := slices.ContainsFunc(r.Hosts, func(host route.Host) bool { return host.Public })
	var certificates []*certificate.Certificate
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
		r.problems.Add(certificate.Mismatch(uncovered[certificate.Secret]...))
	}
}

// reportUnusedEntries knows that a certificate often lists more names than one Ingress uses, and that
// a wildcard is often meant only for the hosts that are left.
func (r *reader) reportUnusedEntries(choices []tlsChoice, useful map[string]tlsChoice) {
	used := make([]bool, len(r.ingress.Spec.TLS))
	for _, choice := range choices {
		used[choice.entry] = true
	}
	for i, entry := range r.ingress.Spec.TLS {
		relevant := len(entry.Hosts) == 0
		for _, name := range r.namesOfEntry(i) {
			choice, found := useful[name]
			relevant = relevant || found
			if found && (!used[i] || name == choice.host.Name) && r.secretOfEntry(choice.entry) != r.secretOfEntry(i) {
				r.problems.Addf(problem.TLSHostIgnored, "tls[%d] with Secret %s is not used for host %q: a host has one certificate, and tls[%d] gives it Secret %s",
					i, typed.Quote(r.secretOfEntry(i).String()), choice.host.Name, choice.entry, typed.Quote(r.secretOfEntry(choice.entry).String()))
				break
			}
		}
		if !relevant {
			r.problems.Addf(problem.TLSHostIgnored, "tls[%d] is not used: the Ingress does not hold its host %s", i, typed.Quote(entry.Hosts[0]))
		}
	}
}
