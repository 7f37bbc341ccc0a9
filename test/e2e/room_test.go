package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestConfigurationCannotFillAGateway(t *testing.T) {
	onLayouts(t, rig.Layouts(), rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		const limitMiB = 150
		in.Apply(in.GatewayNamespace.GatewayPod("small", fmt.Sprint(limitMiB, "Mi")), in.GatewayNamespace.GatewayPod("large", "1Gi"))
		in.Controller = in.StartController()
		g, pod := in.LaunchGateway(rig.GatewayOptions{MemoryMiB: limitMiB}), in.Revision("app-1")
		g.AwaitHealthy()
		g.SetReady(true)

		// Together these would take the gateway past its limit.
		large := make([]*v1alpha1.Ingress, 30)
		for i := range large {
			large[i] = in.Route(fmt.Sprint("large", i), in.To("app-1"))
			for host := range 200 {
				large[i].Spec.Rules[1].Hosts = append(large[i].Spec.Rules[1].Hosts, fmt.Sprintf("h%d.large%d.test", host, i))
			}
			in.Apply(large[i])
		}
		last := large[len(large)-1]
		in.AwaitStatus(last, corev1.ConditionFalse, "GatewaysFull")
		in.AwaitReady(large[0])
		g.Expect(request{Host: in.Host(last.Name)}, http.StatusNotFound)
		fixture.Equal(t, "status names the namespace", strings.Contains(fixture.Must(in.Controller.Kourier("status")), "leaves it.\n  "+string(in.Namespace)), true)
		used, size := in.Controller.Metric("kourier_configuration_memory_bytes", ""), in.Controller.Metric("kourier_configuration_room_bytes", "")
		fixture.Equal(t, "the alert's ratio is passed, and the room is not", 0.75*size < used && used < size, true)

		other := in.Namespace + "-other"
		in.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(other)}}, other.Service("app-1"), other.Slice("app-1", pod.IP))
		in.Serve(other.Route("modest", other.To("app-1")))
		load := loadOn(t, other.Host("modest"), g)

		in.Apply(in.GatewayNamespace.GatewayPod("tiny", "100Mi"))
		in.Revision("app-2")
		large[0].Spec.Rules[1].HTTP.Paths[0] = in.To("app-2")
		in.Serve(annotate(large[0], settings{"allow-source-ranges": "203.0.113.0/24"}))
		in.Controller.Restart()
		rig.AwaitSync(1, in.Controller)
		g.Expect(request{Host: in.Host(large[0].Name)}, http.StatusForbidden)
		g.Expect(request{Host: in.Host(large[1].Name)}, http.StatusOK)
		g.Expect(request{Host: in.Host(last.Name)}, http.StatusNotFound)
		load.Stop()

		in.Delete(in.GatewayNamespace.GatewayPod("tiny", "0"))
		for _, ing := range large[:len(large)-1] {
			in.Delete(ing)
		}
		in.AwaitReady(last)
		g.Expect(request{Host: in.Host(last.Name)}, http.StatusOK)
	})
}
