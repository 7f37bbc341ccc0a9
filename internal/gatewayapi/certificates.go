package gatewayapi

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// readCertificates gives the listener's hostname the first certificate. A later one is for those of its names that the earlier ones lack.
func (l *Listener) readCertificates(spec *gatewayv1.ListenerTLSConfig, objects GatewayObjects, cfg *config.Config) {
	refs := ptr.Deref(spec, gatewayv1.ListenerTLSConfig{}).CertificateRefs
	if len(refs) == 0 {
		ownPort := l.Port.Space != envoy.SharedSpace // The public one has the operator's default.
		if l.lacksCertificate = ownPort || cfg.PublicCertificate.Name == ""; ownPort {
			l.Unresolved = fault(gatewayv1.ListenerReasonInvalidCertificateRef, "it has no tls.certificateRefs")
		}
		return
	}
	l.Certificates = map[string]*certificate.Certificate{}
	var earlier []*certificate.Certificate
	for _, ref := range refs {
		found, unresolved := l.certificateOf(ref, objects)
		if l.Unresolved = cmp.Or(l.Unresolved, unresolved); found == nil {
			continue
		}
		if earlier == nil {
			l.Certificates[l.Hostname] = found
		}
		for _, name := range found.Names() {
			name = strings.ToLower(name)
			isNew := !slices.ContainsFunc(earlier, func(other *certificate.Certificate) bool { return other.Covers(name) })
			if earlier != nil && isNew && hosts.Covers(l.Hostname, name) && typed.IsDNSName(strings.TrimPrefix(name, "*.")) {
				l.Certificates[name] = found
			}
		}
		earlier = append(earlier, found)
	}
	l.lacksCertificate = earlier == nil
}

// certificateOf returns both if the Secret has gone bad, and its last good certificate is served.
func (l *Listener) certificateOf(ref gatewayv1.SecretObjectReference, objects GatewayObjects) (*certificate.Certificate, *problem.Problem) {
	secret := referentOf(ref.Group, ptr.Deref(ref.Kind, "Secret"), ref.Namespace, ref.Name, l.Gateway)
	if secret.group != "" || secret.kind != "Secret" {
		return nil, fault(gatewayv1.ListenerReasonInvalidCertificateRef, "%s is not a Secret", secret)
	}
	if refusal := checkGrant(l.Gateway, secret, objects); refusal != nil {
		return nil, refusal
	}
	l.secrets = append(l.secrets, secret.NamespacedName)
	found, unusable := objects.Certificate(secret.NamespacedName)
	if unusable != nil {
		return found, fault(gatewayv1.ListenerReasonInvalidCertificateRef, "%s", unusable.Message)
	}
	return found, nil
}

// CertificatesOn returns those of a port's listeners, with those of the Sets, by the server names that get them.
func (g *Gateway) CertificatesOn(port envoy.Port) map[string]*certificate.Certificate {
	all := map[string]*certificate.Certificate{}
	for _, l := range g.everyListener() {
		for name, found := range l.Certificates {
			if l.Refusal == nil && l.Port == port && (all[name] == nil || name == l.Hostname) {
				all[name] = found
			}
		}
	}
	return all
}

// CertificateCount leaves out those of the Sets.
func (g *Gateway) CertificateCount() (count int) {
	for _, l := range g.Listeners {
		count += len(l.Certificates)
	}
	return count
}

// WildcardsOfSets returns the hostnames on a port for which the Sets bring a certificate, and that are wildcards.
func (g *Gateway) WildcardsOfSets(port envoy.Port) sets.Set[string] {
	all := sets.New[string]()
	for _, set := range g.Sets {
		for _, l := range set.Listeners {
			if l.Refusal == nil && l.Port == port && len(l.Certificates) > 0 && strings.HasPrefix(l.Hostname, "*") {
				all.Insert(l.Hostname)
			}
		}
	}
	return all
}

// AwaitSecrets gives each listener that names a Secret which is yet to be read the certificates that it had in an earlier reading, which may be nil.
// An edit that names another Secret must not take the certificate away in between, and must not hold up any other listener.
func (g *Gateway) AwaitSecrets(earlier *Gateway, unread func(secret types.NamespacedName) bool, objects GatewayObjects) {
	before := map[route.Listener]*Listener{}
	unnamed := func(l route.Listener) route.Listener { // The same edit may rename it.
		l.Name = ""
		return l
	}
	for _, l := range cmp.Or(earlier, &Gateway{}).everyListener() {
		if l.Refusal == nil {
			before[unnamed(l.Listener)] = l
		}
	}
	for _, l := range g.everyListener() {
		if l.awaitsSecret = slices.ContainsFunc(l.secrets, unread); !l.awaitsSecret || before[unnamed(l.Listener)] == nil {
			continue
		}
		for name, had := range before[unnamed(l.Listener)].Certificates {
			if current, _ := objects.Certificate(had.Secret); current != nil {
				l.Certificates[name] = current
			}
		}
	}
}

// AwaitsSecrets means that a status would be premature. It leaves out the Sets.
func (g *Gateway) AwaitsSecrets() bool {
	return slices.ContainsFunc(g.Listeners, func(l Listener) bool { return l.awaitsSecret })
}
