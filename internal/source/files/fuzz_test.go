package files

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		service + "---\n" + settings + "---\n" + slice,
		`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"k": "YQ=="}}]}`,
		"apiVersion: networking.internal.knative.dev/v1alpha1\nkind: Ingress\nmetadata: &m {name: a}\nspec: {rules: [{hosts: [a], <<: *m}]}",
		"{kind: List, items: &items [{kind: List, items: *items}]}",
		strings.Replace(service, "name: a", "name: a, annotations: {kourier.knative.dev/readiness-probe: 'httpGet: {port: web}'}", 1) + "---\n" + slice,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file := decode("f.yaml", text, "system")
		if file.Broken && len(file.Problems) == 0 {
			t.Error("the file is broken, and nothing says why")
		}
		if again := decode("f.yaml", text, "system"); !reflect.DeepEqual(file.Objects, again.Objects) {
			t.Error("two readings differ")
		}
		for _, object := range file.Objects {
			if object.GetName() == "" || object.GetNamespace() == "" || object.Line == 0 {
				t.Errorf("%s at %s lacks a name, a namespace or a line", object, object.Place)
			}
		}
		for _, problem := range append(CheckProbes(file.Objects), file.Problems...) {
			if problem.File != "f.yaml" || problem.Reason == "" || problem.Message == "" {
				t.Errorf("the problem %q lacks a file, a reason or a message", problem)
			}
		}
	})
}
