package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// faultyPolicy is a bug in the translator. No input is known to make the real one panic.
const faultyPolicy = `package policy

func init() {
	afterGuards = append(afterGuards, row{read: func(r *reader) {
		if r.written["panic"] != nil {
			panic("planted by the test")
		}
	}})
}
`

func panickingBinary() string { return filepath.Join(rig.Scratch(), "kourier-panicking") }

// buildPanicking compiles faultyPolicy into a kourier of its own. It has make build's flags, and so shares what that compiled.
func buildPanicking() error {
	source, overlay := filepath.Join(rig.Scratch(), "faulty.go"), filepath.Join(rig.Scratch(), "overlay.json")
	replacement := fmt.Sprintf(`{"Replace": {%q: %q}}`, rig.Repository("internal", "policy", "faulty.go"), source)
	for path, text := range map[string]string{source: faultyPolicy, overlay: replacement} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	_, err := rig.Go("build", "-trimpath", "-overlay", overlay, "-o", panickingBinary(), "./cmd/kourier")
	return err
}

func TestAPanicCostsOnlyItsIngress(t *testing.T) {
	onBothLayouts(t, rig.Options{Binary: panickingBinary()}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		g, faulty := in.Gateway, in.Route("faulty", in.To("hello-1"))
		in.Serve(faulty, in.Ingress("wildcard", fixture.Rule([]string{in.Host("*")}, in.To("hello-1"))))
		load := loadOn(t, in.Host("hello"), g)

		annotate(faulty, settings{"panic": "yes"})
		in.Apply(faulty)
		for range 2 {
			contains(t, in.AwaitStatus(faulty, "False", "TranslationFailed"), "a bug in Kourier")
			in.Controller.AwaitLog(t, "planted by the test")
			rig.AwaitSync(1, in.Controller)
			g.Expect(request{Host: in.Host("faulty")}, http.StatusServiceUnavailable)
			g.Expect(request{Host: in.LocalHost("faulty"), Port: rig.Local}, http.StatusServiceUnavailable)
			g.Expect(request{Host: in.LocalHost("faulty")}, http.StatusNotFound)
			in.Controller.Restart()
		}
		in.Serve(in.Route("later", in.To("hello-1")))

		delete(faulty.Annotations, "kourier.knative.dev/panic")
		in.Serve(faulty)
		g.Expect(request{Host: in.Host("faulty")}, http.StatusOK)
		load.Stop()
	})
}
