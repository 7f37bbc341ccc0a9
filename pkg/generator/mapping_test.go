package generator_test

import (
	"fmt"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

var back = ns.ExternalName("back", "kourier-internal.knative-serving.svc.cluster.local")

// mapped returns a path that leads back to the gateway, to the cluster-local host of a Route.
func mapped(prefix, route string) path {
	p := ns.Path(prefix, "back", 80)
	p.RewriteHost, p.Splits[0].AppendHeaders = ns.LocalHost(route), nil
	return p
}

func matching(p path, name, value string) path {
	p.Headers = map[string]v1alpha1.HeaderMatch{name: {Exact: value}}
	return p
}

func setting(p path, name, value string) path {
	p.AppendHeaders = pairs{name: value}
	return p
}

// traffic describes the first host's routes, leaving out those for probes, and the role that they all ask for.
func traffic(result generator.Result) (lines []string) {
	for _, route := range result.VirtualHosts[0].GetRoutes() {
		if match := describeMatch(route.GetMatch()); !strings.Contains(match, "role=*probe") && !strings.Contains(match, "hops=") {
			target := strings.Join(clustersOf(route), "+")
			if target == "" {
				target = describeAction(route)
			}
			lines = append(lines, strings.Replace(match, " role=traffic/*", "", 1)+" "+target)
		}
	}
	return lines
}

func TestAMappingTakesWhatTwoHopsWould(t *testing.T) {
	a, b := func(prefix string) path { return ns.Path(prefix, "a", 80) }, func(prefix string) path { return ns.Path(prefix, "b", 80) }
	half := mapped("", "target")
	half.Splits = []v1alpha1.IngressBackendSplit{ns.Split("back", 50), ns.Split("a", 50)}
	loosely := mapped("", "target")
	loosely.RewriteHost = " Target.NS:80 "
	for name, c := range map[string]struct {
		mapping, target []path
		want            []string
	}{
		"all of the target's paths":      {[]path{mapped("", "target")}, []path{a("/x"), b("")}, []string{"/x ns/a", "/ ns/b"}},
		"a host as people type it":       {[]path{loosely}, []path{a("")}, []string{"/ ns/a"}},
		"the longer prefix":              {[]path{mapped("/x", "target")}, []path{a("/x/y"), a("/z"), b("/"), a("/x")}, []string{"/x/y ns/a", "/x ns/b"}},
		"no path matches":                {[]path{mapped("/x", "target"), b("")}, []path{a("/x/y")}, []string{"/x/y ns/a", "/x 404", "/ ns/b"}},
		"no path can match":              {[]path{mapped("/x", "target")}, []path{a("/y")}, []string{"/x gateway"}},
		"a broken path that is not used": {[]path{mapped("/x", "target")}, []path{ns.Path("/y", "absent", 80), a("")}, []string{"/x ns/a"}},
		"a tag":                          {[]path{mapped("", "target")}, []path{matching(a(""), "tag", "1"), b("")}, []string{"/ tag=1 ns/a", "/ ns/b"}},
		"both match a header":            {[]path{matching(mapped("", "target"), "tag", "2")}, []path{matching(a(""), "tag", "1"), matching(b(""), "tag", "")}, []string{"/ tag=2 ns/b"}},
		"the mapping sets the header":    {[]path{setting(mapped("", "target"), "Tag", "2")}, []path{matching(a(""), "tag", "1"), matching(b(""), "tag", "2")}, []string{"/ ns/b"}},
		"the target matches its host":    {[]path{mapped("", "target")}, []path{matching(a(""), "host", "app.example.com"), matching(b(""), "host", ns.LocalHost("target"))}, []string{"/ ns/b"}},
		"the target's challenge":         {[]path{mapped("", "target")}, []path{b(""), a("/.well-known/acme-challenge/x")}, []string{"/ ns/b"}},
		"a challenge that is mapped":     {[]path{mapped("/.well-known/acme-challenge/x", "target")}, []path{b("")}, []string{"/.well-known/acme-challenge/x gateway"}},
		"a chain":                        {[]path{mapped("", "target")}, []path{a("/x"), mapped("", "third")}, []string{"/x ns/a", "/ gateway"}},
		"only a share leads back":        {[]path{half}, []path{b("")}, []string{"/ gateway+ns/a"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := newWorld(nil, back, ns.Route("target", c.target...), ns.Route("third", ns.To("b"))).translate(t, app(c.mapping...))
			equal(t, "routes", traffic(result), c.want)
			wantProblem(t, result.Problems, "", "")
		})
	}
}

func TestTheTargetsHeadersOverwriteTheMappings(t *testing.T) {
	outer, inner := mapped("", "target"), ns.To("a")
	outer.Splits[0].AppendHeaders = pairs{"1": "outer split", "2": "outer split"}
	outer.AppendHeaders = pairs{"2": "outer path", "3": "outer path"}
	inner.Splits[0].AppendHeaders = pairs{"3": "inner split", "4": "inner split"}
	inner.AppendHeaders = pairs{"4": "inner path"}
	outer.AppendHeaders["X-User"], outer.AppendHeaders["X_User"] = "forged", "forged"
	result := newWorld(pairs{"extauthz-host": "auth:1", "extauthz-upstream-headers": "X-User"}, back, ns.Route("target", inner)).translate(t, app(outer))
	equal(t, "problems", len(result.Problems), 2)
	wantProblem(t, result.Problems[:1], problem.HeaderIgnored, `"x-user"`)
	wantProblem(t, result.Problems[1:], problem.HeaderIgnored, `"x_user"`)
	routes := result.VirtualHosts[0].GetRoutes()
	equal(t, "the route", describeAction(routes[len(routes)-1]),
		"ns/a (set 1=outer split 2=outer path 3=inner split 4=inner split 4=inner path x-forwarded-host=%REQ(:authority)%) (host target.ns.svc.cluster.local)")
}

func TestWhereARewriteHostLeads(t *testing.T) {
	itself := ns.Route("app", ns.To("a"))
	itself.Spec.Rules[1] = fixture.Rule([]string{"a.test"}, mapped("", "app"))
	byClusterIP := mapped("", "target")
	byClusterIP.Splits[0].ServiceNamespace, byClusterIP.Splits[0].ServiceName = "knative-serving", "kourier-internal"
	for name, c := range map[string]struct {
		mapping *ingress
		others  []metav1.Object
		want    string
		problem string
	}{
		"a wildcard":   {mapping: app(mapped("", "x")), others: []metav1.Object{ns.Ingress("wild", fixture.Rule([]string{"*.ns.svc.cluster.local"}, ns.To("b")))}, want: "/ ns/b"},
		"its own host": {mapping: itself, want: "/ ns/a"},
		"the gateways' own Service": {mapping: app(byClusterIP), want: "/ ns/b",
			others: []metav1.Object{fixture.Namespace("knative-serving").Service("kourier-internal"), ns.Route("target", ns.To("b"))}},
		"nobody": {mapping: app(mapped("", "target")), want: "/ 404", problem: `no Ingress holds the host "target.ns.svc.cluster.local"`},
		"a broken target": {mapping: app(mapped("", "target")), others: []metav1.Object{ns.Route("target", ns.To("absent"))}, want: "/ 503",
			problem: "leads to Ingress ns/target, which is not served whole"},
	} {
		t.Run(name, func(t *testing.T) {
			result := newWorld(nil, append(c.others, back)...).translate(t, c.mapping)
			equal(t, "routes", traffic(result), []string{c.want})
			wantProblem(t, result.Problems, map[bool]problem.Reason{true: problem.TargetMissing}[c.problem != ""], c.problem)
		})
	}
}

func TestPathsThatDoNotFitKeepTheirSecondHop(t *testing.T) {
	many := make([]path, 100)
	for i := range many {
		many[i] = ns.Path(fmt.Sprint("/", i, "/"), "a", 80)
	}
	result := newWorld(nil, back, ns.Route("target", many...)).translate(t, app(
		matching(mapped("", "target"), "n", "1"), matching(mapped("", "target"), "n", "2"), matching(mapped("", "target"), "n", "3")))
	lines := traffic(result)
	equal(t, "the count of routes", len(lines), 2*(len(many)+1)+1)
	equal(t, "the last route", lines[len(lines)-1], "/ n=3 gateway")
	wantProblem(t, result.Problems, problem.TargetIgnored, "ns/target has too many routes")
}

func TestEachOfManyHostsInheritsItsTarget(t *testing.T) {
	ing := ns.Ingress("app")
	for i := range 500 {
		ing.Spec.Rules = append(ing.Spec.Rules, fixture.Rule([]string{fmt.Sprint("shop", i, ".test")}, mapped("", "target")))
	}
	result := newWorld(nil, back, ns.Route("target", ns.To("a"))).translate(t, ing)
	equal(t, "backends", each(result.Backends, describeBackend), []string{"ns/a http1"})
	equal(t, "hosts that the target probes", len(result.Targets[0].ProbeHosts), 500)
}

func TestNobodyMayHoldTheHostOfAWildcardsProbe(t *testing.T) {
	w := newWorld(nil, back, ns.Route("target", ns.To("a")))
	probed := w.translate(t, ns.Ingress("wild", fixture.Rule([]string{"*.wild.test"}, mapped("", "target")))).Targets[0].ProbeHosts[0]
	wantProblem(t, w.translate(t, withHosts(probed)).Problems, problem.DomainConflict, "belongs to the gateway itself")
}

func TestATargetsLimitSurvivesABadOverrideAndALocalName(t *testing.T) {
	public := mapped("", "target")
	public.RewriteHost = ns.Host("target")
	local := app(public)
	local.Spec.Rules[0].Visibility = v1alpha1.IngressVisibilityClusterLocal
	w := newWorld(nil, back, annotated(ns.Route("target", ns.To("a")), pairs{"rate-limit": "3/s"}))
	for _, ing := range []*ingress{annotated(app(mapped("", "target")), pairs{"rate-limit": "5/d"}), local} {
		equal(t, "the limit", filterSettings[*ratelimitv3.LocalRateLimit](w.translate(t, ing).VirtualHosts[0]).GetTokenBucket().GetMaxTokens(), 3)
	}
}

func TestAnOverrideThatClashesWithTheTargetIsReported(t *testing.T) {
	w := newWorld(nil, back, annotated(ns.Route("target", ns.To("a")), pairs{"cors-allow-origins": "*"}))
	result := w.translate(t, annotated(app(mapped("", "target")), pairs{"cors-allow-credentials": "true"}))
	wantProblem(t, result.Problems, problem.InvalidAnnotation, "cors-allow-credentials")
}

// mappingShapes returns the Ingress of a DomainMapping to the Route target, in both shapes that Serving sends.
func mappingShapes() map[string]*ingress {
	copied := app(ns.To("revision"))
	copied.Labels = pairs{"serving.knative.dev/domainMappingUID": "1"}
	return map[string]*ingress{"rewriteHost": app(mapped("", "target")), "copied paths": copied}
}

func labelledRevision() *corev1.Service {
	revision := ns.Service("revision")
	revision.Labels = pairs{"serving.knative.dev/service": "target"}
	return revision
}

func translateMapping(t *testing.T, settings pairs, mapping, target *ingress) *routev3.VirtualHost {
	t.Helper()
	result := newWorld(settings, back, labelledRevision(), target).translate(t, mapping)
	wantProblem(t, result.Problems, "", "")
	return result.VirtualHosts[0]
}

func TestAMappingOverridesItsTargetsAnnotationsOneByOne(t *testing.T) {
	for shape, mapping := range mappingShapes() {
		t.Run(shape, func(t *testing.T) {
			target := annotated(ns.Route("target", ns.To("revision")), pairs{"rate-limit": "3/s", "cors-allow-origins": "https://a.test", "cors-max-age": "1"})
			host := translateMapping(t, nil, annotated(mapping, pairs{"CORS-max-age": "2", "rate-limit": " "}), target)
			cors := filterSettings[*corsv3.CorsPolicy](host)
			equal(t, "the limit", filterSettings[*ratelimitv3.LocalRateLimit](host).GetTokenBucket().GetMaxTokens(), 3)
			equal(t, "CORS", cors.GetAllowOriginStringMatch()[0].GetExact()+" "+cors.GetMaxAge(), "https://a.test 2")
		})
	}
}

func TestAMappingIsExemptFromTheAuthorizerOnlyIfItsTargetIsToo(t *testing.T) {
	for _, own := range []string{"", "enabled", "disabled"} {
		for _, inherited := range []string{"", "nonsense", "disabled"} {
			for shape, mapping := range mappingShapes() {
				target := annotated(ns.Route("target", ns.To("revision")), pairs{"extauthz": inherited})
				mapping.Labels = pairs{"serving.knative.dev/domainMappingUID": "1", "serving.knative.dev/service": "forged", "public": "forged"}
				settings := filterSettings[*authzv3.ExtAuthzPerRoute](
					translateMapping(t, pairs{"extauthz-host": "auth:1", "extauthz-allow-opt-out": "true"}, annotated(mapping, pairs{"extauthz": own}), target))
				exempt := own == "disabled" && inherited == "disabled"
				equal(t, fmt.Sprintf("exempt with %s, %q and %q", shape, own, inherited), settings.GetDisabled(), exempt)
				if context := settings.GetCheckSettings().GetContextExtensions(); !exempt {
					equal(t, "the context", context["serving.knative.dev/service"]+context["public"]+" "+context["visibility"], "target ExternalIP")
				}
			}
		}
	}
}

func TestUpstreamsClustersAreKeptUnderItsNames(t *testing.T) {
	several := withPorts(corev1.ServicePort{Name: "a", Port: 1}, corev1.ServicePort{Name: "b", Port: 2})
	result := newWorld(nil, back, several, ns.Route("target", ns.To("a"))).translate(t, app(ns.Path("/1", "s", 1), ns.Path("/2", "s", 2), mapped("", "target")))
	equal(t, "former clusters and their endpoints", each(result.Former, func(f backend.Former) string {
		return f.Cluster().GetName() + " " + f.Cluster().GetEdsClusterConfig().GetServiceName()
	}), []string{"ns/s ns/s/1/http1", "ns/back "})
}
