package release

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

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

// define applies one of a project's definitions, and waits until clients can discover it.
func define(t *testing.T, project, groupVersion, resource string) {
	t.Helper()
	run(t, fmt.Sprintf("kubectl apply --server-side -f %s/%s_%s.yaml", project, path.Dir(groupVersion), resource))
	fixture.Becomes(t, resource+" are served", func() bool {
		served, _ := cluster.Kube.Discovery().RESTClient().Get().AbsPath("/apis", groupVersion).DoRaw(t.Context()) // There is an error until then.
		return strings.Contains(string(served), `"`+resource+`"`)
	}, true)
}
