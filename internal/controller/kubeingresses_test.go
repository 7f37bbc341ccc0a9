package controller

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

var (
	bothOn          = system.ConfigMap(config.Name, map[string]string{config.GatewayAPIKey: "true", config.IngressKey: "true"})
	ourIngressClass = func() *networkingv1.IngressClass {
		class := fixture.IngressClass("ours", kubeingress.DefaultController)
		class.Annotations = map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}
		return class
	}()
)

func ingressScenario(t *testing.T, test func(t *testing.T, r *replica)) {
	t.Helper()
	scenario(t, func(t *testing.T, r *replica) {
		public := system.Service(config.PublicService)
		public.Spec.Type, public.Status.LoadBalancer.Ingress = corev1.ServiceTypeLoadBalancer, []corev1.LoadBalancerIngress{{Hostname: "balancer.test"}}
		r.set(ourIngressClass, bothOn, public)
		test(t, r)
	})
}

func TestAKubernetesIngressCostsWhatItChanges(t *testing.T) {
	ingressScenario(t, func(t *testing.T, r *replica) {
		for i := range 100 {
			r.set(ns.IngressTo(fmt.Sprint("i", i), fmt.Sprintf("h%d.test", i), "/", pickOf(i, "a", "missing")))
		}
		r.start()
		r.reportLacks(readiness.Lacks{AllAnswered: true})
		elapse(time.Second)
		fixture.Equal(t, "the warnings", len(r.announced), 50)
		before := r.published()
		r.writes, r.judged = 0, 0
		r.set(ns.IngressTo("new", "new.test", "/", "a"))
		fixture.Equal(t, "the writes and the changes", fmt.Sprint(r.writes, differences(before, r.published())), "2 [scope new.test table new.test]")
		fixture.Equal(t, "little is judged", r.judged < 10, true)

		// Nor does a restart write or announce anything.
		next := newReplica()
		for _, object := range r.objects {
			next.set(object)
		}
		defer next.start().stop()
		next.reportLacks(readiness.Lacks{AllAnswered: true})
		synctest.Wait()
		fixture.Equal(t, "the writes, warnings and changes", fmt.Sprint(next.writes, next.announced, differences(r.published(), next.published())), "0 [] []")
	})
}

func pickOf(i int, even, odd string) string { return []string{even, odd}[i%2] }

func TestAKubernetesIngressesEditWaitsForWhatItNames(t *testing.T) {
	ingressScenario(t, func(t *testing.T, r *replica) {
		shop := func(service, secret string) *networkingv1.Ingress {
			ing := ns.IngressTo("shop", "shop.test", "/", service)
			ing.Spec.TLS = []networkingv1.IngressTLS{{SecretName: secret}}
			return ing
		}
		r.start(ns.Secret("one", anyCertificate), shop("a", "one"))
		r.set(shop("c", "one"))
		r.wantRoute(t, "shop.test", "ns/a")
		r.set(ns.Service("c"), ns.Slice("c", pod))
		r.wantRoute(t, "shop.test", "ns/c")
		r.set(shop("never", "one"))
		elapse(delayLimit)
		r.wantRoute(t, "shop.test", "")

		// A Secret that is slow to read holds back only its certificate.
		r.slowSecrets = true
		r.set(shop("b", "two"))
		r.wantRoute(t, "shop.test", "ns/b")
		fixture.Equal(t, "the old certificate is served", r.names(xds.Secret).Has("ns/one"), true)
		r.set(ns.Secret("two", anyCertificate))
		fixture.Equal(t, "the old and the new are served", fmt.Sprint(r.names(xds.Secret).Has("ns/one"), r.names(xds.Secret).Has("ns/two")), "false true")
	})
}

func TestAStartWaitsForKubernetesIngressesAndTheirRecords(t *testing.T) {
	ingressScenario(t, func(t *testing.T, r *replica) {
		r.slowFeatures = true
		r.start(system.ConfigMap(config.Name, map[string]string{config.IngressKey: "true"}), ns.IngressTo("shop", "shop.test", "/", "a"))
		for _, watch := range source.IngressAPI.Watches() {
			fixture.Equal(t, "it serves", r.running, false)
			r.CaughtUp(watch)
			synctest.Wait()
		}
		r.wantRoute(t, "shop.test", "ns/a")
	})
}

func TestAHostsRecordOutlastsItsClass(t *testing.T) {
	ingressScenario(t, func(t *testing.T, r *replica) {
		r.start(ns.IngressTo("shop", "shop.test", "/", "a"))
		r.set(fixture.Namespace("first-by-name").IngressTo("shop", "shop.test", "/", "a"))
		r.drop(ourIngressClass)
		r.wantRoute(t, "shop.test", "")
		r.set(ourIngressClass)
		r.wantRoute(t, "shop.test", "ns/a")
	})
}
