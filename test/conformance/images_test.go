package conformance

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/kourier/kourier/test/rig"
)

// registry is never dialled: an image's last path element names its program.
const registry = "images.invalid"

// buildImages builds the programs of the suite's images. They are tools in go.mod,
// so that their dependencies stay there and Go keeps them linked between runs.
func buildImages() error {
	for _, name := range []string{"grpc-ping", "httpproxy", "retry", "runtime", "timeout", "wsserver"} {
		// Not rig.Go, which turns cgo off and so would compile the suite's dependencies a second time.
		cmd := exec.Command("go", "tool", "-n", "knative.dev/networking/test/test_images/"+name)
		cmd.Stderr = os.Stderr
		built, err := cmd.Output()
		if err != nil {
			return err
		}
		if err := os.Symlink(strings.TrimSpace(string(built)), programOf(name)); err != nil {
			return err
		}
	}
	return nil
}

func programOf(image string) string {
	name, _, _ := strings.Cut(path.Base(image), ":")
	return filepath.Join(rig.Scratch(), name)
}
