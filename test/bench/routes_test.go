package bench

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// BenchmarkRoutes has HTTPRoutes on the shared Gateway where BenchmarkScale has Ingresses, each with a host and a Service of its own.
func BenchmarkRoutes(b *testing.B) {
	s := newScene(b)
	defer s.print()
	fixture.NoError(b, cluster.DefineGatewayAPI())
	s.GrantGatewayAPI()
	s.ShareGateway()
	s.Configure(map[string]string{"enable-gateway-api": "true"})
	s.oneRoute(s.hostOf) // A new API server delays its first route.
	for _, size := range []int{10, 1010, *largest} {
		s.column(fmt.Sprint(size, " routes"))
		s.ensureRevisions(size)
		took := timed(func() {
			atOnce(b, s.routes, size, func(i int) error { return s.Put(s.httpRoute(revision(i), s.hostOf(revision(i)))) })
			shared := s.GatewayNamespace.APIGateway("kourier", "")
			fixture.Within(b, longestWait, func() error {
				return fixture.Differs("attached routes", int(rig.Current(s.Installation, shared).Status.Listeners[0].AttachedRoutes), size)
			})
		})
		s.set("Growing to this size at once, to all attached", "%s for %d", short(took), size-s.routes)
		s.routes = size
		s.settle()

		var floors, news []time.Duration
		for range samples {
			floors, news = append(floors, s.routeFloor()), append(news, s.oneRoute(s.hostOf))
		}
		s.set("Floor (median)", "%s", short(median(floors)))
		s.set("A new route, to serving (median)", "%s", againstFloor(median(news), median(floors)))
		s.settle()
		s.set("Peak memory, controller", "%.0f MiB", s.Controller.PeakMiB())
		s.measureStart()
		s.measureNewGateway()
	}

	s.column("500 on one host")
	crowded := func(string) string { return "crowded.test" }
	atOnce(b, 0, min(500, s.routes), func(i int) error {
		r := s.httpRoute(revision(i), crowded(""))
		r.Spec.Rules[0].Matches[0].Path.Value = new("/" + r.Name)
		return s.Put(r)
	})
	s.settle()
	var news []time.Duration
	for range samples {
		news = append(news, s.oneRoute(crowded))
	}
	s.set("A new route, to serving (median)", "%s", short(median(news)))
}

// httpRoute leads to the Service of the same name.
func (s *scene) httpRoute(name, host string) *gatewayv1.HTTPRoute {
	r := s.HTTPRoute(name, fmt.Sprintf("{hostnames: [%s], rules: [{matches: [{path: {value: /}}], backendRefs: [{name: %s, port: 80}]}]}", host, name))
	r.Spec.ParentRefs = []gatewayv1.ParentReference{s.Shared()}
	return r
}

func (s *scene) oneRoute(hostOf func(name string) string) time.Duration {
	name := s.newName()
	return s.timeUntilServed(name, hostOf(name), s.httpRoute(name, hostOf(name)))
}

// timeUntilServed times a new object, with a Service of its own, until a request gets through, and then removes both.
func (s *scene) timeUntilServed(service, host string, object runtime.Object) time.Duration {
	fixture.Must(service, s.expose(service, s.activator))
	defer s.Delete(object, s.Service(service), s.Slice(service))
	time.Sleep(pause)
	return timed(func() {
		s.Apply(object)
		s.untilServed(host, s.activator)
	})
}

// routeFloor times what any controller needs of the API server: a route of another's Gateway is made, and its status written.
func (s *scene) routeFloor() time.Duration {
	r := s.httpRoute(s.newName(), "floor.test")
	r.Spec.ParentRefs[0].Name = "floor"
	defer s.Delete(r)
	const condition = `"status": "True", "reason": "Floor", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"`
	status := `{"status": {"parents": [{"parentRef": {"name": "floor"}, "controllerName": "example.com/floor", "conditions": [` +
		`{"type": "Accepted", ` + condition + `}, {"type": "ResolvedRefs", ` + condition + `}]}]}}`
	time.Sleep(pause)
	return timed(func() {
		s.Apply(r)
		fixture.NoError(s.b, s.Kube.Discovery().RESTClient().Patch(types.MergePatchType).
			AbsPath("/apis/gateway.networking.k8s.io/v1/namespaces", r.Namespace, "httproutes", r.Name, "status").Body([]byte(status)).Do(s.b.Context()).Error())
	})
}
