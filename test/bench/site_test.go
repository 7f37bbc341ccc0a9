package bench

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/kourier/kourier/test/rig"
)

// BenchmarkLargeSite reports what one Service with 8 tags, 64 prefixes and 20 wildcard origins adds to a gateway's heap.
func BenchmarkLargeSite(b *testing.B) {
	in := cluster.Install(b, rig.Options{Binary: *binary, Layout: layout()})
	in.Revision("app")
	site, parts := in.Site("site", "app", 8, 64)
	for i := range 20 {
		site.Annotations["kourier.knative.dev/cors-allow-origins"] += fmt.Sprintf("https://*.customer-%d.example.com\n", i)
	}
	in.Serve(parts...)
	before := heapMiB(in)
	in.Serve(site)
	in.Gateway.Expect(rig.Request{Host: in.Host("tag-7-site"), Path: "/part-63"}, http.StatusOK)
	b.ReportMetric(heapMiB(in)-before, "MiB")
}

// heapMiB starts a new gateway, which has no garbage from the steps on the way.
func heapMiB(in *rig.Installation) float64 {
	g := in.StartGateway()
	defer g.Stop()
	g.SetReady(false)
	return float64(g.Stat(`^server\.memory_allocated$`)) / mebibyte
}
