package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// withRoutes starts a parallel test on an installation with the Gateway API, and the Services a and b, each with a pod.
func withRoutes(t *testing.T, chosen settings) (in *rig.Installation, a, b *rig.Pod) {
	t.Parallel()
	in = cluster.Install(t, rig.Options{GatewayAPI: true, Settings: chosen})
	return in, in.Revision("a"), in.Revision("b")
}

// routeTo returns an HTTPRoute that takes one prefix of a host, which may be empty, to port 80 of a Service.
func routeTo(namespace fixture.Namespace, name, host, prefix, service string) *gatewayv1.HTTPRoute {
	r := namespace.HTTPRoute(name, fmt.Sprintf(`rules: [{matches: [{path: {value: %q}}], backendRefs: [{name: %s, port: 80}]}]`, prefix, service))
	if host != "" {
		r.Spec.Hostnames = []gatewayv1.Hostname{gatewayv1.Hostname(host)}
	}
	return r
}

func annotated[T metav1.Object](object T, annotations settings) T {
	all := settings{}
	for name, value := range annotations {
		all["kourier.knative.dev/"+name] = value
	}
	object.SetAnnotations(all)
	return object
}

func onListener(r *gatewayv1.HTTPRoute, parent gatewayv1.ParentReference, name gatewayv1.SectionName) *gatewayv1.HTTPRoute {
	parent.SectionName = &name
	r.Spec.ParentRefs = []gatewayv1.ParentReference{parent}
	return r
}

// shareListeners replaces those of the shared Gateway. They admit every namespace.
func shareListeners(in *rig.Installation, listeners string) {
	shared := in.GatewayNamespace.APIGateway("kourier", "listeners: "+listeners)
	for i := range shared.Spec.Listeners {
		shared.Spec.Listeners[i].AllowedRoutes = &gatewayv1.AllowedRoutes{Namespaces: &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromAll)}}
	}
	in.Apply(shared)
	in.AwaitCondition(shared, "Programmed", "True", "Programmed")
}

func reaches(t *testing.T, in *rig.Installation, r request, pod *rig.Pod) {
	t.Helper()
	fixture.Becomes(t, fmt.Sprintf("the pod for %+v", r), func() netip.Addr { return in.Gateway.Try(r).Echo().Pod }, pod.IP)
}

func TestTheSharedGatewayAdmitsLabelledNamespaces(t *testing.T) {
	in, a, _ := withRoutes(t, settings{"service-access-log-format": "json"})
	shared, shop := in.GatewayNamespace.APIGateway("kourier", ""), routeTo(in.Namespace, "shop", "shop.test", "/", "a")
	in.AwaitCondition(shared, "Programmed", "True", "Programmed")
	fixture.Equal(t, "the address", rig.Current(in, shared).Status.Addresses[0].Value, in.PublicIP.String())
	hello(in)
	in.Attach(shop)
	fixture.Equal(t, "the Host", in.Gateway.Expect(request{Host: "shop.test"}, http.StatusOK).Echo().Host, "shop.test")
	for _, host := range []string{"SHOP.test", "shop.test:80", "shop.test."} {
		reaches(t, in, request{Host: host}, a)
	}
	in.Gateway.Expect(request{Host: "shop.test", Port: rig.Local}, http.StatusNotFound)
	fixture.Becomes(t, "attached routes", func() int32 { return rig.Current(in, shared).Status.Listeners[0].AttachedRoutes }, 1)

	// The log and the counts of failures name the route, and still name an Ingress.
	routeName := string(in.Namespace) + "/HTTPRoute/shop"
	awaitLogged(t, in.Gateway, request{Host: "shop.test"}, `"ingress":"`+routeName+`"`)
	awaitLogged(t, in.Gateway, request{Host: in.Host("hello")}, `"ingress":"`+string(in.Namespace)+`/hello"`)
	in.Apply(in.Slice("a"))
	in.Gateway.Await(request{Host: "shop.test"}, http.StatusServiceUnavailable)
	fixture.Eventually(t, func() error {
		return fixture.Differs("the failure is counted", strings.Contains(in.Gateway.Fetch(rig.Admin, "/stats/prometheus?filter=server_errors"), `ingress="`+routeName+`"`), true)
	})
	fixture.Equal(t, "routes that are served whole", in.Controller.Metric("kourier_routes", `reason=""`), 1)

	in.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(in.Namespace)}})
	contains(t, in.AwaitCondition(shop, "Accepted", "False", "NotAllowedByListeners"), rig.RoutesLabel)
	in.Gateway.Await(request{Host: "shop.test"}, http.StatusNotFound)
	fixture.Becomes(t, "attached routes", func() int32 { return rig.Current(in, shared).Status.Listeners[0].AttachedRoutes }, 0)
	contains(t, said(in, "status"), "Routes served whole: 0 of 1", "HTTPRoute "+string(in.Namespace)+"/shop", "is programmed, at "+in.PublicIP.String())
}

func TestTheSharedGatewaysCertificatesJoinKnatives(t *testing.T) {
	in, a, _ := withRoutes(t, nil)
	usual, wide, own, extra := fixture.NewCertificate(in.Host("*")), fixture.NewCertificate("*.example.com"), fixture.NewCertificate("own.example.com"), fixture.NewCertificate("a.b.example.com")
	in.Apply(in.System.Secret("usual", usual), in.GatewayNamespace.Secret("wide", wide), in.GatewayNamespace.Secret("extra", extra), in.Secret("own", own))
	in.Configure(settings{"certs-secret-name": "usual", "certs-secret-namespace": string(in.System)})
	mapping := in.Ingress("own", fixture.Rule([]string{"own.example.com"}, in.To("a")))
	mapping.Spec.TLS = in.TLS("own")
	in.Serve(mapping)
	shareListeners(in, `[{name: https, protocol: HTTPS, port: 443, hostname: "*.example.com", tls: {certificateRefs: [{name: wide}, {name: extra}]}}]`)
	in.Attach(routeTo(in.Namespace, "shop", "shop.example.com", "/", "a"))
	for name, want := range map[string]*fixture.Certificate{"shop.example.com": wide, "a.b.example.com": extra, "own.example.com": own, in.Host("hello"): usual, "other.test": usual} {
		awaitCertificate(t, in.Gateway, rig.PublicTLS, name, want)
	}
	reaches(t, in, request{Host: "shop.example.com", Port: rig.PublicTLS}, a)
	in.Gateway.Expect(request{Host: "shop.example.com"}, http.StatusNotFound)

	// A listener that is given another Secret shows one or the other at every moment.
	next := fixture.NewCertificate("*.example.com")
	in.Apply(in.GatewayNamespace.Secret("next", next))
	load := rig.StartLoad(t, 1, time.Millisecond, func() error {
		if presents(in.Gateway, rig.PublicTLS, "shop.example.com", usual) == nil {
			return errors.New("the default certificate is shown")
		}
		return nil
	})
	shareListeners(in, `[{name: https, protocol: HTTPS, port: 443, hostname: "*.example.com", tls: {certificateRefs: [{name: next}]}}]`)
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, "shop.example.com", next)) // Programmed has proved it.
	load.Stop()
}

func TestARequestThatNoRouteOfItsHostTakesGoesOnToTheWildcards(t *testing.T) {
	in, a, b := withRoutes(t, nil)
	in.Apply(in.GatewayNamespace.Secret("all", fixture.NewCertificate("*.test")))
	shareListeners(in, `[{name: http, protocol: HTTP, port: 80}, {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: all}]}},
		{name: alone, protocol: HTTP, port: 80, hostname: alone.test}, {name: apart, protocol: HTTP, port: 80, hostname: "*.apart.test"}]`)
	secure := func(r *gatewayv1.HTTPRoute) *gatewayv1.HTTPRoute { return onListener(r, in.Shared(), "https") }
	in.Attach(
		onListener(in.HTTPRoute("redirect", `rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]}]`), in.Shared(), "http"),
		secure(routeTo(in.Namespace, "shop", "shop.test", "/cart", "a")), secure(routeTo(in.Namespace, "single", "single", "/cart", "a")),
		secure(routeTo(in.Namespace, "narrow", "*.shop.test", "/cart", "a")), secure(routeTo(in.Namespace, "wide", "*.test", "/wide", "b")),
		secure(annotated(routeTo(in.Namespace, "office", "", "/office", "b"), settings{"allow-source-ranges": nobody})),
		secure(annotated(routeTo(in.Namespace, "admin", "shop.test", "/wide/admin", "b"), settings{"allow-source-ranges": nobody})),
		onListener(routeTo(in.Namespace, "alone", "", "/cart", "a"), in.Shared(), "alone"),
	)
	for host, location := range (settings{"shop.test": "shop.test", "SHOP.test:80": "SHOP.test:443", "other.example": "other.example"}) {
		resp := in.Gateway.Expect(request{Host: host, Path: "/cart?x", Method: http.MethodPost}, http.StatusMovedPermanently)
		fixture.Equal(t, "the location", resp.Header.Get("Location"), "https://"+location+"/cart?x")
	}
	for _, host := range []string{"shop.test", "Shop.Test:443", "a.shop.test", "a.b.shop.test"} {
		reaches(t, in, request{Host: host, Path: "/cart", Port: rig.PublicTLS}, a)
		reaches(t, in, request{Host: host, Path: "/wide", Port: rig.PublicTLS}, b)
		in.Gateway.Expect(request{Host: host, Path: "/office", Port: rig.PublicTLS}, http.StatusForbidden)
		in.Gateway.Expect(request{Host: host, Path: "/", Port: rig.PublicTLS}, http.StatusNotFound)
	}
	in.Gateway.Expect(request{Host: "single", Path: "/office", Port: rig.PublicTLS}, http.StatusForbidden)
	in.Gateway.Expect(request{Host: "shop.test", Path: "/wide/admin", Port: rig.PublicTLS}, http.StatusForbidden)
	in.Gateway.Expect(request{Host: "shop.test", Path: "/wide/admin;x", Port: rig.PublicTLS}, http.StatusForbidden)

	// Only the listener with the closest name counts, so these never meet the redirect.
	reaches(t, in, request{Host: "alone.test", Path: "/cart"}, a)
	in.Gateway.Expect(request{Host: "alone.test"}, http.StatusNotFound)
	in.Gateway.Expect(request{Host: "x.apart.test"}, http.StatusNotFound)
}

func TestAKnativeHostIsNeverARoutes(t *testing.T) {
	in, a, b := withRoutes(t, nil)
	first, both := routeTo(in.Namespace, "first", in.Host("app"), "/", "a"), routeTo(in.Namespace, "both", "both.test", "/", "a")
	both.Spec.Hostnames = append(both.Spec.Hostnames, gatewayv1.Hostname(in.Host("app")))
	in.Attach(first, both, routeTo(in.Namespace, "all", "", "/", "a"))
	load := rig.StartLoad(t, 1, time.Millisecond, func() error { return in.Gateway.Try(request{Host: in.Host("app"), Path: "/api"}).Is(http.StatusOK) })
	app := in.Route("app", in.Path("/api", "b", 80))
	in.Serve(app)
	contains(t, in.AwaitCondition(first, "Accepted", "False", "DomainConflict"), "Ingress "+string(in.Namespace)+"/app")
	contains(t, in.AwaitCondition(both, "PartiallyInvalid", "True", "UnsupportedValue"), in.Host("app"))
	reaches(t, in, request{Host: in.Host("app"), Path: "/api"}, b)
	reaches(t, in, request{Host: "both.test"}, a)
	for _, host := range []string{in.Host("app"), strings.ToUpper(in.Host("app")), in.LocalHost("app")} {
		in.Gateway.Expect(request{Host: host, Path: "/other"}, http.StatusNotFound)
	}
	in.Gateway.Expect(request{Host: in.LocalHost("app"), Path: "/api"}, http.StatusNotFound)
	in.Delete(app)
	in.AwaitCondition(first, "Accepted", "True", "Accepted")
	reaches(t, in, request{Host: in.Host("app"), Path: "/api"}, a)
	load.Stop()

	// A listener with an exact name keeps a new Ingress off it, but not one that holds it already.
	holder, newcomer := in.Ingress("holder", fixture.Rule([]string{"held.test"}, in.To("b"))), in.Ingress("newcomer", fixture.Rule([]string{"both.test"}, in.To("b")))
	in.Serve(holder)
	shareListeners(in, `[{name: both, protocol: HTTP, port: 80, hostname: both.test}, {name: held, protocol: HTTP, port: 80, hostname: held.test}]`)
	in.Apply(newcomer)
	for range 2 {
		contains(t, in.AwaitStatus(newcomer, "False", "DomainConflict"), "Gateway "+string(in.GatewayNamespace)+"/kourier")
		rig.AwaitSync(1, in.Controller)
		reaches(t, in, request{Host: "both.test"}, a)
		reaches(t, in, request{Host: "held.test"}, b)
		in.Controller.Restart()
	}
}

func TestARouteCannotTakeOverAGuardedPathWithoutItsGuard(t *testing.T) {
	in, _, _ := withRoutes(t, nil)
	other, office := in.System, in.NewHost(t)
	in.Admit(other)
	in.Apply(other.Service("own"), other.Slice("own", in.NewPod(t, nil).IP))
	thief := routeTo(other, "thief", "shop.test", "/admin/users", "own")
	guarded := annotated(routeTo(in.Namespace, "admin", "shop.test", "/admin", "a"), settings{"allow-source-ranges": office.IP.String()})
	in.Attach(thief, routeTo(other, "blog", "shop.test", "/blog", "own"), guarded, routeTo(in.Namespace, "health", "shop.test", "/admin/health", "b"))
	for path, status := range map[string]int{"/admin": 403, "/admin/users": 403, "/blog": 200, "/admin/health": 200} {
		in.Gateway.Expect(request{Host: "shop.test", Path: path}, status)
	}
	fixture.Eventually(t, func() error {
		return fixture.Differs("the status says so", strings.Contains(in.AwaitCondition(thief, "Accepted", "True", "Accepted"), "guards of HTTPRoute "+string(in.Namespace)+"/admin"), true)
	})
	in.Delete(guarded)
	in.Gateway.Await(request{Host: "shop.test", Path: "/admin/users"}, http.StatusOK)
}

func TestABadRouteHarmsOnlyItself(t *testing.T) {
	in, a, b := withRoutes(t, nil)
	in.Attach(routeTo(in.Namespace, "good", "shop.test", "/", "a"))
	load := loadOn(t, "shop.test", in.Gateway)
	withRule := func(name, rule string) *gatewayv1.HTTPRoute {
		return in.HTTPRoute(name, `{hostnames: [shop.test], rules: [{backendRefs: [{name: b, port: 80}], `+rule+`}]}`)
	}
	pattern := withRule("pattern", `matches: [{path: {type: RegularExpression, value: "/pattern/(a{1,900}){900}"}}]`)
	guarded := annotated(withRule("guarded", `matches: [{path: {type: RegularExpression, value: "^/admin/.*"}}]`), settings{"allow-source-ranges": rig.NodeIP})
	unknown := withRule("unknown", `matches: [{path: {value: /unknown}}], filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: a}}]`)
	huge := withRule("huge", `matches: [{path: {value: /huge}}], filters: [{type: CORS, cors: {allowOrigins: ["*"], maxAge: 1}}]`)
	grpc := in.GRPCRoute("grpc", `{hostnames: [shop.test], rules: [{backendRefs: [{name: b, port: 80}]}]}`)
	in.Apply(pattern, guarded, unknown, huge)
	contains(t, in.AwaitCondition(pattern, "Accepted", "False", "UnsupportedValue"), "rules[0]", "RegularExpression")
	contains(t, in.AwaitCondition(unknown, "Accepted", "False", "UnsupportedValue"), "rules[0]", "ExtensionRef")
	in.Gateway.Await(request{Host: "shop.test", Path: "/unknown"}, http.StatusInternalServerError)
	in.Gateway.Await(request{Host: "shop.test", Path: "/admin/x"}, http.StatusInternalServerError) // It must not fall to the open route.
	reaches(t, in, request{Host: "shop.test", Path: "/pattern/a"}, a)

	// The CRD admits a number that the type cannot hold.
	reaches(t, in, request{Host: "shop.test", Path: "/huge"}, b)
	fixture.NoError(t, in.Kube.Discovery().RESTClient().Patch(types.JSONPatchType).AbsPath("/apis/gateway.networking.k8s.io/v1/namespaces", string(in.Namespace), "httproutes/huge").
		Body([]byte(`[{"op": "add", "path": "/spec/rules/0/filters/0/cors/maxAge", "value": 8080808080}]`)).Do(t.Context()).Error())
	t.Cleanup(func() { in.Delete(huge) })
	in.Gateway.Await(request{Host: "shop.test", Path: "/huge"}, http.StatusInternalServerError)
	in.Controller.Restart()
	contains(t, said(in, "status"), "8080808080")

	created := rig.Current(in, pattern).CreationTimestamp.Time // Those have whole seconds.
	fixture.Becomes(t, "the next second has come", func() bool { return time.Since(created) > 2*time.Second }, true)
	in.Apply(grpc)
	contains(t, in.AwaitCondition(grpc, "Accepted", "False", "DomainConflict"), "older HTTPRoute")
	load.Stop()
}

func TestARoutesStatusKeepsOtherControllersParts(t *testing.T) {
	in, _, _ := withRoutes(t, nil)
	shop := routeTo(in.Namespace, "shop", "shop.test", "/", "a")
	shop.Spec.ParentRefs = []gatewayv1.ParentReference{{Name: "theirs"}, in.Shared()}
	in.Attach(shop)
	const condition = `{"type": "example.com/Mine", "status": "True", "reason": "Mine", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}`
	fixture.NoError(t, in.Kube.Discovery().RESTClient().Patch(types.JSONPatchType).AbsPath("/apis/gateway.networking.k8s.io/v1/namespaces", string(in.Namespace), "httproutes/shop/status").
		Body([]byte(`[{"op": "add", "path": "/status/parents/0/conditions/-", "value": `+condition+`},
			{"op": "add", "path": "/status/parents/0", "value": {"parentRef": {"name": "theirs"}, "controllerName": "example.com/theirs", "conditions": [`+condition+`]}}]`)).Do(t.Context()).Error())
	in.Delete(in.Service("a"))
	contains(t, in.AwaitCondition(shop, "ResolvedRefs", "False", "BackendNotFound"), `/a"`)
	parents := rig.Current(in, shop).Status.Parents
	fixture.Equal(t, "the other's parent and condition", fmt.Sprintln(parents[0].ControllerName, len(parents[1].Conditions)), "example.com/theirs 3\n")

	shop.Spec.ParentRefs = shop.Spec.ParentRefs[:1]
	in.Apply(shop)
	fixture.Becomes(t, "the parents in the status", func() int { return len(rig.Current(in, shop).Status.Parents) }, 1)
}
