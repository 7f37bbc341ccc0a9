package files

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/test/fixture"
)

// numbered repeats a format that takes a number.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func allocatedMiB(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) >> 20
}

func TestInputPastALimitIsRefused(t *testing.T) {
	const aliases, keys = "aliases stand for more than 64 MiB", "too many keys"
	anchored, long := settings+"data:\n  a: &a "+strings.Repeat("x", 256<<10)+"\n", "{"+numbered("k%d: 1, ", maxKeys+1)+"}"
	laughs := "l0: &l0 [x]\n"
	for i := range 60 {
		laughs += fmt.Sprintf("l%d: &l%[1]d [*l%d, *l%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"a long text":            {anchored + numbered("  k%d: *a\n", 300), aliases},
		"aliases of aliases":     {laughs + service + "  x: *l60", aliases},
		"in many documents":      {"a: &a " + strings.Repeat("x", 1<<20) + "\n" + strings.Repeat("---\nb: *a\n", 100), aliases},
		"items used again":       {"a: &a [" + strings.Repeat("{a: "+strings.Repeat("x", 8192)+"}, ", 100) + "]\n" + strings.Repeat("---\n{kind: List, items: *a}\n", 100), aliases},
		"deep nesting":           {service + "  x: " + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), "nested more than 1,000 deep"},
		"a long map":             {settings + "data: " + long, keys},
		"a long document":        {long, keys},
		"a long merge":           {"<<: " + long, keys},
		"a long kind":            {"kind: " + long, keys},
		"long items":             {"items: " + long, keys},
		"a long key":             {"? " + long, keys},
		"maps that add up":       {service + "  x:\n  - &m {" + numbered("k%d: 1, ", maxKeys/5) + "}\n" + strings.Repeat("  - *m\n", 25), keys},
		"one key, over and over": {settings + "data:\n" + strings.Repeat("  k: v\n", 2000), `line 6: mapping key "k" already defined at line 5`},
	} {
		t.Run(name, func(t *testing.T) {
			var file File
			allocated := allocatedMiB(func() { file = decode("f.yaml", []byte(c.text), "system") })
			if len(file.Problems) != 1 || !file.Broken || !strings.Contains(file.Problems[0].Message, c.want) || allocated > 250 {
				t.Errorf("after allocating %d MiB the problems are %.300q, want %q", allocated, file.Problems, c.want)
			}
		})
	}
}

func TestAProbeCannotHoldAnAliasBomb(t *testing.T) {
	bomb := "httpGet: {path: &a " + strings.Repeat("x", 4096) + ", httpHeaders: [" + strings.Repeat("{name: a, value: *a}, ", 100) + "]}"
	for _, text := range []string{bomb, "httpGet: {path: " + strings.Repeat("x", maxProbeBytes) + "}"} {
		if _, err := parseEndpointProbe(text); err == nil || !strings.Contains(err.Error(), "64 KiB") {
			t.Errorf("got %v", err)
		}
	}
}

func TestHonestAnchorsAndLongMapsAreRead(t *testing.T) {
	text := "common: &secret {apiVersion: v1, kind: Secret, stringData: {tls.crt: " + strings.Repeat("x", 8192) + "}}\n" +
		numbered("---\n{<<: *secret, metadata: {name: s%d}}\n", 1000) +
		"---\n" + settings + "data:\n" + numbered("  k%d: v\n", 5000) +
		"---\nunrelated: {" + numbered("k%d: 1, ", 2*maxKeys) + "k0: again}"
	objects := mustDecode(t, text)
	fixture.Equal(t, "the objects", len(objects), 1001)
	fixture.Equal(t, "the shared certificate", len(objects[999].Object.(*corev1.Secret).Data["tls.crt"]), 8192)
	fixture.Equal(t, "the keys", len(objects[1000].Object.(*corev1.ConfigMap).Data), 5000)
}
