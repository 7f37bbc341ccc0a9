package generator_test

import (
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

func TestOnlyACertificateThatCanTakeSlotsIsEstimatedSo(t *testing.T) {
	const a, b, c = "a.example.com", "b.example.com", "c.example.com"
	for what, test := range map[string]struct {
		hosts, names []string
		local        bool
		changeInKiB  int64
	}{
		"one host":      {hosts: []string{a}, names: []string{a}, changeInKiB: 74 - 170},
		"three hosts":   {hosts: []string{a, b, c}, names: []string{a, b, c}, changeInKiB: 3*74 - 170},
		"a wildcard":    {hosts: []string{a}, names: []string{"*.example.com"}},
		"one not named": {hosts: []string{a, b, c}, names: []string{a}},
		"yet to come":   {hosts: []string{a}},
		"cluster-local": {hosts: []string{a}, names: []string{a}, local: true},
	} {
		estimate := func(slots string) int64 {
			w := newWorld(pairs{"certificate-slots": slots})
			if test.names != nil {
				w.objects = append(w.objects, ns.Secret("tls", fixture.NewCertificate(test.names...)))
			}
			ing := ns.Ingress("app", fixture.Rule(test.hosts, ns.To("a")))
			if ing.Spec.TLS = ns.TLS("tls", test.hosts...); test.local {
				ing.Spec.Rules[0].Visibility = v1alpha1.IngressVisibilityClusterLocal
			}
			return w.translate(t, ing).Memory
		}
		fixture.Equal(t, what, (estimate("100")-estimate("0"))>>10, test.changeInKiB)
	}
}

func TestAKubernetesIngressIsEstimatedWithItsSlot(t *testing.T) {
	const host = "a.example.com"
	ing := ns.IngressTo("app", host, "/", "a")
	ing.Spec.TLS = []networkingv1.IngressTLS{{SecretName: "tls"}}
	estimate := func(slots string) int64 {
		w := newWorld(pairs{"certificate-slots": slots}, ns.Secret("tls", fixture.NewCertificate(host)))
		return generator.TranslateKubernetesIngress(ing, w, &w.cfg).Memory
	}
	fixture.Equal(t, "the change in KiB", (estimate("100")-estimate("0"))>>10, 74-170)
}
