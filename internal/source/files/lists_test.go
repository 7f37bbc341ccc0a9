package files

import (
	"reflect"
	"testing"
)

func TestAJSONListIsReadItemByItemAsIfWhole(t *testing.T) {
	const count, item = 5, `{"apiVersion": "v1", "kind": "Service",` + "\n" + `"metadata": {"name": "s%d", "labels": {"a": "]},"}}}`
	for form, text := range map[string]string{
		"kubectl":          "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n" + numbered("    "+item+",\r\n", count) + serviceJSON + "\n  ],\n  \"kind\": \"List\"\n}\n",
		"one line":         `{"metadata":{"items":[]},"items":[` + numbered(item+",", count) + serviceJSON + `],"kind":"List"}`,
		"typed at its end": `{"items":[` + numbered(`{"metadata":{"name":"s%d"}},`, count) + `null],"apiVersion":"v1","kind":"ServiceList"}`,
		"faults in items":  `{"kind":"List","items":[` + numbered(item+",\n", count) + `7, {"apiVersion":"v1","kind":"Service","tipe":1}]}`,
	} {
		t.Run(form, func(t *testing.T) {
			if _, isList := readJSONList([]byte(text)); !isList {
				t.Error("it is parsed whole")
			}
			// With a note, it is YAML.
			reading := Reading{SystemNamespace: "system", kinds: usedKinds}
			byItem, whole := reading.decodeText("f", []byte(text), nil), reading.decodeText("f", []byte(text+" # end"), nil)
			if !reflect.DeepEqual(byItem, whole) || len(whole.Objects) < count {
				t.Errorf("by item: %q and %q\nwhole: %q and %q", names(byItem.Objects), byItem.Problems, names(whole.Objects), whole.Problems)
			}
		})
	}
}
