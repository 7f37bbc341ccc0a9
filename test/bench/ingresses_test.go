package bench

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/test/fixture"
)

// BenchmarkKubernetesIngresses is BenchmarkRoutes for those.
func BenchmarkKubernetesIngresses(b *testing.B) {
	s := newScene(b)
	defer s.print()
	s.GrantIngresses()
	s.Configure(map[string]string{"enable-ingress": "true"})
	s.oneKubernetesIngress() // A new API server delays its first.
	for _, size := range []int{10, 1010, *largest} {
		s.column(fmt.Sprint(size, " Ingresses"))
		s.ensureRevisions(size)
		took := timed(func() {
			atOnce(b, s.routes, size, func(i int) error {
				return s.Put(s.Own(s.IngressTo(revision(i), s.hostOf(revision(i)), "/", revision(i))))
			})
			fixture.Within(b, longestWait, func() error {
				return fixture.Differs("those that are served", int(s.Controller.Metric("kourier_kubernetes_ingresses", `reason=""`)), size)
			})
			s.untilServed(s.hostOf(revision(size-1)), s.activator)
		})
		s.set("Growing to this size at once, to all served", "%s for %d", short(took), size-s.routes)
		s.routes = size
		fixture.Within(b, longestWait, func() error { return fixture.Differs("the Leases", len(s.HostLeases()), size) })
		s.settle()

		var floors, news []time.Duration
		for range samples {
			floors, news = append(floors, s.kubernetesIngressFloor()), append(news, s.oneKubernetesIngress())
		}
		s.set("Floor (median)", "%s", short(median(floors)))
		s.set("A new Ingress, to serving (median)", "%s", againstFloor(median(news), median(floors)))
		s.settle()
		s.set("Peak memory, controller", "%.0f MiB", s.Controller.PeakMiB())
		s.measureStart()
		s.measureNewGateway()
	}
}

// oneKubernetesIngress is oneRoute for one of those.
func (s *scene) oneKubernetesIngress() time.Duration {
	name := s.newName()
	return s.timeUntilServed(name, s.hostOf(name), s.IngressTo(name, s.hostOf(name), "/", name))
}

// kubernetesIngressFloor is routeFloor for an Ingress of another class.
func (s *scene) kubernetesIngressFloor() time.Duration {
	ing := s.IngressTo(s.newName(), "floor.test", "/", "floor")
	ing.Spec.IngressClassName = new("floor")
	defer s.Delete(ing)
	status := []byte(`{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}`)
	time.Sleep(pause)
	return timed(func() {
		s.Apply(ing)
		fixture.Must(s.Kube.NetworkingV1().Ingresses(ing.Namespace).Patch(s.b.Context(), ing.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status"))
	})
}
