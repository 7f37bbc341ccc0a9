package release

import (
	"debug/elf"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestBinaryIsStatic(t *testing.T) {
	file := fixture.Must(elf.Open(released(binary)))
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			t.Error("the binary needs a dynamic linker, which the image lacks")
		}
	}
}

func TestBinarySaysWhatWasBuilt(t *testing.T) {
	type build struct{ Version, Commit string }
	var got build
	fixture.NoError(t, json.Unmarshal(fixture.Must(exec.Command(released(binary), "version", "-o", "json").Output()), &got))

	want := build{Version: version}
	// Go records no commit in a source archive or a linked worktree.
	if info, err := os.Stat(rig.Repository(".git")); err == nil && info.IsDir() {
		want.Commit = strings.TrimSpace(string(fixture.Must(exec.Command("git", "-C", rig.Repository(), "rev-parse", "HEAD").Output())))
	} else {
		want.Commit = got.Commit
	}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBinaryServesStandalone(t *testing.T) {
	t.Parallel()
	const app = fixture.Namespace("default")
	pod, dir := cluster.NewPod(t, nil), t.TempDir()
	fixture.NoError(t, os.WriteFile(filepath.Join(dir, "route.yaml"), fixture.Must(yaml.Marshal(rig.WithKind(app.Route("hello", app.To("hello-1"))))), 0o600))
	fixture.NoError(t, os.WriteFile(filepath.Join(dir, "service.yaml"), fixture.Must(yaml.Marshal(rig.WithKind(app.Service("hello-1")))), 0o600))
	fixture.NoError(t, os.WriteFile(filepath.Join(dir, "slice.yaml"), fixture.Must(yaml.Marshal(rig.WithKind(app.Slice("hello-1", pod.IP)))), 0o600))

	host := cluster.NewHost(t)
	host.Run(t, nil, released(binary), "standalone", dir, "--envoy", rig.Tool("envoy"), "--listen", "0.0.0.0")
	if echo := rig.NewClient(t, host.IP).Await(rig.Request{Host: app.Host("hello")}, http.StatusOK).Echo(); echo.Pod != pod.IP {
		t.Errorf("the answer is not the pod's: %+v", echo)
	}
}
