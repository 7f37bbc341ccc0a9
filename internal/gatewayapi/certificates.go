package gatewayapi

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/problem"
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
