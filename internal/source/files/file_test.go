package files

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

// write replaces a file in one step, so that a reader never sees half of it.
func write(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+"~", []byte(text), 0o600), os.Rename(path+"~", path)); err != nil {
		t.Fatal(err)
	}
}

func TestReadTakesFoldersAndStandardInput(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.YML": service, "deep/b.json": serviceJSON, "notes.txt": "?", ".hidden.yaml": "?", "..data/c.yaml": "?",
	} {
		write(t, dir, name, text)
	}
	first := filepath.Join(dir, "a.YML")
	all := fixture.Must(Reading{SystemNamespace: "system"}.Read([]string{dir, first, "-"}, strings.NewReader(settings)))
	objects, duplicates := Merge(all)

	if want := []string{"Service default/a", "ConfigMap system/config-kourier"}; len(all) != 4 || !slices.Equal(names(objects), want) {
		t.Errorf("%d files hold %q, want 4 and %q", len(all), names(objects), want)
	}
	if len(duplicates) != 1 || !strings.HasSuffix(duplicates[0].String(), "b.json:1: Service default/a: Duplicate: not used, because "+first+":1 defines it too") {
		t.Errorf("the duplicates are %q", duplicates)
	}
}

func TestReadNamesAPathWithNothingToRead(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		if _, err := (Reading{}).Read([]string{path}, nil); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("reading %s gives %v", path, err)
		}
	}
}

func TestAFileOverTheLimitIsRefused(t *testing.T) {
	file := fixture.Must(Reading{SystemNamespace: "system"}.Read([]string{"-"}, bytes.NewReader(make([]byte, maxFileBytes+1))))[0]
	if !file.Broken || file.Problems[0].String() != "standard input: InvalidFile: the file is larger than 64 MiB, or than 256 MiB for one list in JSON" {
		t.Errorf("got %+v", file)
	}
}
