package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const oneListener = `listeners: [{name: http, protocol: HTTP, port: 80}]`

func onGateway(r *gatewayv1.HTTPRoute, gateway gatewayv1.ObjectName) *gatewayv1.HTTPRoute {
	r.Spec.ParentRefs = []gatewayv1.ParentReference{{Name: gateway}}
	return r
}

func listenerUpdates(g *rig.Gateway) int {
	return g.Stat(`^listener_manager\.listener_(modified|removed|in_place_updated)$`)
}

func TestAGatewayHasAnAddressAndHostsOfItsOwn(t *testing.T) {
	in, a, b := withRoutes(t, nil)
	hello(in)
	editPublicService(t, in, func(spec *corev1.ServiceSpec) { spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"} })
	own := in.APIGateway("own", `{infrastructure: {annotations: {example.com/pool: blue}}, `+oneListener+`}`)
	updates := listenerUpdates(in.Gateway)
	in.Apply(own)
	in.AwaitCondition(own, "Programmed", "False", "AddressNotAssigned")
	port, otherPort := in.Open(own)[80], in.Open(in.APIGateway("other", oneListener))[80]
	fixture.Equal(t, "changes to other listeners", listenerUpdates(in.Gateway), updates)
	service := in.ServiceOf(own)
	fixture.Equal(t, "the Service", fmt.Sprintln(service.Spec.Type, service.Spec.ExternalTrafficPolicy, service.Spec.LoadBalancerSourceRanges, service.OwnerReferences[0].Name, service.Annotations["example.com/pool"]),
		"LoadBalancer Local [192.0.2.0/24] "+in.Class+" blue\n")

	// Each space has its own shop.test, and nothing of another's.
	in.Attach(onGateway(routeTo(in.Namespace, "own", "shop.test", "/", "a"), "own"), onGateway(routeTo(in.Namespace, "all", "", "/all", "a"), "own"), routeTo(in.Namespace, "shared", "shop.test", "/shared", "b"))
	reaches(t, in, request{Host: "shop.test", Port: port, Path: "/shared"}, a)
	reaches(t, in, request{Host: "shop.test", Path: "/shared"}, b)
	space := "gw-" + service.Name[strings.LastIndex(service.Name, "-")+1:] + "/"
	forged := headers{"X-Kourier-Space": space, "X-Kourier-Scope": space + "*.*", "X-Kourier-Role": "traffic/public/" + space + "80/http"}
	for _, r := range []request{
		{Host: "shop.test"}, {Host: "shop.test", Port: otherPort}, {Host: "shop.test", Port: rig.Local}, {Host: "a.test", Path: "/all"}, {Host: "a.test", Path: "/all", Port: rig.Probe},
		{Host: in.Host("hello"), Port: port}, {Host: in.LocalHost("hello"), Port: port},
	} {
		r.Headers = forged
		in.Gateway.Expect(r, http.StatusNotFound)
	}

	in.Delete(service)
	fixture.Becomes(t, "the Service is a new one", func() bool { return in.ServiceOf(own).UID != service.UID }, true)
	own.Spec.Infrastructure, own.Spec.Listeners = nil, append(own.Spec.Listeners, gatewayv1.Listener{Name: "more", Protocol: "HTTP", Port: 81})
	targets := in.Open(own)
	fixture.Equal(t, "the first port's target, and the annotation", fmt.Sprint(targets[80], in.ServiceOf(own).Annotations["example.com/pool"]), fmt.Sprint(port))
	in.Gateway.Expect(request{Host: "shop.test", Port: targets[81]}, http.StatusOK) // Programmed has proved the port.

	// A Gateway that goes while no controller runs leaves nothing either.
	in.Controller.End(syscall.SIGTERM)
	in.Delete(own)
	in.Controller.Restart()
	fixture.Becomes(t, "the Service has gone", func() bool { return in.FindServiceOf(own) == nil }, true)
	fixture.Becomes(t, "the port is closed", func() bool { return in.Gateway.Try(request{Host: "shop.test", Port: port, Close: true}).Err != nil }, true)
}

func TestAPortThatAGatewayRejectsHarmsOnlyItsGateway(t *testing.T) {
	const template = "mine %REQ(:path)%"
	in, a, _ := withRoutes(t, settings{"service-access-log-template": template, "listen-ip-addresses": "0.0.0.0"})
	in.ExpectRejections = true
	unlucky := in.APIGateway("unlucky", oneListener)
	port := in.Open(unlucky)[80]
	in.Delete(unlucky)
	var squatter net.Listener
	fixture.Eventually(t, func() error {
		return in.Gateway.Do(func() (err error) { squatter, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); return err })
	})
	defer squatter.Close()
	lucky := in.APIGateway("lucky", oneListener)
	in.Apply(unlucky, lucky)
	contains(t, in.AwaitCondition(unlucky, "Programmed", "False", "Pending"), "rejected", "Address already in use")

	luckyPort := in.Open(lucky)[80]
	in.Apply(onGateway(routeTo(in.Namespace, "lucky", "", "/", "a"), "lucky"))
	reaches(t, in, request{Host: "shop.test", Port: luckyPort}, a)
	hello(in)
	in.Expose("empty", hangingPod(t))
	waiting := in.Route("waiting", in.To("empty"))
	in.Apply(waiting)
	in.AwaitStatus(waiting, "Unknown", "ProbeFailed")
	fixture.Equal(t, "withdrawn settings", len(in.Controller.Status().InvalidSettings), 0)
	awaitLogged(t, in.Gateway, request{Host: in.Host("hello"), Path: "/logged"}, "mine /logged")

	in.Delete(unlucky)
	rig.AwaitSync(1, in.Controller)
}

func TestARestartWithRoutesIsSilent(t *testing.T) {
	in, a, _ := withRoutes(t, nil)
	in.Apply(in.Secret("all", fixture.NewCertificate("*.test")))
	own, shared := in.APIGateway("own", `listeners: [{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: all}]}}]`), in.GatewayNamespace.APIGateway("kourier", "")
	port := in.Open(own)[443]
	objects := []runtime.Object{own, shared, in.ServiceOf(own), fixture.GatewayClass(in.Class, "")}
	in.Serve(in.Route("app", in.To("a")))
	for i := range 20 {
		r := in.HTTPRoute(fmt.Sprint("r", i), fmt.Sprintf(`{hostnames: [h%d.test, "*.test"], rules: [{matches: [{path: {value: /%d}}], backendRefs: [{group: serving.knative.dev, kind: Service, name: app}, {name: absent, port: 80, weight: 0}]}]}`, i%3, i))
		r.Spec.ParentRefs = []gatewayv1.ParentReference{in.Shared(), {Name: "own"}}
		in.Apply(r)
		objects = append(objects, r)
	}
	for _, gateway := range []*gatewayv1.Gateway{own, shared} {
		in.AwaitCondition(gateway, "Programmed", "True", "Programmed")
		fixture.Becomes(t, "attached routes", func() int32 { return rig.Current(in, gateway).Status.Listeners[0].AttachedRoutes }, 20)
	}
	reaches(t, in, request{Host: "h1.test", Path: "/19", Port: port, ServerName: "h1.test"}, a)
	rig.AwaitSync(1, in.Controller)
	state := func() (all string) {
		for _, object := range objects {
			all += " " + rig.Current(in, object).(metav1.Object).GetResourceVersion()
		}
		return fmt.Sprintln(all, listenerUpdates(in.Gateway), in.Gateway.Stat(`\.config_reload$|^cluster_manager\.cluster_(added|modified|removed)$`))
	}
	before := state()
	in.Controller.Restart()
	fixture.Becomes(t, "the controller leads", in.Controller.Leads, true)
	rig.AwaitSync(1, in.Controller)
	// A Gateway's status waits this long for what is likely to pass.
	for until := time.Now().Add(status.Patience + time.Second); time.Now().Before(until); {
		fixture.Equal(t, "the versions, and the gateway's reloads", state(), before)
	}
	fixture.Equal(t, "probes", in.Controller.Metric("kourier_probes_total", ""), 0)
}

func TestAGatewayWithThePlainTableGetsNoRoutes(t *testing.T) {
	in, _, _ := withRoutes(t, nil)
	own, shared := in.APIGateway("own", oneListener), in.GatewayNamespace.APIGateway("kourier", "")
	port := in.Open(own)[80]
	in.Serve(in.Route("app", in.To("a")))
	shop := in.HTTPRoute("shop", `{hostnames: [shop.test, "*.test"], rules: [{backendRefs: [{group: serving.knative.dev, kind: Service, name: app}]}]}`)
	shop.Spec.ParentRefs = []gatewayv1.ParentReference{in.Shared(), {Name: "own"}}
	in.Attach(shop)
	plain := in.LaunchGateway(rig.GatewayOptions{Layout: new(rig.Layouts()["swapped"])})
	plain.AwaitHealthy()
	plain.SetReady(true)
	for _, gateway := range []*gatewayv1.Gateway{own, shared} {
		contains(t, in.AwaitCondition(gateway, "Programmed", "False", "NoResources"), "Envoy 1.40")
	}
	in.Serve(in.Route("app", in.To("b"))) // Its Ready does not wait for routes that will never come.
	plain.Expect(request{Host: in.Host("app")}, http.StatusOK)
	plain.Expect(request{Host: "shop.test"}, http.StatusNotFound)
	fixture.Equal(t, "the port is closed", plain.Try(request{Host: "shop.test", Port: port}).Err != nil, true)
	plain.SetReady(false)
	in.AwaitCondition(shared, "Programmed", "True", "Programmed")
}

// It is not parallel, because it takes the CRDs away.
func TestTheGatewayAPINeedsNothingUntilItIsOn(t *testing.T) {
	fixture.NoError(t, cluster.UndefineGatewayAPI())
	t.Cleanup(func() { fixture.NoError(t, cluster.UndefineGatewayAPI()) })
	in, api := installBehindProxy(t)
	on, watches := settings{"enable-gateway-api": "true"}, []string{"gatewayclasses", "gateways", "grpcroutes", "httproutes", "listenersets", "namespaces", "referencegrants"}
	_, pod := hello(in)
	load := loadOn(t, in.Host("hello"), in.Gateway)
	in.Controller.AwaitBrokenWatches()

	// Without the rights, a running replica goes on with Knative, and a new one does not start.
	in.Configure(on)
	in.Controller.AwaitBrokenWatches(watches...)
	in.Serve(in.Route("refused", in.To("hello-1")))
	in.Controller.Relaunch()
	in.Controller.AwaitBrokenWatches(watches...)
	fixture.Equal(t, "it is healthy", in.Controller.Healthy() == nil, false)
	in.Configure(nil)
	fixture.Eventually(t, in.Controller.Healthy)

	// Without the CRDs there is nothing to serve, until they come.
	in.GrantGatewayAPI()
	in.Configure(on)
	in.Controller.Restart()
	in.Controller.AwaitBrokenWatches()
	in.Serve(in.Route("undefined", in.To("hello-1")))
	fixture.NoError(t, cluster.DefineChannel("standard"))
	in.ShareGateway()
	in.Attach(routeTo(in.Namespace, "shop", "shop.test", "/", "hello-1"))
	reaches(t, in, request{Host: "shop.test"}, pod)

	// A broken watch pauses the edits of routes, but neither Knative nor what routes take from it.
	in.Attach(in.HTTPRoute("app", `{hostnames: [app.test], rules: [{backendRefs: [{group: serving.knative.dev, kind: Service, name: hello}]}]}`))
	mend := api.Break("gateways")
	in.Controller.AwaitBrokenWatches("gateways")
	in.Apply(routeTo(in.Namespace, "later", "later.test", "/", "hello-1"))
	next := in.Revision("hello-2")
	in.Serve(in.Route("hello", in.To("hello-2")))
	fixture.Equal(t, "the route's pod", in.Gateway.Expect(request{Host: "app.test"}, http.StatusOK).Echo().Pod, next.IP)
	in.Gateway.Expect(request{Host: "later.test"}, http.StatusNotFound)
	contains(t, said(in, "status"), "Edits of Gateways and routes are paused")
	mend()
	in.Gateway.Await(request{Host: "later.test"}, http.StatusOK)

	in.Configure(nil)
	in.Gateway.Await(request{Host: "shop.test"}, http.StatusNotFound)
	in.RevokeGatewayAPI()
	in.Serve(in.Route("hello", in.To("hello-1")))
	in.Controller.AwaitBrokenWatches()
	load.Stop()
}

func TestAGatewayWithItsOwnAddressTrustsNoProxyOfThePublicPorts(t *testing.T) {
	const inside = "203.0.113.5"
	in, _, _ := withRoutes(t, settings{"trusted-hops-count": "1", "enable-proxy-protocol": "true"})
	in.Apply(in.Secret("own", fixture.NewCertificate("shop.test")))
	ports := in.Open(in.APIGateway("own", "listeners: [{name: http, protocol: HTTP, port: 80}, {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: own}]}}]"))
	in.Attach(onGateway(annotated(routeTo(in.Namespace, "shop", "shop.test", "/", "a"), settings{"allow-source-ranges": inside}), "own"))
	forged := request{Host: "shop.test", Port: ports[80], Headers: headers{"X-Forwarded-For": inside}}
	in.Gateway.Await(forged, http.StatusForbidden)
	in.Configure(settings{"trusted-hops-count": "1", "trust-proxies-at-own-addresses": "true"})
	in.Gateway.Await(forged, http.StatusOK)
}

func TestAGatewayIsProgrammedOnlyWhileItsServiceIsAsItAsks(t *testing.T) {
	in, _, _ := withRoutes(t, nil)
	asking := func(annotation string) *gatewayv1.Gateway {
		return in.APIGateway("own", "{infrastructure: {annotations: {"+annotation+"}}, listeners: [{name: http, protocol: HTTP, port: 80}]}")
	}
	own := asking("private: 'yes'")
	in.Open(own)
	edit := `{"metadata": {"annotations": {"private": null, "theirs": "x"}}, "spec": {"externalTrafficPolicy": "Cluster"}}`
	fixture.Must(in.Kube.CoreV1().Services(string(in.GatewayNamespace)).Patch(t.Context(), in.ServiceOf(own).Name, types.MergePatchType, []byte(edit), metav1.PatchOptions{}))
	fixture.Becomes(t, "the Service", func() string {
		service := in.ServiceOf(own)
		return fmt.Sprintln(service.Annotations["private"], service.Annotations["theirs"], service.Spec.ExternalTrafficPolicy)
	}, "yes x Local\n")

	in.Apply(asking("service.beta.kubernetes.io/load-balancer-source-ranges: nonsense"))
	fixture.Eventually(t, func() error {
		return fixture.Differs("the cause is named", strings.Contains(in.AwaitCondition(own, "Programmed", "False", "Pending"), "nonsense"), true)
	})
	in.Open(own)

	// A slip in the name of its class loses no address, and leaves no status that says it is served.
	service, slip := in.ServiceOf(own).UID, asking("private: 'yes'")
	slip.Spec.GatewayClassName = "slip"
	in.Apply(slip)
	contains(t, in.AwaitCondition(slip, "Programmed", "False", "Pending"), "GatewayClass slip does not exist")
	contains(t, said(in, "status"), "Gateway "+string(in.Namespace)+"/own ParentMissing")
	in.Apply(own)
	in.AwaitCondition(own, "Programmed", "True", "Programmed")
	fixture.Equal(t, "the Service", in.ServiceOf(own).UID, service)

	https := rig.Current(in, in.GatewayNamespace.APIGateway("kourier", "")).Status.Listeners[1]
	contains(t, meta.FindStatusCondition(https.Conditions, "Programmed").Message, "no default certificate")
}
