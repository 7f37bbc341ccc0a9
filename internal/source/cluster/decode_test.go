package cluster

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/client/clientset/versioned/scheme"
	"sigs.k8s.io/randfill"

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
		"an unknown field": {`"metadata":`, `"items":5,"\ud800":1,"\ud801":2,"metadata":`, "", func(*v1alpha1.Ingress) {}},
		"the visibility":   {`"ClusterLocal"`, `5`, "visibility", func(ing *v1alpha1.Ingress) { ing.Spec = v1alpha1.IngressSpec{} }},
		"a time":           {`"lastTransitionTime":"`, `"lastTransitionTime":"noon`, "", func(ing *v1alpha1.Ingress) { ing.Status.Conditions = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			text := string(fixture.Must(json.Marshal(whole)))
			got, want := &v1alpha1.Ingress{}, &v1alpha1.Ingress{}
			fixture.NoError(t, decodeIngress([]byte(strings.Replace(text, c.good, c.bad, 1)), got))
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

// Every field is filled, so that one which json/v2 reads differently shows.
func TestIngressesAreReadAsByTheGeneratedClient(t *testing.T) {
	usual := scheme.Codecs.UniversalDeserializer()
	filler := randfill.NewWithSeed(1).NilChance(0.1).NumElements(0, 2).Funcs(func(*metav1.FieldsV1, randfill.Continue) {})
	for range 50 {
		list := &v1alpha1.IngressList{Items: make([]v1alpha1.Ingress, 2)}
		filler.Fill(&list.ListMeta)
		list.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("IngressList"))
		for i := range list.Items {
			filler.Fill(&list.Items[i])
			list.Items[i].SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("Ingress"))
		}
		refusal := &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: 410}

		for _, sent := range []runtime.Object{list, &list.Items[0], refusal} {
			data := fixture.Must(json.Marshal(sent))
			want, got := fixture.Must(runtime.Decode(usual, data)), fixture.Must(runtime.Decode(tolerantDecoder{usual, decodeIngressKind}, data))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatal(diff)
			}
		}
	}
}
