package controller

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/test/fixture"
)

func secureListener(hostname, secrets string) string {
	return "[{name: https, protocol: HTTPS, port: 443, hostname: '" + hostname + "', tls: {certificateRefs: [" + secrets + "]}}]"
}

func (r *replica) isProgrammed(set *gatewayv1.ListenerSet) bool {
	elapse(time.Minute)
	return meta.IsStatusConditionTrue(r.objects[keyOf(set)].(*gatewayv1.ListenerSet).Status.Conditions, "Programmed")
}

func TestAListenerSetIsProvedOnWhatItIsGivenAndOnlyWithItsGateway(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		own, set := gatewayOf(ns, "own", secureListener("x.example.com", "{name: own}")), ns.ListenerSet("set", system, secureListener("*.example.com", "{name: why}, {name: x}"))
		set.Spec.ParentRef = gatewayv1.ParentGatewayReference{Name: "own"}
		r.start(own, set, ns.Secret("own", anyCertificate), ns.Secret("x", newCertificate(2100, "x.example.com")), ns.Secret("why", newCertificate(2100, "y.example.com")))
		r.reportLacks(readiness.Lacks{AllAnswered: true})
		service := r.gatewayAPI.gateways.book.Service(gatewayapi.ParentOf(set)).DeepCopy()
		service.Spec.ClusterIPs = []string{"192.0.2.1"}
		r.set(service)
		fixture.Equal(t, "it is programmed", r.isProgrammed(set), true)
		r.drop(own)
		fixture.Equal(t, "it is programmed without its Gateway", r.isProgrammed(set), false)
	})
}

func TestAListenerSetsWildcardChangesNoOtherHostsCertificate(t *testing.T) {
	ingressScenario(t, func(t *testing.T, r *replica) {
		const tenant fixture.Namespace = "tenant"
		shop := sharedRoute(tenant, "shop", "shop.example.com", to("a"))
		shop.Spec.ParentRefs = []gatewayv1.ParentReference{{Kind: new(gatewayv1.Kind("ListenerSet")), Name: "set"}}
		r.start(ourClass, gatewayOf(system, "kourier", "[{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: usual}]}}]"), shop,
			system.Secret("usual", anyCertificate), tenant.Secret("own", anyCertificate), tenant.ListenerSet("set", system, secureListener("*.example.com", "{name: own}")))
		r.apply(ns.Route("hello", ns.To("a")))
		r.set(ns.IngressTo("site", "site.example.com", "/", "a"))
		usual := string(system) + "/usual"
		for host, want := range map[string]string{ns.Host("hello"): usual, "site.example.com": usual, "shop.example.com": "tenant/own", "free.example.com": "tenant/own"} {
			fixture.Equal(t, "the certificate of "+host, r.answerTo(t, "https://"+host, outsider).Certificate, want)
		}
		r.mustEqualFreshBuild(t)
	})
}

func TestASlowSecretHoldsBackOnlyItsOwnListener(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		leaving := ns.ListenerSet("leaving", system, secureListener("b.test", "{name: leaving}"))
		r.start(ns.Secret("old", anyCertificate), ns.Secret("leaving", anyCertificate), leaving, ns.ListenerSet("slow", system, secureListener("a.test", "{name: old}")))
		r.slowSecrets = true
		r.set(ns.ListenerSet("slow", system, secureListener("a.test", "{name: new}")))
		r.drop(leaving)
		served := func() string {
			return fmt.Sprint(r.names(xds.Secret).Has("ns/old"), r.names(xds.Secret).Has("ns/new"), r.names(xds.Secret).Has("ns/leaving"))
		}
		fixture.Equal(t, "the old, the new and the other are served", served(), "true false false")
		r.set(ns.Secret("new", anyCertificate))
		fixture.Equal(t, "the old, the new and the other are served", served(), "false true false")
	})
}
