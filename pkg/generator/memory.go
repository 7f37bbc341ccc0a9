package generator

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// What a gateway keeps, in bytes, besides virtual hosts. A backend's has the statistics that come with its first
// request, and a certificate's some of the copies in listeners that drain.
const tableMemory, backendMemory, certificateMemory = 12 << 10, 38 << 10, 170 << 10

// certificatesMemory is for some Secrets and the hosts that they serve. With slots, a certificate is loaded once for each of a few hosts,
// at half the cost. That leaves room for the second set of slots that a change of settings brings.
func certificatesMemory(secrets, hosts int, cfg *config.Config) int {
	if cfg.CertificateSlots == 0 {
		return secrets * certificateMemory
	}
	return min(max(hosts, secrets), secrets*certificate.MostLiteralNames) * certificateMemory / 2
}

// portMemory is for a listener with two workers.
const portMemory = 200 << 10

// otherMemory counts the Services and Secrets that an Ingress names even if they do not exist yet: it keeps its place when they come.
// What it shares with another Ingress is counted for both.
func otherMemory(ing *v1alpha1.Ingress, result Result, cfg *config.Config) int64 {
	tables, services, secrets := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, host := range result.VirtualHosts {
		tables.Insert(envoy.TableFor(host.GetName()))
	}
	secured := 0
	for _, entry := range ing.Spec.TLS {
		secured += cmp.Or(len(entry.Hosts), len(result.Hosts))
		secrets.Insert(entry.SecretNamespace + "/" + entry.SecretName)
	}
	for _, rule := range ing.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &v1alpha1.HTTPIngressRuleValue{}).Paths {
			for _, split := range path.Splits {
				services.Insert(split.ServiceName)
			}
		}
	}
	return int64(len(tables)*tableMemory + max(len(services), len(result.Backends))*backendMemory + certificatesMemory(len(secrets), secured, cfg))
}
