package kube_test

import (
	"testing"

	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/internal/kube"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestOnlyStandaloneModeServesAnIngressWithNoClass(t *testing.T) {
	for _, c := range []struct {
		class            string
		standalone, want bool
	}{{"ours", false, true}, {"theirs", false, false}, {"", false, false}, {"", true, true}, {"theirs", true, false}} {
		ing := fixture.Namespace("ns").Ingress("app")
		ing.Annotations[networking.IngressClassAnnotationKey] = c.class
		if got := kube.Serves(config.Environment{IngressClass: "ours", Standalone: c.standalone}, ing); got != c.want {
			t.Errorf("%+v gives %t", c, got)
		}
	}
}
