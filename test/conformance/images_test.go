package conformance

import (
	"github.com/kourier/kourier/test/node"
	"github.com/kourier/kourier/test/rig"
)

// registry is never dialled: an image's last path element names its program.
const registry = "images.invalid"

// buildImages builds the programs of the suite's images, which are tools in go.mod.
func buildImages() error {
	for _, name := range []string{"grpc-ping", "httpproxy", "retry", "runtime", "timeout", "wsserver"} {
		if err := node.BuildTool(rig.Repository(), "knative.dev/networking/test/test_images/"+name); err != nil {
			return err
		}
	}
	return nil
}
