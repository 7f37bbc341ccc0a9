package files

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/test/fixture"
)

const (
	service  = "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec:\n  ports: [{port: 80}]\n"
	settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config-kourier, namespace: elsewhere}\n"
	slice    = "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: a, labels: {kubernetes.io/service-name: a}}\n"

	serviceJSON  = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}`
	settingsJSON = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config-kourier"}}`
)

func names(objects []Object) (all []string) {
	for _, object := range objects {
		all = append(all, object.String())
	}
	return all
}

func mustDecode(t *testing.T, text string) []Object {
	t.Helper()
	file := decode("f.yaml", []byte(text), "system")
	if file.Broken || len(file.Problems) > 0 {
		t.Fatalf("problems: %q", file.Problems)
	}
	return file.Objects
}

func TestEveryFormOfAFileGivesTheSameObjects(t *testing.T) {
	plain := service + "---\n" + settings
	for form, text := range map[string]string{
		"documents":       plain,
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + plain,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"comments":        "# first\n" + service + "--- # second\n" + settings + "# last",
		"empty documents": "---\n---\n" + service + "---\n# nothing\n---\nnull\n---\n" + settings + "...\n---\n",
		"List":            "apiVersion: v1\nkind: List\nitems:\n- " + serviceJSON + "\n- " + settingsJSON,
		"typed list":      "apiVersion: v1\nkind: ServiceList\nitems: [{metadata: {name: a}}]\n---\n" + settings,
		"JSON":            "{\n\t\"kind\": \"List\",\n\t\"items\": [\n\t\t" + serviceJSON + ",\n\t\t" + settingsJSON + "\n\t]\n}",
		"JSON array":      "[" + serviceJSON + "," + settingsJSON + "]",
		"unused kinds": plain + "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spek: 1}\n" +
			"---\n{apiVersion: serving.knative.dev/v1, kind: Service}\n---\nresources: [a.yaml]\n" +
			"---\n{kind: List, items: [{apiVersion: example.com/v1, kind: AllowList}]}",
	} {
		t.Run(form, func(t *testing.T) {
			got, want := names(mustDecode(t, text)), []string{"Service default/a", "ConfigMap system/config-kourier"}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestUnquotedTextKeepsItsCharacters(t *testing.T) {
	objects := mustDecode(t, settings+"data: {a: true, b: 010, c: 1.10, d: no, e: 2026-01-02, f: , 7: 1e3}\n---\n"+service+"  selector: {version: 1.10}")
	want := map[string]string{"a": "true", "b": "010", "c": "1.10", "d": "no", "e": "2026-01-02", "f": "", "7": "1e3"}
	if got := objects[0].Object.(*corev1.ConfigMap).Data; !maps.Equal(got, want) {
		t.Errorf("the data is %q, want %q", got, want)
	}
	if got := objects[1].Object.(*corev1.Service).Spec.Selector["version"]; got != "1.10" {
		t.Errorf("the selector is %q, want 1.10", got)
	}
}

func TestStringDataWinsOverData(t *testing.T) {
	objects := mustDecode(t, "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: b2xk, b: b2xk}, stringData: {b: new}}")
	if data := objects[0].Object.(*corev1.Secret).Data; string(data["a"]) != "old" || string(data["b"]) != "new" {
		t.Errorf("the data is %q", data)
	}
}

func TestProblemsNameTheFileAndLine(t *testing.T) {
	for name, c := range map[string]struct {
		text, want string
		broken     bool
	}{
		"misspelt field": {service + "  tipe: x", `f.yaml:5: Service default/a: UnknownField: unknown field "spec.tipe"`, false},
		"field's case":   {service + "  Type: x", `f.yaml:5: Service default/a: UnknownField: unknown field "spec.Type"`, false},
		"wrong type":     {strings.Replace(service, "80", "eighty", 1), "f.yaml:5: Service default/a: InvalidFile: json: cannot unmarshal string", true},
		"syntax":         {"a: b\nc: d: e", "f.yaml: InvalidFile: line 6:", true},
		"misspelt kind":  {"apiVersion: v1\nkind: Serivce", `f.yaml:5: InvalidFile: kind "Serivce" of "v1" is unknown; the nearest known one is Service`, true},
		"repeated key":   {service + "spec: {}", `line 10: mapping key "spec" already defined`, true},
		"no kind":        {"apiVersion: v1\nmetadata: {name: a}", "f.yaml:5: InvalidFile: an object needs both apiVersion and kind", true},
		"no name":        {"apiVersion: v1\nkind: Service", `f.yaml:5: Service: InvalidFile: metadata: "default/" is not`, true},
		"not an object":  {"hello", "f.yaml:5: InvalidFile: want a Kubernetes object", true},
		"list in itself": {"{kind: List, items: &x [{kind: List, items: *x}]}", "f.yaml:5: InvalidFile: values are nested more than 1,000 deep, or an anchor holds itself", true},
		"list in a list": {"{kind: List, items: [{kind: List, items: [{}]}]}", "f.yaml:5: InvalidFile: a list cannot hold another list", true},
	} {
		t.Run(name, func(t *testing.T) {
			file := decode("f.yaml", []byte(settings+"---\n"+c.text), "system")
			if len(file.Problems) != 1 || !strings.Contains(file.Problems[0].String(), c.want) || file.Broken != c.broken {
				t.Errorf("problems are %q and broken is %t, want %q and %t", file.Problems, file.Broken, c.want, c.broken)
			}
		})
	}
}

func TestAFileListsOnlySoManyProblems(t *testing.T) {
	misspelt := "- {apiVersion: v1, kind: Service, metadata: {name: a}, spek: {}}\n"
	for _, c := range []struct {
		text, more string
		listed     int
	}{
		{strings.Repeat("- 1\n", 5000), "4900", maxProblems},
		{strings.Repeat(misspelt, 150) + "- 1\n- 1\n", "51", maxProblems + 1},
	} {
		problems := decode("a.yaml", []byte(c.text), "system").Problems
		if len(problems) != c.listed+1 {
			t.Fatalf("got %d problems, want %d", len(problems), c.listed+1)
		}
		fixture.Equal(t, "the last one listed", problems[c.listed-1].Reason, "InvalidFile")
		fixture.Equal(t, "the rest", problems[c.listed].String(), "a.yaml: TooManyProblems: "+c.more+" more are not listed")
	}
}

// decode reads a file as standalone mode does.
func decode(name string, text []byte, systemNamespace string) File {
	return Reading{SystemNamespace: systemNamespace, kinds: usedKinds}.decodeText(name, text, nil)
}
