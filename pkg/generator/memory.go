package generator

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// What a gateway keeps, in bytes, besides virtual hosts. A backend's has the statistics that come with its first
// request, and a certificate's some of the copies in listeners that drain.
const tableMemory, backendMemory, certificateMemory = 12 << 10, 38 << 10, 170 << 10

// emptySlotMemory is for each of certificate-slots, used or not. slotMemory is for each host that has one, and
// counts its certificate twice, since a change of settings brings a second set of slots. The rest of that set comes from the room for traffic.
const emptySlotMemory, slotMemory = 13 << 10, 74 << 10

// SettingsMemory estimates the bytes that the settings cost a gateway with no hosts.
func SettingsMemory(cfg *config.Config) int64 { return int64(cfg.CertificateSlots) * emptySlotMemory }

// slotsAdjustment is what certificate-slots changes in the cost of some hosts' certificates. One that is yet to come counts as having a chain of its own.
func slotsAdjustment(hosts []route.Host, cfg *config.Config) (bytes int) {
	if cfg.CertificateSlots == 0 {
		return 0
	}
	slots, ownChain := map[types.NamespacedName]int{}, sets.New[types.NamespacedName]()
	for _, host := range hosts {
		if c := host.Certificate; c != nil {
			if slots[c.Secret]++; host.Local || !slices.Contains(c.LiteralNames(), host.Name) {
				ownChain.Insert(c.Secret)
			}
		}
	}
	for secret, count := range slots {
		if !ownChain.Has(secret) {
			bytes += count*slotMemory - certificateMemory
		}
	}
	return bytes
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
	return int64(len(tables)*tableMemory + max(len(services), len(result.Backends))*backendMemory + len(secrets)*certificateMemory + slotsAdjustment(result.Hosts, cfg))
}
