package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// attempt runs a script as the cluster's administrator would, beside the folder dist. The error has all that it printed.
func attempt(t *testing.T, script string) (string, error) {
	var complaints strings.Builder
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Stderr = rig.Scratch(), &complaints
	cmd.Env = []string{
		"PATH=" + strings.Join([]string{rig.Tool(""), filepath.Dir(rig.Binary()), os.Getenv("PATH")}, ":"),
		"KUBECONFIG=" + cluster.Kubeconfig(rig.AdminToken), "HOME=" + t.TempDir(),
	}
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", script, err, output, &complaints)
	}
	return string(output), err
}

// run is attempt for a script that must succeed.
func run(t *testing.T, script string) string {
	t.Helper()
	output, err := attempt(t, script)
	fixture.NoError(t, err)
	return output
}

// refused runs a script that must fail, and name the cause.
func refused(t *testing.T, script, cause string) {
	t.Helper()
	_, err := attempt(t, script)
	if err == nil || !strings.Contains(strings.TrimPrefix(err.Error(), script), cause) {
		t.Errorf("want a refusal that names %q, got %v", cause, err)
	}
}

// file returns the path of a new file with the text.
func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	fixture.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(path string) string { return string(fixture.Must(os.ReadFile(path))) }

// documented returns the block of code in the pages on installing that contains some text.
func documented(t *testing.T, text string) string {
	t.Helper()
	for i, part := range strings.Split(read(rig.Repository("docs", "install.md"))+read(rig.Repository("docs", "upstream.md")), "```") {
		if i%2 == 1 && strings.Contains(part, text) {
			_, code, _ := strings.Cut(part, "\n")
			return strings.TrimSpace(code)
		}
	}
	t.Fatalf("neither docs/install.md nor docs/upstream.md has code with %q", text)
	return ""
}
