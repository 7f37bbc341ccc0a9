package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// BenchmarkUnrelatedSecrets reports what 100 MB of Secrets that nothing refers to add to the controller's peak.
func BenchmarkUnrelatedSecrets(b *testing.B) {
	in := cluster.Install(b, rig.Options{Binary: *binary, Manifests: *manifests})
	in.Revision("app")
	peak := func(name string) float64 {
		ing := in.Route(name, in.To("app"))
		ing.Spec.TLS = in.TLS(name, in.Host(name))
		in.Apply(in.Secret(name, fixture.NewCertificate(in.Host(name))))
		in.Serve(ing)
		defer in.Delete(ing)
		return in.Controller.PeakMiB()
	}
	without := peak("without")
	secrets := make([]runtime.Object, 400)
	for i := range secrets {
		// kubectl apply keeps a copy in an annotation, which a list of metadata alone would still bring.
		half := bytes.Repeat([]byte{'x'}, 125_000)
		secrets[i] = &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: string(in.System), Name: fmt.Sprint("unrelated", i), Annotations: map[string]string{"copy": string(half)}},
			Data:       map[string][]byte{"data": half},
		}
	}
	in.Apply(secrets...)
	b.ReportMetric(peak("running")-without, "MiB-while-running")
	in.Controller.Restart()
	b.ReportMetric(peak("started")-without, "MiB-at-start")
	in.Delete(secrets...)
}

// BenchmarkLateBackend reports how long after it listens a standalone backend gets its first request.
func BenchmarkLateBackend(b *testing.B) {
	const ns = fixture.Namespace("default")
	var delays []time.Duration
	for range 11 {
		host, address, dir := cluster.NewHost(b), cluster.NewAddress(), b.TempDir()
		text := rig.Documents(ns.Service("late"), ns.Slice("late", address), ns.Route("late", ns.To("late")))
		fixture.Must(0, os.WriteFile(filepath.Join(dir, "late.yaml"), []byte(text), 0o600))
		kourier := host.Run(b, nil, rig.Binary(), "standalone", dir, "--envoy", rig.Tool("envoy"), "--listen", "0.0.0.0")
		client, r, pod := rig.NewClient(b, host.IP), rig.Request{Host: ns.Host("late")}, cluster.NewPod(b, nil)
		client.Await(r, http.StatusServiceUnavailable)
		delays = append(delays, timed(func() {
			pod.Serve(rig.Listen(b, address, fixture.HTTPPort))
			for try := 0; client.Try(r).Status != http.StatusOK && try < 10_000; try++ {
				time.Sleep(time.Millisecond)
			}
		}))
		kourier.End(syscall.SIGTERM)
	}
	b.ReportMetric(median(delays).Seconds()*1000, "ms-median")
	b.ReportMetric(slices.Max(delays).Seconds()*1000, "ms-slowest")
}
