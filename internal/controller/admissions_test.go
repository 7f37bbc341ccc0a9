package controller

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/room"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

// small leaves the configuration 1.5 MiB, which is some two dozen sites.
const small = "110Mi"

func numberedSite(namespace fixture.Namespace, number int) *v1alpha1.Ingress {
	name := fmt.Sprint("site", number)
	return namespace.Ingress(name, fixture.Rule([]string{namespace.Host(name)}, namespace.To("a")))
}

// fill adds sites, each younger than the last, until one is left out, and returns them with that one last.
func (r *replica) fill(t *testing.T, namespace fixture.Namespace) (sites []*v1alpha1.Ingress) {
	t.Helper()
	r.set(namespace.Service("a"), namespace.Slice("a", pod))
	for number := range 100 {
		elapse(time.Second)
		sites = append(sites, numberedSite(namespace, number))
		if r.apply(sites[number]); !status.Read(&r.stored(sites[number]).Status).IsReady() {
			r.wantLeftOut(t, sites[number])
			return sites
		}
	}
	t.Fatal("no site was left out")
	return nil
}

func (r *replica) wantLeftOut(t *testing.T, ing *v1alpha1.Ingress) {
	t.Helper()
	r.wantState(t, ing, corev1.ConditionFalse, "GatewaysFull", "memory")
	r.wantRoute(t, ing.Spec.Rules[0].Hosts[0], "")
}

func (r *replica) everyObject() []metav1.Object { return slices.Collect(maps.Values(r.objects)) }

func TestTheNamespaceThatUsesMostIsRefusedFirst(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		greedy := r.start(ns.GatewayPod("gateway", "120Mi"), ns.GatewayPod("small", "115Mi")).fill(t, ns)
		modest := r.fill(t, "modest")
		fixture.Equal(t, "the second namespace has some, but fewer", 5 < len(modest) && len(modest) < len(greedy), true)
		report := fixture.Must(r.Report(t.Context())).Room
		fixture.Equal(t, "the limit", report.Limit, 115<<20)
		fixture.Equal(t, "it all fits", report.Used <= report.Size, true)
		fixture.Equal(t, "the largest", report.Largest[0].Namespace, string(ns))

		r.drop(r.stored(greedy[0]))
		r.wantReady(t, modest[len(modest)-1])
		r.wantLeftOut(t, greedy[len(greedy)-1])
	})
}

func TestRoomGoesToTheOldestThatWaits(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		sites := r.start(ns.GatewayPod("gateway", small)).fill(t, ns)
		elapse(time.Second)
		younger := site("a-younger", "a", prize)
		younger.CreationTimestamp, younger.Generation = metav1.Now(), 1
		r.change([]metav1.Object{r.stored(sites[0])}, []metav1.Object{younger})
		r.wantReady(t, sites[len(sites)-1])
		r.wantLeftOut(t, younger)

		r.set(ns.GatewayPod("larger", "1Gi"))
		r.wantLeftOut(t, younger)
		r.drop(ns.GatewayPod("gateway", small))
		r.wantReady(t, younger)
	})
}

func TestWhatIsServedKeepsItsPlace(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		sites := r.start(ns.GatewayPod("gateway", small)).fill(t, ns)
		r.set(ns.GatewayPod("tiny", "1Mi"))
		edited := sites[0]
		edited.Spec.Rules[0].HTTP.Paths = []v1alpha1.HTTPIngressPath{ns.Path("/old", "a", 80), ns.To("b")}
		edited.Annotations["kourier.knative.dev/allow-source-ranges"] = "203.0.113.0/24"
		r.apply(edited)
		r.wantReady(t, edited)
		r.wantRoute(t, ns.Host(edited.Name), string(ns)+"/b")

		restarted := newReplica().start(r.everyObject()...)
		defer restarted.stop()
		fixture.Equal(t, "what a restart changes", fmt.Sprint(differences(r.published(), restarted.published())), "[]")
		restarted.wantCounts(t, 0, 0)

		r.drop(ns.GatewayPod("tiny", "1Mi"))
		r.drop(ns.GatewayPod("gateway", small))
		r.wantLeftOut(t, sites[len(sites)-1])
	})
}

func TestAFollowerServesWhatTheLeaderDoes(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		sites := r.start(ns.GatewayPod("gateway", small)).fill(t, ns)
		follower := newReplica()
		follower.follower = true
		follower.start(ns.GatewayPod("gateway", small), ns.Service("a"), ns.Slice("a", pod))
		defer follower.stop()
		for _, ing := range slices.Backward(sites) {
			follower.apply(ing)
		}
		follower.wantRoute(t, ns.Host(sites[0].Name), "")
		follower.set(r.everyObject()...)
		fixture.Equal(t, "the differences", fmt.Sprint(differences(r.published(), follower.published())), "[]")

		follower.set(ns.GatewayPod("gateway", "1Gi"))
		last := sites[len(sites)-1]
		follower.wantLeftOut(t, last)
		follower.follower = false
		follower.LeadershipChanged()
		elapse(time.Second)
		follower.wantReady(t, last)
	})
}

func TestAStartWaitsForTheLimitsOnlyWhileTheyMayCome(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.Lagging(source.GatewayPods, nil)
		fixture.Equal(t, "open while they are listed", r.start().open(), false)
		r.Lagging(source.GatewayPods, errRefused)
		elapse(time.Minute)
		fixture.Equal(t, "open without the right to", r.open(), true)
	})
}

func TestAStartThatSeesNoGatewayLetsInNoneThatWait(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		sites := r.start(ns.GatewayPod("gateway", small)).fill(t, ns)
		r.drop(ns.GatewayPod("gateway", small))
		restarted := newReplica().start(r.everyObject()...)
		defer restarted.stop()
		elapse(time.Minute)
		restarted.wantLeftOut(t, sites[len(sites)-1])
		restarted.set(ns.GatewayPod("gateway", "0"))
		restarted.wantReady(t, sites[len(sites)-1])
	})
}

func TestAnIngressThatCostsNothingDoesNotHoldUpAStart(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		fixture.Equal(t, "open", r.start(ns.GatewayPod("gateway", small), ns.Ingress("empty")).open(), true)
	})
}

func TestAPodsLimit(t *testing.T) {
	withSidecar := func(limit string) corev1.PodSpec {
		spec := ns.GatewayPod("", limit).Spec
		spec.Containers = append(spec.Containers, ns.GatewayPod("", "1Mi").Spec.Containers...)
		spec.Containers[1].Name = "mesh"
		return spec
	}
	whole := withSidecar("0")
	whole.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}}
	fixture.Equal(t, "beside a sidecar", gatewayLimit(withSidecar("1Gi")), 1<<30)
	fixture.Equal(t, "with none", gatewayLimit(withSidecar("0")), 0)
	fixture.Equal(t, "for the whole pod", gatewayLimit(whole), 2<<30)
}

func TestWithNoLimitNothingIsLeftOut(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.translator.generate = func(ing *v1alpha1.Ingress, objects generator.Objects, cfg *config.Config) generator.Result {
			result := generator.Translate(ing, objects, cfg)
			result.Memory = 1 << 40
			return result
		}
		huge := site("huge", "a", prize)
		r.start(ns.GatewayPod("gateway", "0")).apply(huge)
		r.wantReady(t, huge)
	})
}

func TestTheShippedGatewayTakesTenThousandPlainServices(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		const name = "a-name-of-thirty-characters-01"
		r.start(ns.Service(name+"-00001"), ns.Slice(name+"-00001", pod)).apply(ns.Route(name, ns.To(name+"-00001")))
		shipped := room.Room{Limit: 1500 << 20}
		fixture.Equal(t, "they fit in one namespace", shipped.Fits("a", 10_000*fixture.Must(r.Report(t.Context())).Room.Used), true)
	})
}

func TestEmptySlotsTakeRoom(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(ns.GatewayPod("gateway", small), system.ConfigMap(config.Name, map[string]string{config.CertificateSlotsKey: "50"}))
		size := func() int64 { return fixture.Must(r.Report(t.Context())).Room.Size }
		sites, withSlots := r.fill(t, ns), size()
		r.set(system.ConfigMap(config.Name, nil))
		fixture.Equal(t, "the KiB that they took", (size()-withSlots)>>10, 50*13)
		fixture.Equal(t, "the one that waited is Ready", status.Read(&r.stored(sites[len(sites)-1]).Status).IsReady(), true)
	})
}

func TestTurningSlotsOffGivesNoPlaceThatCertificatesNeed(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(ns.GatewayPod("gateway", "120Mi"), system.ConfigMap(config.Name, map[string]string{config.CertificateSlotsKey: "100"}))
		for number := range 20 {
			site := numberedSite("secure", number)
			host := site.Spec.Rules[0].Hosts[0]
			site.Spec.TLS = fixture.Namespace("secure").TLS(site.Name, host)
			r.set(fixture.Namespace("secure").Secret(site.Name, fixture.NewCertificate(host)))
			r.apply(site)
		}
		sites := r.fill(t, ns)
		r.set(system.ConfigMap(config.Name, nil))
		r.wantLeftOut(t, sites[len(sites)-1])
	})
}
