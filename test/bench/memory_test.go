package bench

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// everyPolicy has all that can be a default for every service. A redirect would make the rest pointless.
const everyPolicy = `
- set:
    allow-source-ranges: 10.0.0.0/8, 203.0.113.0/24, 2001:db8::/32
    rate-limit-per-client: 50/s
    rate-limit: 1000/s
    jwt-issuer: login
    jwt-audiences: shop
    jwt-claims: groups=admin
    jwt-forward: claims
    cors-allow-origins: https://app.example.com, https://*.example.org
    cors-allow-credentials: "true"
    response-headers: "Strict-Transport-Security: max-age=31536000\nX-Frame-Options: DENY"
    compression: gzip
    grpc-web: "true"
    max-request-body: 10Mi
    timeout: 5m
    sticky-cookie: canary
    load-balancing: least-request
    retry-on-upstream-transient-failures: "true"
    retry-on-knative-proxy-errors: "true"
`

// BenchmarkPolicyMemory reports what a service adds to a gateway's heap, and what all policies add to that.
func BenchmarkPolicyMemory(b *testing.B) {
	const services = 300
	in := cluster.Install(b, rig.Options{Binary: *binary, Layout: layout()})
	pod, none := in.NewPod(b, nil), heapMiB(in)
	all := make([]*v1alpha1.Ingress, services)
	for i := range all {
		in.Expose(revision(i), pod.IP)
		all[i] = in.Route(revision(i), in.To(revision(i)))
	}
	in.Serve(all...)
	plain := heapMiB(in)
	in.Configure(map[string]string{"jwt-issuers": pastedIssuer(), "policy-defaults": everyPolicy})
	in.Gateway.Await(rig.Request{Host: in.Host(revision(0))}, http.StatusUnauthorized)
	rig.AwaitSync(1, in.Controller)
	fixture.Equal(b, "invalid settings", fmt.Sprint(in.Controller.Status().InvalidSettings), "[]")
	b.ReportMetric((plain-none)*1024/services, "KiB-a-service")
	b.ReportMetric((heapMiB(in)-plain)*1024/services, "KiB-for-policies")
}

// BenchmarkEstimates reports, for Ingresses of several shapes, what the controller takes each to cost a gateway, and what it does.
func BenchmarkEstimates(b *testing.B) {
	numbered := func(format string, count int) (items []string) {
		for i := range count {
			items = append(items, fmt.Sprintf(format, i))
		}
		return items
	}
	annotated := func(annotations ...string) func(*rig.Installation, *v1alpha1.Ingress) {
		return func(_ *rig.Installation, ing *v1alpha1.Ingress) {
			for pair := range slices.Chunk(annotations, 2) {
				ing.Annotations["kourier.knative.dev/"+pair[0]] = pair[1]
			}
		}
	}
	paths := func(in *rig.Installation, ing *v1alpha1.Ingress) {
		for _, prefix := range numbered("/%d/", 50) {
			ing.Spec.Rules[1].HTTP.Paths = slices.Insert(slices.Clone(ing.Spec.Rules[1].HTTP.Paths), 0, in.Path(prefix, ing.Name, 80))
		}
	}
	for _, shape := range []struct {
		name string
		edit func(*rig.Installation, *v1alpha1.Ingress)
	}{
		{"plain", annotated()},
		{"policies", func(_ *rig.Installation, ing *v1alpha1.Ingress) { ing.Labels = map[string]string{"policies": "all"} }},
		{"certificate", func(in *rig.Installation, ing *v1alpha1.Ingress) {
			in.Apply(in.Secret(ing.Name, fixture.NewCertificate(in.Host(ing.Name))))
			ing.Spec.TLS = in.TLS(ing.Name, in.Host(ing.Name))
		}},
		{"hosts", func(_ *rig.Installation, ing *v1alpha1.Ingress) {
			ing.Spec.Rules[1].Hosts = numbered("h%d."+ing.Name+".test", 20)
		}},
		{"paths", paths},
		{"sticky-paths", func(in *rig.Installation, ing *v1alpha1.Ingress) {
			paths(in, ing)
			annotated("sticky-cookie", "c")(in, ing)
		}},
		{"origins", annotated("cors-allow-origins", strings.Join(numbered("https://*.c%d.test", 20), ","))},
		{"ranges", annotated("allow-source-ranges", strings.Join(numbered("198.51.%d.0/24", 200), ","))},
		{"claims", annotated("jwt-issuer", "login", "jwt-audiences", "a", "jwt-claims", strings.Join(numbered("a.b.c.d=%d", 60), ","))},
		{"headers", annotated("response-headers", strings.Join(numbered("X-%d: 1", 90), "\n"))},
	} {
		b.Run(shape.name, func(b *testing.B) {
			const services = 60
			in := cluster.Install(b, rig.Options{Layout: layout(), Settings: map[string]string{
				"jwt-issuers": pastedIssuer(), "policy-defaults": everyPolicy + "  selector: policies=all",
			}})
			pod, none := in.NewPod(b, nil), heapMiB(in)
			all := make([]*v1alpha1.Ingress, services)
			for i := range all {
				in.Expose(revision(i), pod.IP)
				all[i] = in.Route(revision(i), in.To(revision(i)))
				shape.edit(in, all[i])
			}
			in.Serve(all...)
			b.ReportMetric((heapMiB(in)-none)*1024/services, "KiB-idle")
			b.ReportMetric(float64(in.Controller.Status().ConfigurationMemory.UsedBytes)/1024/services, "KiB-estimated")
		})
	}
}

func pastedIssuer() string {
	return fmt.Sprintf("- {name: login, issuer: login, jwks: '%s'}", fixture.NewSigner("login").JWKS())
}
