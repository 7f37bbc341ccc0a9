package files

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

// link makes or repoints a link in one step.
func link(t *testing.T, dir, name, target string) {
	t.Helper()
	path := filepath.Join(dir, name)
	fixture.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(target, path+"~"), os.Rename(path+"~", path)))
}

func serviceNamed(name string) string { return strings.Replace(service, "name: a", "name: "+name, 1) }

func TestReadTakesEachLinkedFolderOnce(t *testing.T) {
	top := t.TempDir()
	for _, name := range []string{"dir/..1/mounted/a.yaml", "dir/real/b.yaml", "outside/c.yaml", "beside.yaml"} {
		write(t, top, name, service)
	}
	for name, target := range map[string]string{
		"dir/..data": "..1", "dir/mounted": "..data/mounted", "dir/out": "../outside", "dir/out-again": "out", "dir/alias": "real",
		"dir/real/self": ".", "dir/up": "..", "outside/back": "../dir", "dir/ping": "pong", "dir/pong": "ping", "dir/dangling": "absent",
	} {
		link(t, top, name, target)
	}
	fixture.NoError(t, syscall.Mkfifo(filepath.Join(top, "dir/pipe"), 0o600))
	link(t, top, "dir/never-written.yaml", "pipe")

	t.Chdir(top)
	var got []string
	for _, file := range fixture.Must(Reading{SystemNamespace: "system"}.Read([]string{"dir"}, nil)) {
		got = append(got, file.Name)
		fixture.Equal(t, "the objects in "+file.Name, len(file.Objects), 1)
	}
	if want := []string{"dir/mounted/a.yaml", "dir/out/c.yaml", "dir/real/b.yaml"}; !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestAFileLinkedToNothingIsReported(t *testing.T) {
	dir := t.TempDir()
	link(t, dir, "loop.yaml", "loop.yaml")
	link(t, dir, "nothing.yaml", "absent")
	all := fixture.Must(Reading{SystemNamespace: "system"}.Read([]string{dir}, nil))
	for i, want := range []string{"too many levels of symbolic links", "no such file"} {
		if !all[i].Broken || !strings.Contains(all[i].Problems[0].Message, want) {
			t.Errorf("got %+v, want %q", all[i], want)
		}
	}
}

func TestChangesBehindLinksAreFollowed(t *testing.T) {
	// Each starts with the link, which leads to a Service "old". The folder that is served is up/dir.
	for name, c := range map[string]struct {
		link, target string
		change       func(t *testing.T, top string)
	}{
		"a linked file is rewritten": {"up/dir/a.yaml", "../../v1/dir/a.yaml", func(t *testing.T, top string) {
			fixture.NoError(t, os.WriteFile(filepath.Join(top, "v1/dir/a.yaml"), []byte(serviceNamed("new")), 0o600))
		}},
		"a linked file is replaced": {"up/dir/a.yaml", "../../v1/dir/a.yaml", func(t *testing.T, top string) {
			write(t, top, "v1/dir/a.yaml", serviceNamed("new"))
		}},
		"a file in a linked folder is replaced": {"up/dir/sub", "../../v1", func(t *testing.T, top string) {
			write(t, top, "v1/dir/a.yaml", serviceNamed("new"))
		}},
		"a link on the way to a file is repointed": {"up/dir/a.yaml", "../../current/dir/a.yaml", func(t *testing.T, top string) {
			link(t, top, "current", "v2")
		}},
		"a folder on the way is swapped": {"up/dir/sub", "../../v1/dir", func(t *testing.T, top string) {
			fixture.NoError(t, os.Rename(filepath.Join(top, "v1"), filepath.Join(top, "v0")))
			fixture.NoError(t, os.Rename(filepath.Join(top, "v2"), filepath.Join(top, "v1")))
		}},
		"the folder is repointed": {"up/dir", "../v1/dir", func(t *testing.T, top string) { link(t, top, "up/dir", "../v2/dir") }},
		"its parent is repointed": {"up", "v1", func(t *testing.T, top string) { link(t, top, "up", "v2") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			top := t.TempDir()
			write(t, top, "v1/dir/a.yaml", serviceNamed("old"))
			write(t, top, "v2/dir/a.yaml", serviceNamed("new"))
			link(t, top, "current", "v1")
			link(t, top, c.link, c.target)
			_, sink := followFolder(t, filepath.Join(top, "up/dir"))
			sink.await(t, "old")
			c.change(t, top)
			sink.await(t, "new")
		})
	}
}

func TestALinkIsReadOnceItsTargetExists(t *testing.T) {
	top := t.TempDir()
	write(t, top, "dir/a.yaml", service)
	link(t, top, "dir/sub", "../later")
	_, sink := followFolder(t, filepath.Join(top, "dir"))
	sink.await(t, "a")
	write(t, top, "later/b.yaml", serviceNamed("b"))
	sink.await(t, "a", "b")
}
