package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

var officeOnly = map[string]string{"kourier.knative.dev/allow-source-ranges": office}

// routeOf returns a route on shop.test with one match, that was made at some second.
func routeOf(in fixture.Namespace, name string, made int64, match string, annotations map[string]string) *gatewayv1.HTTPRoute {
	r := sharedRoute(in, name, "shop.test", "{matches: [{"+match+"}], backendRefs: [{name: a, port: 80}]}")
	r.CreationTimestamp, r.Annotations = metav1.Unix(made, 0), annotations
	return r
}

// answerTo returns what explain says of a request from outside the office. The tests on a real Envoy show that it is right.
func (r *replica) answerTo(t *testing.T, url string, client netip.Addr) explain.Answer {
	return fixture.Must(explain.Explain(t.Context(), r.Controller, explain.Request{URL: url, Client: client, Headers: map[string][]string{"X-Role": {"admin"}}}))
}

func (r *replica) findings() string { return fmt.Sprint(r.gatewayAPI.report().Problems) }

func TestAGuardedMatchThatCannotBeServedOpensNothing(t *testing.T) {
	pattern := func(text string) string { return fmt.Sprintf("path: {type: RegularExpression, value: %q}", text) }
	for match, path := range map[string]string{
		pattern("/admin/.*"): "/admin/x", pattern("/(admin|secret)/.*"): "/admin/x", pattern("(?i)/admin/.*"): "/ADMIN/x", pattern("/admin/.*|/secret/.*"): "/secret/x",
		pattern("/admins?/.*"): "/admin/x", pattern("/(?!open).*"): "/admin", "headers: [{type: RegularExpression, name: X-Role, value: adm.*}]": "/",
	} {
		apiScenario(t, func(t *testing.T, r *replica) {
			r.start(routeOf(ns, "open", 1, "", nil), routeOf(ns, "guarded", 2, match, officeOnly))
			fixture.Equal(t, "the status for "+match, r.answerTo(t, "shop.test"+path, outsider).Status, 403)
		})
	}
	apiScenario(t, func(t *testing.T, r *replica) {
		r.set(system.ConfigMap(config.Name, map[string]string{config.GatewayAPIKey: "true", "extauthz-host": "auth.test:9000", "extauthz-allow-opt-out": "true"}))
		r.start(routeOf(ns, "open", 1, "", map[string]string{"kourier.knative.dev/extauthz": "disabled"}), routeOf(ns, "asks", 2, pattern("/admin/.*"), nil))
		fixture.Equal(t, "the status where only the authorizer guards", r.answerTo(t, "shop.test/admin/x", outsider).Status, 500)
	})
}

func TestANewcomersGuardClosesNoOlderRoute(t *testing.T) {
	const other fixture.Namespace = "other"
	for _, newcomer := range []*gatewayv1.HTTPRoute{
		routeOf(other, "slip", 2, "", map[string]string{"kourier.knative.dev/allow-source-rnages": office}),
		routeOf(other, "pattern", 0, "path: {type: RegularExpression, value: '.*'}", officeOnly),
		routeOf(other, "preview", 2, "headers: [{name: X-Preview, value: '1'}]", officeOnly),
	} {
		apiScenario(t, func(t *testing.T, r *replica) {
			r.start(routeOf(ns, "root", 1, "", nil), routeOf(ns, "api", 1, "path: {value: /api}", nil), other.Service("a"), newcomer)
			fixture.Equal(t, "the outcomes beside "+newcomer.Name, r.answerTo(t, "shop.test/", outsider).Outcome+r.answerTo(t, "shop.test/api", outsider).Outcome, "forwardedforwarded")
			fixture.Equal(t, "the newcomer is told", strings.Contains(r.findings(), "the older HTTPRoute ns/api takes some of its requests"), newcomer.Name != "pattern")
		})
	}
}

func TestARouteInheritsOnlyWhatItTakesAndLacks(t *testing.T) {
	const other fixture.Namespace = "other"
	apiScenario(t, func(t *testing.T, r *replica) {
		preview := func(value string) string { return "headers: [{name: X-Preview, value: " + value + "}]" }
		r.start(other.Service("a"), routeOf(ns, "one", 1, preview("one"), officeOnly), routeOf(other, "two", 2, "path: {value: /api}, "+preview("two"), nil))
		fixture.Equal(t, "the findings on routes that share no request", r.findings(), "[]")
		r.set(routeOf(other, "two", 2, "path: {value: /api}", nil))
		fixture.Equal(t, "the status of one that takes some", r.answerTo(t, "shop.test/api", outsider).Status, 403)
		r.set(system.ConfigMap(config.Name, map[string]string{config.GatewayAPIKey: "true", "policy-defaults": "[{enforced: true, set: {allow-source-ranges: 192.0.2.1}}]"}))
		fixture.Equal(t, "it is said to inherit the default that it has", strings.Contains(r.findings(), "GuardInherited"), false)
	})
}

func TestARouteThatGrowsPushesOutNoNeighbour(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		theirs := sharedRoute("other", "theirs", "'*.b.test'", to("a"))
		theirs.CreationTimestamp = metav1.Unix(2, 0)
		r.start(theirs)
		for i := range 10 { // Together they have exactly what the wildcards may.
			var matches []string
			for j := range 50 {
				matches = append(matches, fmt.Sprintf("{path: {value: /%d}}", j))
			}
			rule := "{matches: [" + strings.Join(matches, ",") + "], backendRefs: [" + strings.Repeat("{name: a, port: 80},", 10) + "]}"
			r.set(sharedRoute(ns, fmt.Sprint("old", i), fmt.Sprintf("'*.%d.a.test'", i), rule))
		}
		r.wantAccepted(t, theirs, "Accepted")
		fixture.Equal(t, "how many are refused", strings.Count(r.findings(), "LimitExceeded"), 1)
	})
}

func TestARouteIsNoLargerThanAnIngressMayBe(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		r.start(sharedRoute(ns, "large", "a.test, b.test, c.test, d.test, e.test, f.test", wide("a")))
		fixture.Equal(t, "the hosts that are served", len(r.virtualHosts()), 4)
		fixture.Equal(t, "the rest is reported", strings.Contains(r.findings(), `it is not served on host "f.test"`), true)
	})
}

func TestAGRPCAuthorizerIsNeverToldAnotherBackendsLabels(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		r.set(system.ConfigMap(config.Name, map[string]string{config.GatewayAPIKey: "true", "extauthz-host": "auth.test:9000", "extauthz-protocol": "grpc"}))
		r.start(ns.Grant("grant", `{from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: other}], to: [{group: serving.knative.dev, kind: Service}]}`))
		r.apply(ns.Route("secret", ns.To("a")))
		r.apply(ns.Route("open", ns.To("b")))
		const knative = "{group: serving.knative.dev, kind: Service, namespace: ns, name: %s}"
		both := fmt.Sprintf("{backendRefs: ["+knative+","+knative+"]}", "secret", "open")
		r.set(sharedRoute("other", "foreign", "foreign.test", both), sharedRoute(ns, "own", "own.test", both))
		fixture.Equal(t, "the statuses", fmt.Sprint(r.answerTo(t, "foreign.test", outsider).Status, r.answerTo(t, "own.test", outsider).Status), "403 0")
	})
}

func TestAMissingBackendCostsOnlyItsShareUnderAHostRewrite(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		r.start(sharedRoute(ns, "shop", "shop.test", "{filters: [{type: URLRewrite, urlRewrite: {hostname: a.ns.svc.cluster.local}}], backendRefs: [{name: a, port: 80}, {name: gone, port: 80}]}"))
		answer := r.answerTo(t, "shop.test", outsider)
		fixture.Equal(t, "the outcome and the Host", answer.Outcome+" "+answer.RewriteHost, "forwarded a.ns.svc.cluster.local")
	})
}

func TestASolverIsReachedOnAGRPCRoutesHost(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		const token = "/.well-known/acme-challenge/token"
		solver, nothing := sharedRoute(ns, "solver", "shop.test", "{matches: [{path: {type: Exact, value: "+token+"}}], backendRefs: [{name: b, port: 80}]}"),
			routeOf(ns, "nothing", 1, "path: {type: RegularExpression, value: '/a.*'}", nil)
		calls := ns.GRPCRoute("calls", "rules: ["+to("a")+"]")
		calls.Spec.CommonRouteSpec, calls.Spec.Hostnames, calls.CreationTimestamp = solver.Spec.CommonRouteSpec, solver.Spec.Hostnames, metav1.Unix(2, 0)
		solver.CreationTimestamp = metav1.Unix(3, 0)
		r.start(labelled(ns.Service("b"), map[string]string{backend.SolverLabel: "true"}), nothing, calls, solver)
		fixture.Equal(t, "the routes", r.answerTo(t, "shop.test"+token, outsider).Route+", "+r.answerTo(t, "shop.test/x.Y/Z", outsider).Route, "HTTPRoute ns/solver, GRPCRoute ns/calls")
		fixture.Equal(t, "both are accepted", slices.ContainsFunc(gatewayapi.RouteOf(r.objects[keyOf(calls)]).Acceptances(gatewayapi.DefaultController),
			func(c metav1.Condition) bool { return c.Reason == "Accepted" }), true)
	})
}

func TestAGuardedPatternOpensNothingOnAnyKind(t *testing.T) {
	const nginx = "nginx.ingress.kubernetes.io/"
	for _, c := range []struct{ kind, pattern, open, request string }{
		{"ImplementationSpecific", "/(admin|metrics)", "/", "/admin"}, {"ImplementationSpecific", "/.*/admin", "/", "/x/admin"}, {"ImplementationSpecific", "/admin/.+", "/", "/admin/x"},
		{"ImplementationSpecific", "/api/v[0-9]+/admin", "/api/v1", "/api/v1/admin"}, {"Prefix", "/admin/.*", "/", "/admin/x"}, {"Prefix", "/admin", "/", "/admin.php"},
		{"Prefix", "/admin/*", "/", "/admin/x"}, {"Exact", "/admin/.*", "/", "/admin/x"},
	} {
		ingressScenario(t, func(t *testing.T, r *replica) {
			pattern := ns.KubernetesIngress("pattern", "rules: [{host: site.test, http: {paths: ["+fixture.IngressPath(c.kind, c.pattern, "a")+"]}}]")
			pattern.Annotations = map[string]string{nginx + "whitelist-source-range": office, nginx + "use-regex": fmt.Sprint(c.pattern == "/admin" || c.kind == "Exact")}
			r.start(ourClass, sharedGateway, pattern, ns.IngressTo("open", "site.test", c.open, "a"), routeOf(ns, "open", 1, "path: {value: "+c.open+"}", nil),
				routeOf(ns, "pattern", 2, fmt.Sprintf("path: {type: RegularExpression, value: %q}", c.pattern), officeOnly))
			for _, host := range []string{"site.test", "shop.test"} {
				fixture.Equal(t, "the status beside "+c.pattern+" on "+host, r.answerTo(t, host+c.request, outsider).Status, 403)
			}
		})
	}
}

// withPaths returns a Kubernetes Ingress with so many for a host.
func withPaths(in fixture.Namespace, name, host string, count int, annotations map[string]string) *networkingv1.Ingress {
	var paths []string
	for i := range count {
		paths = append(paths, fixture.IngressPath("Prefix", fmt.Sprintf("/%s/%d", name, i), "a"))
	}
	ing := in.KubernetesIngress(name, fmt.Sprintf("rules: [{host: %q, http: {paths: [%s]}}]", host, strings.Join(paths, ",")))
	ing.Annotations = annotations
	return ing
}

func TestNoLimitOpensAGuardedPathOrCostsANeighbourItsHost(t *testing.T) {
	const other fixture.Namespace = "a-first-by-name"
	ingressScenario(t, func(t *testing.T, r *replica) {
		r.start(ourClass, sharedGateway, other.Service("a"), withPaths(ns, "holder", "held.test", 900, nil), ns.IngressTo("open", "site.test", "/large", "a"),
			ns.IngressTo("rest", "*.own.test", "/", "a"), withPaths(ns, "admin", "*.own.test", 1, officeOnly), sharedRoute(ns, "route", "'*.b.test'", to("a")))
		for i := range 4 {
			r.set(withPaths(fixture.Namespace(fmt.Sprint("taker", i)), "taker", "held.test", 1000, nil))
			r.set(withPaths(other, fmt.Sprint("wide", i), "*.a.test", 1000, officeOnly), sharedRoute(other, fmt.Sprint("narrow", i), fmt.Sprintf("'*.%d.c.test'", i), to("a")))
		}
		r.set(sharedRoute(other, "repeated", "'*.c.test'", wide("a")), withPaths(ns, "large", "site.test", 1001, officeOnly))
		for url, status := range map[string]int{"held.test/holder/1": 0, "x.own.test/": 0, "x.own.test/admin/0": 403, "x.b.test/": 0, "site.test/large/1": 403} {
			fixture.Equal(t, "the status of "+url, r.answerTo(t, url, outsider).Status, status)
		}

		// A namespace that is past its share, even with what stands for its refused Ingresses, closes its own host.
		r.set(ns.IngressTo("a-open", "full.test", "/", "a"))
		for i := range 9 {
			r.set(withPaths(ns, fmt.Sprint("full", i), "full.test", 1000, officeOnly))
		}
		for i := range 9 {
			fixture.Equal(t, "a guarded path is forwarded", r.answerTo(t, fmt.Sprintf("full.test/full%d/1", i), outsider).Status == 0, false)
		}
	})
}

func TestWhatIsRefusedForALimitLeavesItsGuardsAndItsHost(t *testing.T) {
	crowd := func(r *replica) {
		for i := range 6 {
			r.set(withPaths(fixture.Namespace(fmt.Sprint("crowd", i)), "crowd", fmt.Sprintf("*.%d.crowd.example", i), 1000, nil))
		}
	}
	const pattern = "{path: {type: RegularExpression, value: '/api/v[0-9]+/admin'}}"
	largePattern := sharedRoute(ns, "large", "shop.test", wide("a")+","+wide("b")+",{matches: ["+pattern+"], backendRefs: [{name: a, port: 80}]}")
	manyHosts := sharedRoute(ns, "many", "a.test, b.test, c.test, d.test, e.test, shop.test", wide("admin"))
	largePattern.Annotations, manyHosts.Annotations = officeOnly, officeOnly
	for name, c := range map[string]struct {
		objects []metav1.Object
		url     string
		status  int
	}{
		"beside a newer open one": {[]metav1.Object{withPaths(ns, "admin", "*.v.test", 900, officeOnly), ns.IngressTo("open", "*.v.test", "/", "a")}, "a.v.test/admin/1", 403},
		"under a wider route":     {[]metav1.Object{withPaths(ns, "site", "*.v.test", 900, nil), sharedRoute("other", "wider", "'*.test'", to("a"))}, "a.v.test/site/1", 404},
		"a pattern":               {[]metav1.Object{largePattern, routeOf(ns, "open", 1, "path: {value: /api/v1}", nil)}, "shop.test/api/v1/admin", 403},
		"a host too many":         {[]metav1.Object{manyHosts, routeOf(ns, "open", 1, "", nil)}, "shop.test/admin/1", 403},
		"another's wider route":   {[]metav1.Object{manyHosts, sharedRoute("other", "wider", "'*.test'", to("a"))}, "shop.test/", 0},
		"its own wider route":     {[]metav1.Object{manyHosts, sharedRoute(ns, "wider", "'*.test'", to("a"))}, "shop.test/admin/1", 403},
		"both wider routes": {[]metav1.Object{
			withPaths(ns, "admin", "*.v.test", 1000, officeOnly), sharedRoute(ns, "wider", "'*.test'", to("a")), sharedRoute("other", "wide", "'*.test'", wide("a")),
		}, "a.v.test/admin/1", 403},
		"another spelling":      {[]metav1.Object{largePattern, routeOf("other", "open", 1, "", nil)}, "shop.test/a;x/1", 403},
		"another's root":        {[]metav1.Object{largePattern, routeOf("other", "open", 1, "", nil)}, "shop.test/", 0},
		"another's wide routes": {[]metav1.Object{sharedRoute("other", "wide", "'*.test'", wide("a")), ns.IngressTo("small", "*.w.test", "/", "a")}, "a.w.test/", 0},
	} {
		ingressScenario(t, func(t *testing.T, r *replica) {
			r.start(append(c.objects, ourClass, sharedGateway, fixture.Namespace("other").Service("a"), fixture.Namespace("other").Slice("a", pod))...)
			crowd(r)
			fixture.Equal(t, "the status of "+name, r.answerTo(t, c.url, outsider).Status, c.status)
		})
	}
}

func TestARewrittenExactPathKeepsItsRank(t *testing.T) {
	ingressScenario(t, func(t *testing.T, r *replica) {
		exact := ns.KubernetesIngress("z-exact", "rules: [{host: site.test, http: {paths: ["+fixture.IngressPath("Exact", "/admin", "b")+"]}}]")
		exact.Annotations = map[string]string{"nginx.ingress.kubernetes.io/use-regex": "true", "nginx.ingress.kubernetes.io/whitelist-source-range": office}
		r.start(exact, ns.IngressTo("open", "site.test", "/admin", "a"))
		fixture.Equal(t, "the status", r.answerTo(t, "site.test/admin", outsider).Status, 403)
		fixture.Equal(t, "what is below it", r.answerTo(t, "site.test/admin/x", outsider).Route, "KubernetesIngress ns/open")
	})
}

func TestARewrittenPathWithADotIsNoPattern(t *testing.T) {
	ingressScenario(t, func(t *testing.T, r *replica) {
		rewritten := ns.IngressTo("rewritten", "site.test", "/v1.0/users", "b")
		rewritten.Annotations = map[string]string{"nginx.ingress.kubernetes.io/rewrite-target": "/", "nginx.ingress.kubernetes.io/whitelist-source-range": office}
		r.start(rewritten, ns.IngressTo("open", "site.test", "/v1.0", "a"))
		fixture.Equal(t, "the statuses", fmt.Sprint(r.answerTo(t, "site.test/v1.0/users", insider).Status, r.answerTo(t, "site.test/v1.0/open", outsider).Status), "503 0")
	})
}

func TestWhatStandsForARefusedRouteIsWithinTheLimitsToo(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		var headers, hostnames []string
		for i := range 16 {
			headers, hostnames = append(headers, fmt.Sprintf("{name: h%d, value: %s}", i, strings.Repeat("x", 4000))), append(hostnames, fmt.Sprintf("h%d.test", i))
		}
		large := sharedRoute(ns, "large", strings.Join(hostnames, ","), "{matches: ["+strings.Repeat("{headers: ["+strings.Join(headers, ",")+"]},", 20)+"], backendRefs: [{name: a, port: 80}]}")
		large.Annotations = officeOnly
		r.start(large)
		bytes := 0
		for _, host := range r.virtualHosts() {
			bytes += proto.Size(host)
		}
		fixture.Equal(t, "the hosts, and that they are small", fmt.Sprint(len(r.virtualHosts()), bytes < 2*route.MaxBytes), "16 true")
	})
}
