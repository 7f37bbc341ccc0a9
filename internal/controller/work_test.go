package controller

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
)

// A resource that is encoded again with the same content is never sent, so only a count shows wasted work.
func TestAChangeCostsWhatItChanges(t *testing.T) {
	const bystanders = 20
	type work struct {
		translations, judgements int
		listeners                bool
	}
	limited := site("app", "a", prize)
	limited.Annotations["kourier.knative.dev/rate-limit"] = "1/s"
	settings := func(key, value string) metav1.Object {
		return system.ConfigMap(config.Name, map[string]string{key: value})
	}
	for name, c := range map[string]struct {
		object metav1.Object
		want   work
	}{
		"a new Ingress":             {site("new", "a", "new.example.com"), work{1, 1, false}},
		"a new Ingress with TLS":    {withTLS(site("new", "a", "new.example.com"), "shared"), work{1, 1, true}},
		"an annotation":             {limited, work{1, 1, false}},
		"only a status":             {site("app", "a", prize), work{0, 1, false}},
		"a rival":                   {site("rival", "a", prize), work{2, 2, false}},
		"a Service's ports":         {ns.H2CService("a"), work{1, 1, false}},
		"the same Service":          {ns.Service("b"), work{}},
		"endpoints":                 {ns.Slice("b", pod.Next()), work{}},
		"the last endpoint":         {ns.Slice("a"), work{0, 1, false}},
		"a renewal":                 {ns.Secret("shared", renewed), work{}},
		"a Secret that nobody uses": {ns.Secret("other", renewed), work{}},
		"a setting at its default":  {settings("trusted-hops-count", "0"), work{}},
		"a setting":                 {settings("use-remote-address", "true"), work{bystanders + 1, bystanders + 1, true}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				for i := range bystanders {
					r.set(withTLS(site(fmt.Sprint("other", i), "b", fmt.Sprint("other", i, ".example.com")), "shared"))
				}
				r.follower = true // So that no probe or write adds work of its own.
				r.start(site("app", "a", prize), ns.Secret("shared", anyCertificate))
				r.translated, r.judged = 0, 0
				listener := r.Store.List(xds.Listener, true)[0]

				r.set(c.object)
				if got := (work{r.translated, r.judged, r.Store.List(xds.Listener, true)[0] != listener}); got != c.want {
					t.Errorf("the work is %+v, want %+v", got, c.want)
				}
			})
		})
	}
}
