package e2e

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// withGuardedRoutes is withRoutes for a guardedScene, whose Knative Service is called safe.
func withGuardedRoutes(t *testing.T, chosen settings) guardedScene {
	in, _, _ := withRoutes(t, chosen)
	return newGuardedScene(t, in)
}

func revisionsBehind(g *rig.Gateway, r request, requests int) map[string]int {
	counts := map[string]int{}
	for range requests {
		resp := g.Try(r)
		counts[cmp.Or(resp.Echo().Header.Get("Knative-Serving-Revision"), fmt.Sprint(resp.Status))]++
	}
	return counts
}

// wantShares allows five standard deviations.
func wantShares(t *testing.T, g *rig.Gateway, r request, want map[string]float64) {
	t.Helper()
	const requests = 400
	got := revisionsBehind(g, r, requests)
	for name, share := range want {
		if math.Abs(float64(got[name])-share*requests) > 5*math.Sqrt(requests*share*(1-share)) || len(got) != len(want) {
			t.Fatalf("%+v reaches %v, want the shares %v", r, got, want)
		}
	}
}

func TestARouteLeadsToAKnativeServiceInOneHop(t *testing.T) {
	s := withGuardedRoutes(t, nil)
	s.addRevision("app-00001", "app")
	s.addRevision("app-00002", "app")
	usual := s.To("app-00001")
	usual.Splits = []v1alpha1.IngressBackendSplit{s.Split("app-00001", 50), s.Split("app-00002", 50)}
	app := annotate(s.Route("app", tagged(s.To("app-00002"), "next"), usual), settings{"response-headers": "X-From: app"})
	app.Spec.Rules = app.Spec.Rules[:1] // It is cluster-local.
	s.Apply(s.routeService("app", s.LocalGateway()))
	s.Serve(app)
	s.Attach(s.HTTPRoute("shop", `
		hostnames: [shop.test]
		rules:
		- {matches: [{path: {value: /group}}], backendRefs: [{group: serving.knative.dev, kind: Service, name: app}]}
		- {matches: [{path: {value: /name}}], backendRefs: [{name: app, port: 80}]}
		- {matches: [{path: {value: /both}}], backendRefs: [{name: app, port: 80}, {name: a, port: 80}]}`))
	for _, path := range []string{"/group", "/name"} {
		resp := s.Gateway.Expect(request{Host: "shop.test", Path: path}, http.StatusOK)
		fixture.Equal(t, "the Host, and the Service's own policy", resp.Echo().Host+" "+resp.Header.Get("X-From"), "shop.test app")
		wantShares(t, s.Gateway, request{Host: "shop.test", Path: path}, map[string]float64{"app-00001": .5, "app-00002": .5})
		wantShares(t, s.Gateway, request{Host: "shop.test", Path: path, Headers: headers{"Knative-Serving-Tag": "next"}}, map[string]float64{"app-00002": 1})
	}
	wantShares(t, s.Gateway, request{Host: "shop.test", Path: "/both"}, map[string]float64{"app-00001": .25, "app-00002": .25, "200": .5})
	fixture.Equal(t, "second hops", s.Gateway.SecondHops(), 0)
}

// Serving deletes a revision once the Ingress is Ready without it, so that must wait for every route, in every space.
func TestAKnativeServicesReadyCoversItsRoutes(t *testing.T) {
	in, _, _ := withRoutes(t, nil)
	port := in.Open(in.APIGateway("own", `listeners: [{name: http, protocol: HTTP, port: 80}]`))[80]
	in.Serve(in.Route("app", in.To("a")))
	for name, hostnames := range (settings{"exact": "[shop.test]", "wild": "['*.test']", "none": "[]"}) {
		r := in.HTTPRoute(name, `{hostnames: `+hostnames+`, rules: [{backendRefs: [{group: serving.knative.dev, kind: Service, name: app}]}]}`)
		r.Spec.ParentRefs = []gatewayv1.ParentReference{in.Shared(), {Name: "own"}}
		in.Attach(r)
	}
	for i := range 10 {
		revision, probes := []string{"b", "a"}[i%2], in.Gateway.Stat(`^listener\..*_8090\.http\.ingress_http\.downstream_rq_2xx$`)
		in.Serve(in.Route("app", in.To(revision)))
		for _, r := range []request{{Host: "shop.test"}, {Host: "a.test"}, {Host: "other"}, {Host: "shop.test", Port: port}, {Host: "a.test", Port: port}} {
			fixture.Equal(t, "the revision", in.Gateway.Expect(r, http.StatusOK).Echo().Header.Get("Knative-Serving-Revision"), revision)
		}
		// One is for the Service's own table, and two for those of each space.
		if passed := in.Gateway.Stat(`^listener\..*_8090\.http\.ingress_http\.downstream_rq_2xx$`) - probes; passed < 5 {
			t.Fatalf("only %d probes have passed", passed)
		}
	}
}

func TestARouteHasTheGuardsOfAllItsBackends(t *testing.T) {
	s := withGuardedRoutes(t, nil)
	selecting := s.Service("selecting")
	selecting.Spec.Selector = settings{"serving.knative.dev/service": "safe"}
	s.Apply(selecting, s.Slice("selecting", s.pod.IP))
	ways := settings{
		"safe":  "{group: serving.knative.dev, kind: Service, name: safe}", // A route may be named like its Service.
		"alias": "{name: safe, port: 80}", "revision": "{name: safe-00001, port: 80}", "private": "{name: safe-00001-private, port: 80}",
		"selecting": "{name: selecting, port: 80}", "share": "{name: a, port: 80, weight: 1000}, {name: safe, port: 80}",
	}
	for name, backends := range ways {
		s.Attach(annotated(s.HTTPRoute(name, `{hostnames: [`+name+`.test], rules: [{backendRefs: [`+backends+`]}]}`), settings{"allow-source-ranges": "0.0.0.0/0"}))
		s.wantOnlyTheOffice(name + ".test")
	}
	load := rig.StartLoad(t, 1, time.Millisecond, func() error {
		for name := range ways {
			if s.Gateway.Try(request{Host: name + ".test"}).Echo().Pod == s.pod.IP {
				return fmt.Errorf("an outsider reaches the revision by %s", name)
			}
		}
		return nil
	})
	s.Delete(s.safe)
	s.Gateway.Await(request{Host: "safe.test"}, http.StatusInternalServerError)
	s.Controller.Restart()
	rig.AwaitSync(1, s.Controller)
	load.Stop()
}

func TestARouteCannotTakeASecondHop(t *testing.T) {
	s := withGuardedRoutes(t, nil)
	s.Admit(s.GatewayNamespace)
	s.Apply(s.ExternalName("back", s.LocalGateway()), s.ExternalName("outside", "example.org"))
	s.Serve(s.Ingress("by-hand", fixture.Rule([]string{s.LocalHost("by-hand")}, s.Path("", "back", 80)), fixture.Rule([]string{"by-hand.test"}, s.To("a"))))
	for name, way := range map[string]struct {
		from    fixture.Namespace
		backend string
	}{
		"alias": {s.Namespace, "{name: back, port: 80}"}, "outside": {s.Namespace, "{name: outside, port: 80}"},
		"internal": {s.GatewayNamespace, "{name: kourier-internal, port: 80}"}, "public": {s.GatewayNamespace, "{name: kourier, port: 80}"},
		"by-hand": {s.Namespace, "{group: serving.knative.dev, kind: Service, name: by-hand}"},
	} {
		r := way.from.HTTPRoute(name, fmt.Sprintf(`{hostnames: [%s.route.test], rules: [{filters: [{type: URLRewrite, urlRewrite: {hostname: %s}}], backendRefs: [%s]}]}`, name, s.LocalHost("open"), way.backend))
		s.Apply(r)
		s.AwaitCondition(r, "ResolvedRefs", "False", "RefNotPermitted")
		fixture.Becomes(t, "the request is refused", func() bool {
			return slices.Contains([]int{http.StatusInternalServerError, http.StatusForbidden}, s.Gateway.Try(request{Host: name + ".route.test"}).Status)
		}, true)
	}
	fixture.Equal(t, "second hops", s.Gateway.Stat(`^listener\..*_8081\.http\.ingress_http\.downstream_rq_4xx$`), 0)
}

func TestNoFilterSteersKnativeOrForgesACredential(t *testing.T) {
	_, chosen := countingAuthorizer(t)
	chosen["jwt-issuers"] = inlineIssuer("login", signers().login)
	s := withGuardedRoutes(t, chosen)
	s.addRevision("open-00001", "open")
	s.Serve(annotate(s.Route("open", s.To("open-00001")), settings{"jwt-issuer": "login"}))
	const edits = `{type: RequestHeaderModifier, requestHeaderModifier: {remove: [Knative-Serving-Namespace], add: [{name: x-user, value: admin}], set: [
		{name: Knative-Serving-Revision, value: safe-00001}, {name: Authorization, value: forged}, {name: X_User, value: admin},
		{name: x-envoy-retry-on, value: 5xx}, {name: x-kourier-claims, value: forged}, {name: X-Mine, value: "%REQ(x)% 100%"}]}}`
	for name, backend := range (settings{"service": "group: serving.knative.dev, kind: Service, name: open", "revision": "name: open-00001, port: 80"}) {
		r := s.HTTPRoute(name, `{hostnames: [`+name+`.test], rules: [{filters: [`+edits+`], backendRefs: [{`+backend+`, filters: [`+edits+`]}]}]}`)
		s.Attach(r)
		contains(t, s.AwaitCondition(r, "Accepted", "True", "Accepted"), "knative-serving-namespace")
		sent := bearer(signers().login.Token(nil))
		sent["Knative-Serving-Revision"] = "safe-00001"
		seen := s.Gateway.Expect(request{Host: name + ".test", Headers: sent}, http.StatusOK).Echo().Header
		for header, want := range (settings{
			"Knative-Serving-Revision": "open-00001", "Knative-Serving-Namespace": string(s.Namespace), "Authorization": sent["Authorization"],
			"X-User": "of " + name + ".test", "X_user": "", "X-Envoy-Retry-On": "", "X-Mine": "%REQ(x)% 100%",
		}) {
			fixture.Equal(t, header, strings.Join(seen.Values(header), ","), want)
		}
	}

	mirror := s.HTTPRoute("mirror", `{hostnames: [mirror.test], rules: [{backendRefs: [{name: a, port: 80}], filters: [
		{type: RequestMirror, requestMirror: {backendRef: {name: safe, port: 80}}}, {type: RequestMirror, requestMirror: {backendRef: {name: safe-00001, port: 80}}}]}]}`)
	s.Apply(mirror)
	contains(t, s.AwaitCondition(mirror, "ResolvedRefs", "False", "RefNotPermitted"), "mirrored")
	s.Gateway.Await(request{Host: "mirror.test"}, http.StatusOK)
	fixture.Equal(t, "there is a mirror", strings.Contains(s.Gateway.Fetch(rig.Admin, "/config_dump?resource=dynamic_route_configs"), "request_mirror_policies"), false)
}

func TestAnInvalidBackendKeepsItsShareAndHoldsNoTableBack(t *testing.T) {
	in, a, b := withRoutes(t, nil)
	partly := in.HTTPRoute("partly", `{hostnames: [shop.test], rules: [{backendRefs: [{name: a, port: 80}, {name: absent, port: 80}]}]}`)
	calls := in.GRPCRoute("calls", `{hostnames: [grpc.test], rules: [{backendRefs: [{name: absent, port: 80}]}]}`)
	in.Apply(partly, calls)
	in.AwaitCondition(partly, "ResolvedRefs", "False", "BackendNotFound")
	in.Attach(routeTo(in.Namespace, "later", "shop.test", "/later", "b"))
	fixture.Equal(t, "the later route's pod", in.Gateway.Expect(request{Host: "shop.test", Path: "/later"}, http.StatusOK).Echo().Pod, b.IP)
	wantShares(t, in.Gateway, request{Host: "shop.test"}, map[string]float64{"200": .5, "500": .5})
	fixture.Becomes(t, "the call's code", func() codes.Code { return callStatus(t, in.Gateway, "grpc.test", nil).Code() }, codes.Unavailable)

	// A grant opens another namespace's Service, and its deletion closes that again.
	other := in.System
	grant := other.Grant("grant", fmt.Sprintf(`{from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: %s}], to: [{group: "", kind: Service}]}`, in.Namespace))
	across := in.HTTPRoute("across", fmt.Sprintf(`{hostnames: [across.test], rules: [{backendRefs: [{name: theirs, namespace: %s, port: 80}]}]}`, other))
	in.Apply(other.Service("theirs"), other.Slice("theirs", a.IP), grant)
	in.Attach(across)
	reaches(t, in, request{Host: "across.test"}, a)
	in.Delete(grant)
	in.AwaitCondition(across, "ResolvedRefs", "False", "RefNotPermitted")
	in.Gateway.Await(request{Host: "across.test"}, http.StatusInternalServerError)
}

func TestCertManagersSolverIsReachedOnAGuardedHost(t *testing.T) {
	s := withGuardedRoutes(t, settings{"policy-defaults": "- {selector: '!open', enforced: true, set: {jwt-issuer: login}}", "jwt-issuers": inlineIssuer("login", signers().login)})
	// cert-manager puts these beside the Certificate, which for the shared Gateway is in the gateways' namespace.
	home, solver := s.GatewayNamespace, s.NewPod(t, nil)
	s.Admit(home)
	service, disguised := home.Service("cm-acme-http-solver-abc"), s.Service("safe-00001")
	service.Labels = settings{"acme.cert-manager.io/http01-solver": "true"}
	disguised.Labels = settings{"acme.cert-manager.io/http01-solver": "true", "serving.knative.dev/revision": "safe-00001", "serving.knative.dev/service": "safe"}
	s.Apply(service, home.Slice(service.Name, solver.IP), disguised)
	challenge := func(in fixture.Namespace, token, backend, more string) *gatewayv1.HTTPRoute {
		return in.HTTPRoute(token, fmt.Sprintf(`{hostnames: [shop.test], rules: [{matches: [{path: {type: Exact, value: /.well-known/acme-challenge/%s}}], backendRefs: [{name: %s, port: 80}], %s}]}`, token, backend, more))
	}
	s.Attach(routeTo(s.Namespace, "shop", "shop.test", "/", "a"), challenge(home, "token", service.Name, ""),
		challenge(s.Namespace, "plain", "a", ""), challenge(s.Namespace, "revision", "safe-00001", ""),
		challenge(home, "rewritten", service.Name, "filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /}}}]"))
	for _, host := range []string{"shop.test", "shop.test:80"} {
		reaches(t, s.Installation, request{Host: host, Path: "/.well-known/acme-challenge/token"}, solver)
	}
	for token, status := range map[string]int{"other": 401, "plain": 401, "rewritten": 401, "revision": 403} {
		s.Gateway.Expect(request{Host: "shop.test", Path: "/.well-known/acme-challenge/" + token}, status)
	}
}
