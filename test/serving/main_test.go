// Package serving tests the built binary under Knative Serving itself. Serving's programs run unmodified, as pods of the
// stand-in node, and the tests make only Knative Services and DomainMappings.
//
// The tests share one installation of Serving. Each has its own Kourier, with one gateway of each layout, and an ingress
// class that selects it. Start with shareServing or monopolizeServing.
package serving

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/kourier/kourier/test/node"
	"github.com/kourier/kourier/test/rig"
)

const (
	// registry is never dialled: Serving is told not to resolve its tags.
	registry         = "dev.local"
	applicationImage = registry + "/app"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { rig.Main(m, &cluster, buildImages, linkManifests) }

// programsModule pins Serving apart from the product's go.mod.
func programsModule() string { return rig.Repository("test", "serving", "programs") }

func buildImages() error {
	for _, name := range []string{"activator", "autoscaler", "controller", "queue", "webhook"} {
		if err := node.BuildTool(programsModule(), "knative.dev/serving/cmd/"+name); err != nil {
			return err
		}
	}
	if err := os.Symlink(rig.Tool("oauth2-proxy"), node.Program("oauth2-proxy")); err != nil {
		return err
	}
	// With the flags of `make build`, so that the two share what is compiled.
	_, err := rig.Go("build", "-trimpath", "-o", node.Program(applicationImage), "./test/serving/app")
	return err
}

// linkManifests finds the manifests that belong to the built programs, while the go command can still fetch modules.
func linkManifests() error {
	for _, name := range []string{"caching", "networking", "serving"} {
		module, err := rig.Go("-C", programsModule(), "list", "-m", "-f", "{{.Dir}}", "knative.dev/"+name)
		if err := errors.Join(err, os.Symlink(filepath.Join(module, "config"), manifests(name))); err != nil {
			return err
		}
	}
	return nil
}

// manifests returns a path in the config folder of one of Knative's modules.
func manifests(module string, path ...string) string {
	return filepath.Join(rig.Scratch(), module+"-config", filepath.Join(path...))
}
