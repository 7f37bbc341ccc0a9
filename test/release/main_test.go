// Package release tests what make dist builds, for this machine's platform only.
package release

import (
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

// released returns the path of a file of the release, which is outside the checkout.
func released(file string) string { return filepath.Join(rig.Scratch(), "dist", file) }
