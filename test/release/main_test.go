// Package release tests what make dist builds, for this machine's platform only.
package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/kourier/kourier/test/rig"
)

const (
	imageName = "registry.example.com/team/kourier:v9.8.7"
	version   = "v9.8.7"
	binary    = "kourier-linux-" + runtime.GOARCH
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { rig.Main(m, &cluster, makeDist, linkDefinitions) }

// makeDist also builds the released commit, to upgrade from.
func makeDist() error {
	cmd := exec.Command("make", "--silent", "released", "dist", "IMAGE="+imageName, "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+released(""))
	cmd.Dir, cmd.Stderr = rig.Repository(), os.Stderr
	return cmd.Run()
}

// linkDefinitions fetches other projects' CustomResourceDefinitions into the folder in which scripts run.
func linkDefinitions() error {
	for link, source := range map[string]struct{ module, folder string }{
		"knative-operator":    {"knative.dev/operator@v0.42.2", "config/crd/bases"},
		"prometheus-operator": {"github.com/prometheus-operator/prometheus-operator@v0.92.1", "example/prometheus-operator-crd"},
	} {
		// Outside the checkout, so that go.sum stays as it is.
		answer, err := rig.Go("-C", rig.Scratch(), "mod", "download", "-json", source.module)
		if err != nil {
			return fmt.Errorf("fetching %s: %s", source.module, answer)
		}
		var module struct{ Dir string }
		if err := json.Unmarshal([]byte(answer), &module); err != nil {
			return err
		}
		if err := os.Symlink(filepath.Join(module.Dir, source.folder), filepath.Join(rig.Scratch(), link)); err != nil {
			return err
		}
	}
	return nil
}

// released returns the path of a file of the release, which is outside the checkout.
func released(file string) string { return filepath.Join(rig.Scratch(), "dist", file) }
