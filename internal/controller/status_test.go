package controller

import (
	"crypto/sha256"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/test/fixture"
)

func (r *replica) wantCounts(t *testing.T, probes, writes int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.probed != probes || r.writes != writes {
		t.Fatalf("%d probes and %d writes, want %d and %d", r.probed, r.writes, probes, writes)
	}
}

func TestReadyCostsOneWriteAndOnlyAfterAProbe(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.silentGateways = true
		ing := ns.Route("app", ns.To("new"))
		r.start().apply(ing)
		elapse(status.Patience / 4)
		r.set(ns.Service("new"))
		r.set(ns.Slice("new", pod))
		elapse(status.Patience / 4)
		r.wantCounts(t, 1, 0)

		r.answer(readiness.Outcome{Passed: true})
		elapse(time.Hour)
		r.wantCounts(t, 1, 1)
		r.wantReady(t, ing)
		if written := r.stored(ing).Status; !r.stored(ing).IsReady() ||
			written.PublicLoadBalancer.Ingress[0].DomainInternal != "kourier.knative-serving.svc.cluster.local" ||
			written.PrivateLoadBalancer.Ingress[0].DomainInternal != "kourier-internal.knative-serving.svc.cluster.local" {
			t.Errorf("Serving would not accept %+v", written)
		}
	})
}

func TestRecordedReadyIsNeitherProbedNorWritten(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := withTLS(site("app", "a", prize), "tls")
		ing.Status = upstreamReady(0)
		r.start(ing, ns.Secret("tls", anyCertificate))
		r.LeadershipChanged()
		r.set(ing.DeepCopy(), ns.Secret("tls", renewed))
		elapse(time.Hour)
		r.wantCounts(t, 0, 0)

		foreign := ing.DeepCopy()
		foreign.Status.PublicLoadBalancer.Ingress[0].DomainInternal = "istio-ingressgateway.istio-system.svc.cluster.local"
		r.set(foreign)
		r.wantCounts(t, 1, 1)
	})
}

func TestOnlyTheLeaderProbesAndWrites(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.follower = true
		r.start().apply(site("app", "a", prize))
		elapse(time.Hour)
		r.wantRoute(t, prize, "ns/a")
		r.wantCounts(t, 0, 0)

		r.follower = false
		r.LeadershipChanged()
		synctest.Wait()
		r.wantCounts(t, 1, 1)
	})
}

func adminSlice() *discoveryv1.EndpointSlice {
	slice := ns.Slice("a", netip.MustParseAddr("127.0.0.1"))
	slice.Ports[0].Port = new(int32(9901))
	return slice
}

func TestEachReasonIsWrittenAndClearsWhenMended(t *testing.T) {
	healthy := withTLS(site("app", "a", prize), "tls")
	edited := func(edit func(ing *v1alpha1.Ingress, path *v1alpha1.HTTPIngressPath)) metav1.Object {
		ing := healthy.DeepCopy()
		edit(ing, &ing.Spec.Rules[0].HTTP.Paths[0])
		return ing
	}
	type (
		ingress = *v1alpha1.Ingress
		path    = *v1alpha1.HTTPIngressPath
	)
	const waiting, invalid, ready = corev1.ConditionUnknown, corev1.ConditionFalse, corev1.ConditionTrue
	for _, c := range []struct {
		reason string
		state  corev1.ConditionStatus
		names  string
		fault  metav1.Object
	}{
		{"ServiceMissing", waiting, "ns/gone", site("app", "gone", prize)},
		{"PortMissing", waiting, "ns/a", ns.H2CService("a")},
		{"NoReadyEndpoints", waiting, "ns/a", ns.Slice("a")},
		{"SecretMissing", waiting, "ns/tls", ns.Secret("tls", &fixture.Certificate{})},
		{"InvalidSecret", invalid, "ns/tls", ns.Secret("tls", &fixture.Certificate{PEM: anyCertificate.PEM, KeyPEM: renewed.KeyPEM})},
		{"ForbiddenBackend", invalid, "ns/a", adminSlice()},
		{"DomainConflict", invalid, "internalkourier", site("app", "a", "internalkourier")},
		{"InvalidHost", invalid, "a b", site("app", "a", "a b")},
		{"InvalidRule", invalid, "no rules", ns.Ingress("app")},
		{"InvalidPath", invalid, "v1", edited(func(_ ingress, p path) { p.Path = "v1" })},
		{"InvalidHeader", invalid, "a b", edited(func(_ ingress, p path) { p.AppendHeaders = map[string]string{"a b": ""} })},
		{"LimitExceeded", invalid, "1000", site("app", "a", make([]string, 1001)...)},
		{"InvalidAnnotation", invalid, "grpc-web", edited(func(i ingress, _ path) { i.Annotations["kourier.knative.dev/grpc-web"] = "?" })},
		{"AnnotationIgnored", ready, "grpcweb", edited(func(i ingress, _ path) { i.Annotations["kourier.knative.dev/grpcweb"] = "true" })},
	} {
		t.Run(c.reason, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				if _, isSecret := c.fault.(*corev1.Secret); !isSecret {
					r.set(ns.Secret("tls", anyCertificate))
				}
				r.start(healthy, c.fault)
				if c.state == waiting {
					r.wantCounts(t, 0, 0)
					elapse(status.Patience)
				}
				r.wantState(t, healthy, c.state, c.reason, c.names)

				r.set(ns.Service("a"), ns.Slice("a", pod), ns.Secret("tls", anyCertificate))
				r.apply(healthy)
				elapse(time.Hour)
				r.wantReady(t, healthy)
				r.wantCounts(t, 1, 2)
			})
		})
	}
}

func TestStatusFollowsWhyABackendHasNoEndpoints(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := site("app", "a", prize)
		r.start(ing, adminSlice()).set(ns.Slice("a"))
		elapse(status.Patience)
		r.wantState(t, ing, corev1.ConditionUnknown, "NoReadyEndpoints", "ns/a")
	})
}

func TestStatusSaysWhatProbesWaitFor(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.silentGateways = true
		ing := site("app", "a", prize)
		r.start(ing)
		elapse(status.Patience)
		r.wantState(t, ing, corev1.ConditionUnknown, "Probing", "")
		for _, reason := range []string{readiness.NoGateway, readiness.GatewayUnreachable, readiness.ProbeFailed} {
			r.answer(readiness.Outcome{Reason: reason, Message: "why"})
			elapse(status.Patience)
			r.wantState(t, ing, corev1.ConditionUnknown, reason, "why")
		}
		if report, err := r.Report(t.Context()); err != nil || len(report.NotReady) != 1 || report.NotReady[0].Reason != readiness.ProbeFailed {
			t.Errorf("the report is %+v, %v", report, err)
		}
		r.answer(readiness.Outcome{Passed: true})
		r.wantReady(t, ing)
	})
}

func TestEmptyEndpointsAndAVanishedSolverKeepReady(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := ns.Route("app", ns.Path("/.well-known/acme-challenge/token", "b", 80), ns.To("a"))
		r.start(ing).wantReady(t, ing)
		r.drop(ns.Service("b"), ns.Slice("b"))
		r.set(ns.Slice("a"))
		elapse(time.Hour)
		r.wantReady(t, ing)
		r.wantCounts(t, 1, 1)
	})
}

func TestAServiceThatComesStraightBackCostsNoWrite(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(site("app", "a", prize)).drop(ns.Service("a"))
		elapse(status.Patience / 2)
		r.set(ns.Service("a"))
		elapse(time.Hour)
		r.wantCounts(t, 1, 1)
	})
}

func TestProbesExpectTheRenewedCertificate(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.silentGateways = true
		r.start(withTLS(site("app", "a", prize), "tls"), ns.Secret("tls", anyCertificate)).set(ns.Secret("tls", renewed))
		r.wantCounts(t, 2, 0)
		want := readiness.Handshake{Port: 8443, ServerName: prize, Fingerprint: sha256.Sum256(renewed.Leaf.Raw)}
		for target := range r.probes {
			if !slices.Equal(target.Handshakes, []readiness.Handshake{want}) {
				t.Errorf("the handshakes are %v, want %v", target.Handshakes, want)
			}
		}
	})
}

func TestAWriteThatIsNoLongerTrueIsWithdrawn(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := site("app", "a", "app.test")
		r.start().apply(ing)
		r.answer(readiness.Outcome{Passed: true})
		r.failingWrites = true
		r.drop(ns.Service("a"))
		elapse(status.Patience)
		if r.unwritten.GetCondition(v1alpha1.IngressConditionReady).IsTrue() {
			t.Fatal("no write was asked for")
		}
		r.set(ns.Service("a"))
		if !reflect.DeepEqual(r.unwritten, r.stored(ing).Status) {
			t.Errorf("the source is left to write %+v", r.unwritten)
		}
	})
}

func TestAnEditWaitsForASecretThatIsSlowToRead(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(ns.Secret("old", anyCertificate)).apply(withTLS(site("app", "a", "app.test"), "old"))
		r.slowSecrets = true
		r.apply(withTLS(site("app", "b", "app.test"), "new"))
		elapse(10 * delayLimit)
		r.wantRoute(t, "app.test", "ns/a")
		r.set(ns.Secret("new", renewed))
		r.wantRoute(t, "app.test", "ns/b")
	})
}
