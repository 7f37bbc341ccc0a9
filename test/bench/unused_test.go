package bench

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// BenchmarkUnusedPolicies measures what hosts with no annotation pay for the policies that exist, against the
// controller that -binary names. Without one it compares ours with itself, which shows the noise.
func BenchmarkUnusedPolicies(b *testing.B) {
	const services, certificates = 1000, 200
	pod := cluster.NewPod(b, nil)
	var both [2]*rig.Installation
	for i, opts := range []rig.Options{{Binary: *binary}, {Settings: map[string]string{"jwt-issuers": "- {name: a, issuer: a, jwks: " + fixture.NewSigner("a").JWKS() + "}"}}} {
		opts.Layout = layout()
		both[i] = cluster.Install(b, opts)
		both[i].Expose("app", pod.IP)
		both[i].Serve(both[i].Route("app", both[i].To("app")))
		pin(both[i].Gateway.Pid)
	}
	b.Run("requests", func(b *testing.B) {
		sideBySide(b, both, func(in *rig.Installation) {
			atOnce(b, 0, 10_000, func(int) error { return in.Gateway.Try(rig.Request{Host: in.Host("app")}).Is(http.StatusOK) })
		})
	})

	growBy := func(name string, count int, withCertificate bool) {
		b.Run(name, func(b *testing.B) {
			for i, in := range both {
				before := heapMiB(in)
				for n := range count {
					ing := in.Route(fmt.Sprint(name, n), in.To("app"))
					if withCertificate {
						in.Apply(in.Secret(ing.Name, fixture.NewCertificate(in.Host(ing.Name))))
						ing.Spec.TLS = in.TLS(ing.Name, in.Host(ing.Name))
					}
					in.Apply(ing)
				}
				fixture.Becomes(b, "Ingresses that are not Ready", func() int { return len(in.Controller.Status().NotReady) }, 0)
				b.ReportMetric((heapMiB(in)-before)*1024/float64(count), []string{"KiB-each-theirs", "KiB-each-ours"}[i])
			}
		})
	}
	growBy("services", services, false)
	growBy("certificates", certificates, true)
}
