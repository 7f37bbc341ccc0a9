package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/kourier/kourier/test/fixture"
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
	return allocatedMiB(g)
}

func allocatedMiB(g *rig.Gateway) float64 {
	var memory struct {
		Allocated float64 `json:"allocated,string"`
	}
	fixture.Must(0, json.Unmarshal([]byte(g.Fetch(rig.Admin, "/memory")), &memory))
	return memory.Allocated / mebibyte
}
