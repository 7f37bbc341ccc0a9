package cluster

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/test/fixture"
)

func TestAFaultCostsOnlyItsPartOfAnIngress(t *testing.T) {
	const ns = fixture.Namespace("ns")
	whole := ns.Route("app", ns.Path("/first", "a", 81), ns.To("a"))
	whole.Spec.TLS, whole.Spec.Rules = ns.TLS("tls"), append(whole.Spec.Rules, v1alpha1.IngressRule{Hosts: []string{"pathless"}})
	whole.Status.Annotations, whole.Status.ObservedGeneration = map[string]string{"hosts": "a"}, 3
	whole.Status.MarkLoadBalancerReady([]v1alpha1.LoadBalancerIngressStatus{{DomainInternal: "public"}}, nil)

	for name, c := range map[string]struct {
		good, bad, cause string
		lose             func(*v1alpha1.Ingress)
	}{
		"none": {"", "", "", func(*v1alpha1.Ingress) {}},
		"a port": {`"servicePort":81`, `"servicePort":8080808080`, "rules[0].paths[0].splits", func(ing *v1alpha1.Ingress) {
			ing.Spec.Rules[0].HTTP.Paths[0].Splits = nil
		}},
		"the visibility": {`"ClusterLocal"`, `5`, "visibility", func(ing *v1alpha1.Ingress) { ing.Spec = v1alpha1.IngressSpec{} }},
		"a time":         {`"lastTransitionTime":"`, `"lastTransitionTime":"noon`, "", func(ing *v1alpha1.Ingress) { ing.Status.Conditions = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			text := string(fixture.Must(json.Marshal(whole)))
			got, want := fixture.Must(decodeIngress([]byte(strings.Replace(text, c.good, c.bad, 1)))), &v1alpha1.Ingress{}
			if cause := got.Annotations[source.UndecodableAnnotation]; !strings.Contains(cause, c.cause) || (cause == "") != (c.cause == "") {
				t.Errorf("the cause is %q, want %q", cause, c.cause)
			}
			delete(got.Annotations, source.UndecodableAnnotation)
			fixture.NoError(t, json.Unmarshal([]byte(text), want))
			c.lose(want)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
