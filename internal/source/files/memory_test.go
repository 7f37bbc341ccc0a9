package files

import (
	"testing"

	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestOnlyStandaloneModeGivesOurClassToAnIngressWithNone(t *testing.T) {
	for _, c := range []struct {
		class      string
		standalone bool
		want       string
	}{{"", true, "ours"}, {"theirs", true, "theirs"}, {"", false, ""}} {
		ing := fixture.Namespace("ns").Ingress("app")
		ing.Annotations[networking.IngressClassAnnotationKey] = c.class
		admitted := NewMemory(config.Environment{IngressClass: "ours", Standalone: c.standalone}, nil).admit(nil, ing)
		if got := admitted.Annotations[networking.IngressClassAnnotationKey]; got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
