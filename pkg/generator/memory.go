package generator

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/envoy"
)

// What a gateway keeps, in bytes, besides virtual hosts. A backend's has the statistics that come with its first
// request, and a certificate's some of the copies in listeners that drain.
const tableMemory, backendMemory, certificateMemory = 12 << 10, 38 << 10, 170 << 10

// portMemory is for a listener with two workers.
const portMemory = 200 << 10

// otherMemory counts the Services and Secrets that an Ingress names even if they do not exist yet: it keeps its place when they come.
// What it shares with another Ingress is counted for both.
func otherMemory(ing *v1alpha1.Ingress, result Result) int64 {
	tables, services, secrets := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, host := range result.VirtualHosts {
		tables.Insert(envoy.TableFor(host.GetName()))
	}
	for _, entry := range ing.Spec.TLS {
		secrets.Insert(entry.SecretNamespace + "/" + entry.SecretName)
	}
	for _, rule := range ing.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &v1alpha1.HTTPIngressRuleValue{}).Paths {
			for _, split := range path.Splits {
				services.Insert(split.ServiceName)
			}
		}
	}
	return int64(len(tables)*tableMemory + max(len(services), len(result.Backends))*backendMemory + len(secrets)*certificateMemory)
}
