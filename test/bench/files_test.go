package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// BenchmarkEndpointsDown reports what standalone mode spends on 1,000 endpoints that refuse connections.
func BenchmarkEndpointsDown(b *testing.B) {
	const ns, window = fixture.Namespace("default"), 10 * time.Second
	var addresses []netip.Addr
	for address := netip.MustParseAddr("127.0.1.1"); len(addresses) < 1000; address = address.Next() {
		addresses = append(addresses, address)
	}
	host, dir, slice := cluster.NewHost(b), b.TempDir(), ns.Slice("down", addresses...)
	slice.Ports = slice.Ports[:1]
	text := rig.Documents(ns.Service("down"), slice, ns.Route("down", ns.To("down")))
	fixture.NoError(b, os.WriteFile(filepath.Join(dir, "down.yaml"), []byte(text), 0o600))
	kourier := host.Run(b, nil, rig.Binary(), "standalone", dir, "--envoy", rig.Tool("envoy"), "--listen", "0.0.0.0")
	rig.NewClient(b, host.IP).Await(rig.Request{Host: ns.Host("down")}, http.StatusServiceUnavailable)

	before := kourier.CPU()
	time.Sleep(window)
	b.ReportMetric(100*(kourier.CPU()-before).Seconds()/window.Seconds(), "%-of-a-core")
}

// BenchmarkLongList reports the peak memory of kourier check on a 60 MiB list of Ingresses with their Services.
func BenchmarkLongList(b *testing.B) {
	const ns, placeholder = fixture.Namespace("default"), "app-n"
	objects := []runtime.Object{
		rig.WithKind(ns.Route(placeholder, ns.To(placeholder))), rig.WithKind(ns.Service(placeholder)),
		rig.WithKind(ns.Slice(placeholder, netip.MustParseAddr("127.0.0.1"))),
	}
	for format, parts := range map[string][3]string{
		"yaml": {"apiVersion: v1\nitems:\n", string(fixture.Must(yaml.Marshal(objects))), "kind: List\n"},
		"json": {`{"items": [`, strings.Trim(string(fixture.Must(json.Marshal(objects))), "[]") + ",\n", `null], "kind": "List"}`},
	} {
		b.Run(format, func(b *testing.B) {
			list := []byte(parts[0])
			for i := 0; len(list) < 60<<20; i++ {
				list = append(list, strings.ReplaceAll(parts[1], placeholder, fmt.Sprint("app-", i))...)
			}
			check := exec.Command(rig.Binary(), "check", "-")
			check.Stdin = bytes.NewReader(append(list, parts[2]...))
			out, err := check.CombinedOutput()
			if err != nil {
				b.Fatalf("%v: %.1000s", err, out)
			}
			b.Logf("%s", out)
			b.ReportMetric(float64(check.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "MiB")
		})
	}
}
