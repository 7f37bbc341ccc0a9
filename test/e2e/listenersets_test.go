package e2e

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestATenantBringsACertificateToTheSharedGateway(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{GatewayAPI: true, Ingresses: true})
	tenant, pod := neighbour(t, in)
	usual, brought := fixture.NewCertificate(in.Host("*"), "site.test"), fixture.NewCertificate("shop.test")
	in.Apply(in.System.Secret("usual", usual), tenant.Secret("shop", brought))
	in.Configure(settings{"certs-secret-name": "usual", "certs-secret-namespace": string(in.System)})
	hello(in)
	bringing := func(name, host string) *gatewayv1.ListenerSet {
		return tenant.ListenerSet(name, in.GatewayNamespace, fmt.Sprintf("[{name: https, protocol: HTTPS, port: 443, hostname: %q, tls: {certificateRefs: [{name: shop}]}}]", host))
	}
	set, shop := bringing("shop", "shop.test"), routeTo(tenant, "shop", "", "/", "a")
	shop.Spec.ParentRefs = []gatewayv1.ParentReference{{Kind: new(gatewayv1.Kind("ListenerSet")), Name: "shop"}}
	in.Apply(set, shop)
	in.AwaitCondition(set, "Accepted", "False", "NotAllowed")

	admitted := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(tenant), Labels: settings{"kourier.knative.dev/listeners": "true"}}}
	in.Apply(admitted)
	in.AwaitCondition(set, "Programmed", "True", "Programmed")
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, "shop.test", brought)) // Programmed has proved it.
	goesTo(t, in, request{Host: "shop.test", Port: rig.PublicTLS}, pod)
	contains(t, said(in, "explain", "https://shop.test"), "ListenerSet "+string(tenant)+"/shop")
	fixture.Becomes(t, "attached routes", func() int32 { return rig.Current(in, set).Status.Listeners[0].AttachedRoutes }, 1)
	renewed := fixture.NewCertificate("shop.test")
	in.Apply(tenant.Secret("shop", renewed))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, "shop.test", renewed)

	// It changes the certificate of no host that is another's, and no newcomer takes its own.
	in.Publish(in.IngressTo("site", "site.test", "/", "hello-1"))
	fixture.Becomes(t, "the record", func() int { return len(in.HostLeases()) }, 1)
	for name, host := range (settings{"of-knative": in.Host("hello"), "of-default": in.Host("*"), "of-ingress": "site.test"}) {
		taker := bringing(name, host)
		in.Apply(taker)
		in.AwaitCondition(taker, "Accepted", "False", "ListenersNotValid")
	}
	contains(t, said(in, "status"), "ListenerSet "+string(tenant)+"/of-knative", "belongs to a Kubernetes Ingress")
	rig.AwaitSync(1, in.Controller)
	for _, host := range []string{in.Host("hello"), "site.test"} {
		fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, host, usual))
	}
	mapping := in.DomainMapping("shop.test", "hello-1")
	in.Apply(mapping)
	contains(t, in.AwaitStatus(mapping, corev1.ConditionFalse, "DomainConflict"), "ListenerSet")
	in.Delete(mapping)

	version := rig.Current(in, set).ResourceVersion
	in.Controller.Restart()
	fixture.Becomes(t, "the controller leads", in.Controller.Leads, true)
	in.Attach(routeTo(in.Namespace, "later", "later.test", "/", "hello-1"))
	fixture.Equal(t, "the version after a restart", rig.Current(in, set).ResourceVersion, version)

	admitted.Labels = nil
	in.Apply(admitted)
	awaitCertificate(t, in.Gateway, rig.PublicTLS, "shop.test", usual)
	in.Gateway.Await(request{Host: "shop.test", Port: rig.PublicTLS}, http.StatusNotFound)
}
