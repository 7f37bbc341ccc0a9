package files

import (
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func TestALongListIsReadInPiecesAsIfWhole(t *testing.T) {
	const (
		count, size = 50, 300
		block       = "- apiVersion: v1\n  kind: Service\n  metadata:\n    name: s%d\n  spec:\n    ports:\n    - port: 80\n"
		inJSON      = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s%d", "labels": {"a": "]},"}}}`
		keptLines   = "- apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: s%d}\n  data:\n    a: |+\n      - b\n\n"
	)
	items := numbered(block, count)
	asKubectlPrints := "apiVersion: v1\nitems:\n" + items + "kind: List\nmetadata:\n  resourceVersion: \"\"\n"
	for form, text := range map[string]string{
		"kubectl":          asKubectlPrints,
		"CRLF":             strings.ReplaceAll(asKubectlPrints, "\n", "\r\n"),
		"among documents":  service + "---\n" + asKubectlPrints + "...\n--- # again\n" + asKubectlPrints + "---\n" + settings,
		"indented":         "kind: List\nitems: # all\n\n" + numbered("  # A note\n  -\n    {apiVersion: v1, kind: Service, metadata: {name: s%d}}\n# Another\n\n", count),
		"typed at its end": "items:\n" + numbered("- metadata: {name: s%d}\n", count) + "apiVersion: v1\nkind: ServiceList",
		"another sequence": "before:\n- a\nitems:\n" + items + "after:\n- b\nkind: List\n",
		"bare":             "# A note\n---\n" + items,
		"kept lines":       numbered(keptLines, count) + "      no end of line",
		"not indented":     numbered("- {apiVersion: v1, kind: Service, metadata: {name: s%d, annotations: {a: \"one\ntwo\"}}\n}\n", count),
		"anchors":          "kind: List\nv: &v v1\nitems:\n- &s {apiVersion: *v, kind: Service, metadata: {name: a}}\n" + numbered("- {<<: *s, metadata: {name: s%d}}\n", count),
		"JSON":             "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n" + numbered("    "+inJSON+",\n", count) + serviceJSON + "\n  ],\n  \"kind\": \"List\"\n}\n",
		"JSON on one line": `{"metadata":{"items":[]},"items":[` + numbered(inJSON+",", count) + serviceJSON + `],"kind":"List"}`,
		"JSON in pairs":    service + "---\n[" + numbered(inJSON+","+serviceJSON+",\n", count) + serviceJSON + "]",
		"faults in items":  "kind: List\nitems:\n" + items + "  tipe: x\n" + items + "  spec: {}\n" + items,
		"a fault around":   "kind: List\nitems:\n" + items + "kind: List\n",
		"bad syntax after": asKubectlPrints + "---\na: b: c",
	} {
		t.Run(form, func(t *testing.T) {
			whole := decodePieces("f.yaml", cutLists([]byte(text), len(text)), "system", usedKinds)
			if cut := decodePieces("f.yaml", cutLists([]byte(text), size), "system", usedKinds); !reflect.DeepEqual(cut, whole) {
				t.Errorf("in pieces: %q and %q\nwhole: %q and %q", names(cut.Objects), cut.Problems, names(whole.Objects), whole.Problems)
			}
			if len(whole.Objects) < count && form != "a fault around" {
				t.Errorf("only %d objects, and the problems %q", len(whole.Objects), whole.Problems)
			}
			for document := range strings.SplitSeq(string(fixture.Must(io.ReadAll(cutLists([]byte(text), size).reader()))), "\n---") {
				if len(document) > 2*size {
					t.Fatalf("%d bytes are parsed at once", len(document))
				}
			}
		})
	}
}
