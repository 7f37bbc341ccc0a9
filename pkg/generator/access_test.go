package generator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

const issuers = `
- {name: a, issuer: 'https://a', audiences: a}
- {name: b, issuer: 'https://b', audiences: b}
- {name: twin, issuer: 'https://a', audiences: '*', jwks-uri: 'https://elsewhere'}
- {name: bare, issuer: 'https://bare'}`

// explanations returns the lines that explain the policy of a host's last route, and the statuses with which they answer a bare request.
func explanations(result generator.Result, host string) string {
	var lines []string
	served := result.Model[slices.IndexFunc(result.Model, func(v *route.VirtualHost) bool { return v.Domains[0] == host })]
	routes := served.Routes()
	for _, effect := range routes[len(routes)-1].Policy.Explain(served.Public, policy.Request{}) {
		if effect.Status != 0 {
			lines = append(lines, fmt.Sprint(effect.Status))
		}
		if name, _, _ := strings.Cut(effect.Summary, ":"); name != "" {
			_, origin, _ := strings.Cut(effect.Summary, " (from ")
			lines = append(lines, strings.TrimSpace(name+" "+strings.TrimSuffix(origin, ")")))
		}
	}
	return strings.Join(lines, "; ")
}

func refuses(result generator.Result, host string) bool {
	return strings.Contains(explanations(result, host), "403; access")
}

func TestAccessRulesFailClosed(t *testing.T) {
	check := func(annotations pairs, message string, alsoLocal bool) {
		t.Helper()
		ing := ns.Route("app", ns.To("a"))
		ing.Annotations = annotations
		result := newWorld(pairs{"jwt-issuers": issuers}).translate(t, ing)
		wantProblem(t, result.Problems, problem.InvalidAnnotation, message)
		equal(t, fmt.Sprint("refusals with ", annotations), []bool{refuses(result, ns.Host("app")), refuses(result, "app.ns")}, []bool{true, alsoLocal})
	}
	const prefix = annotation.Prefix
	for _, name := range annotation.AccessRules {
		local := name == annotation.ProtectClusterLocal
		check(pairs{prefix + name: ","}, name, local)
		check(pairs{prefix + name: " "}, "is empty", local)
		for _, slip := range []string{prefix + name + "s", prefix + name[1:], prefix + strings.ReplaceAll(name, "-", "_"), "kourier.knative.io/" + name, "kourer.knative.dev/" + name} {
			check(pairs{slip: "true"}, "looks like "+prefix+name, local)
		}
	}
	for _, ranges := range []string{"none", "10.0.0.0/8, 10/8", "10.0.0.0/33", "fe80::1%eth0", "010.0.0.1", "example.com"} {
		check(pairs{prefix + "allow-source-ranges": ranges, prefix + "protect-cluster-local": "true"}, "CIDR", true)
	}
	check(pairs{prefix + "jwt-issuer": "a, c"}, `no issuer with the name "c"`, false)
	check(pairs{prefix + "jwt-claims": "a=b"}, "needs "+prefix+"jwt-issuer", false)
	check(pairs{prefix + "jwt-audiences": "a", prefix + "jwt-issuer": "none"}, "needs "+prefix+"jwt-issuer", false)
}

func TestNoAnnotationIsASlipFromAnAccessRule(t *testing.T) {
	for _, a := range policy.Annotations() {
		spelling, isGuard := annotation.GuardMeantBy(annotation.Prefix + a.Name)
		equal(t, a.Name+" is taken for another", isGuard && spelling.Rule != a.Name, false)
	}
}

func TestDefaults(t *testing.T) {
	const limit = "- set: {rate-limit: 1/s}\n"
	for _, c := range []struct {
		defaults string
		own      pairs
		want     string
		problem  problem.Reason
	}{
		{limit, nil, "rate-limit policy-defaults entry 1", ""},
		{limit + limit + limit + "  namespaces: [other]", nil, "rate-limit policy-defaults entry 2", ""},
		{limit, pairs{"rate-limit": "2/s"}, "rate-limit", ""},
		{limit, pairs{"rate-limit": "None"}, "", ""},
		{limit, pairs{"rate-limit": "lots"}, "rate-limit policy-defaults entry 1", problem.InvalidAnnotation},
		{limit + "  enforced: true", pairs{"rate-limit": "2/s"}, "rate-limit policy-defaults entry 1, enforced", problem.AnnotationIgnored},
		{limit + "  enforced: true\n" + limit, pairs{"rate-limit": "2/s"}, "rate-limit policy-defaults entry 1, enforced", problem.AnnotationIgnored},
		{limit + "  enforced: true\n" + limit + "  enforced: true", nil, "rate-limit policy-defaults entry 2, enforced", ""},
		{"- set: {allow-source-ranges: ['::1', 10.0.0.0/8]}", nil, "allow-source-ranges policy-defaults entry 1", ""},
		{"- set: {allow-source-ranges: '::1'}", pairs{"allow-source-ranges": "::x"}, "allow-source-ranges policy-defaults entry 1; 403; access", problem.InvalidAnnotation},
		{"- set: {allow-source-ranges: '::x'}", pairs{"allow-source-ranges": "::1"}, "403; access", problem.InvalidAnnotation},
		{"- {set: {allow-source-ranges: '::x'}, namespaces: [other]}", nil, "", ""},
		{"- set: {jwt-issuer: a, jwt-claims: a=b}", nil, "401; jwt-issuer policy-defaults entry 1; jwt-audiences jwt-issuers; jwt-claims policy-defaults entry 1", ""},
		{"- set: {jwt-issuer: a, jwt-claims: a=b}", pairs{"jwt-issuer": "none"}, "", ""},
		{"- set: {cors-allow-origins: [https://a.test, bad], jwt-issuer: none}", nil, "cors policy-defaults entry 1", problem.AnnotationIgnored},
		{"- set: {jwt-audiences: a}", nil, "", ""},
		{"- set: {jwt-audiences: a}", pairs{"jwt-issuer": "a"}, "401; jwt-issuer Ingress ns/app; jwt-audiences policy-defaults entry 1", ""},
		{"", pairs{"jwt-issuer": "bare"}, "403; access", problem.InvalidAnnotation},
		{"", pairs{"jwt-issuer": "a, twin"}, "403; access", problem.InvalidAnnotation},
		{"", pairs{"jwt-issuer": "a, bare"}, "403; access", problem.InvalidAnnotation},
		{"- set: {jwt-audiences: a}", pairs{"jwt-issuer": "bare", "jwt-audiences": "none"}, "403; access", problem.InvalidAnnotation},
		{"- set: {jwt-issuer: bare}", pairs{"jwt-audiences": "*"}, "401; jwt-issuer policy-defaults entry 1; jwt-audiences Ingress ns/app", ""},
		{"", pairs{"jwt-issuer": "a", "jwt-claims": "sub=a|b"}, "401; jwt-issuer Ingress ns/app; jwt-audiences jwt-issuers; jwt-claims Ingress ns/app", problem.AnnotationUnclear},
		{"- set: {jwt-claims: a=b}", nil, "403; access", problem.InvalidAnnotation},
		{"- set: {jwt-issuer: a}\n- {set: {jwt-claims: a=b}, enforced: true}", pairs{"jwt-issuer": "none"}, "403; access", problem.InvalidAnnotation},
	} {
		result := newWorld(pairs{"jwt-issuers": issuers, "policy-defaults": c.defaults}).translate(t, annotated(app(ns.To("a")), c.own))
		equal(t, fmt.Sprint(c), explanations(result, "app.example.com"), c.want)
		wantProblem(t, result.Problems, c.problem, "")
	}
}

func TestWhichHostsAskTheAuthorizer(t *testing.T) {
	for _, c := range []struct{ operator, own, optOut, want string }{
		{"", "public", "true", "public"},
		{"", "public", "false", "local public"},
		{"disabled", "", "false", "local public"},
		{"disabled", "disabled", "false", ""},
		{"disabled", "Public", "false", "public"},
		{"disabled", "enabled", "false", "local public"},
		{"disabled", "pubic", "false", "local public"},
		{"public", "disabled", "false", "public"},
		{"public", "disabled", "true", ""},
	} {
		settings := pairs{"extauthz-host": "auth:1", "extauthz-allow-opt-out": c.optOut}
		if c.operator != "" {
			settings["policy-defaults"] = "- set: {extauthz: " + c.operator + "}"
		}
		var asked []string
		for i, host := range newWorld(settings).translate(t, annotated(ns.Route("app", ns.To("a")), pairs{"extauthz": c.own})).VirtualHosts {
			if !filterSettings[*authzv3.ExtAuthzPerRoute](host).GetDisabled() {
				asked = append(asked, []string{"local", "public"}[i])
			}
		}
		equal(t, fmt.Sprint(c), strings.Join(asked, " "), c.want)
	}
}

func TestASlipOfExtauthzAsksTheAuthorizer(t *testing.T) {
	for name, exempt := range map[string]bool{"extauth": false, "ext-authz": false, "unrelated": true} {
		host, _ := withAnnotations(t, pairs{"extauthz-host": "auth:1", "policy-defaults": "- set: {extauthz: disabled}"}, pairs{name: "public"})
		equal(t, "exempt with "+name, filterSettings[*authzv3.ExtAuthzPerRoute](host).GetDisabled(), exempt)
	}
}

func TestClaimsCountAgainstTheLimitOnSize(t *testing.T) {
	var hosts []string
	for i := range 100 {
		hosts = append(hosts, fmt.Sprint("h", i, ".test"))
	}
	ing := annotated(withHosts(hosts...), pairs{"jwt-issuer": "a", "jwt-claims": "a.a.a.a.a.a.a.a.a=" + strings.Repeat("a", 8000)})
	wantProblem(t, newWorld(pairs{"jwt-issuers": issuers}).translate(t, ing).Problems, problem.LimitExceeded, "4 MiB")
}

func TestAMappingAddsToItsTargetsRules(t *testing.T) {
	const forMappings = "- {selector: serving.knative.dev/domainMappingUID, set: {rate-limit: 1/s}}\n"
	for _, c := range []struct {
		defaults    string
		target, own pairs
		want        string
		problem     problem.Reason
	}{
		{"", pairs{"allow-source-ranges": "::1"}, pairs{"allow-source-ranges": "::/0"}, "allow-source-ranges Ingress ns/app; allow-source-ranges Ingress ns/target", ""},
		{"", pairs{"rate-limit-per-client": "1/s"}, pairs{"rate-limit-per-client": "none"}, "rate-limit-per-client Ingress ns/target", ""},
		{"", pairs{"jwt-issuer": "a"}, pairs{"jwt-issuer": "none"}, "401; jwt-issuer Ingress ns/target; jwt-audiences jwt-issuers", ""},
		{"", pairs{"jwt-issuer": "a"}, pairs{"jwt-claims": "a=b"}, "401; jwt-issuer Ingress ns/target; jwt-audiences jwt-issuers; jwt-claims Ingress ns/app", ""},
		{"", pairs{"jwt-issuer": "a"}, pairs{"jwt-issuer": "b"}, "403; access", problem.InvalidAnnotation},
		{"", pairs{"jwt-claims": "a=b"}, pairs{"jwt-issuer": "a"}, "403; access", problem.TargetMissing},
		{"", pairs{"jwt-issuer": "bare"}, pairs{"jwt-audiences": "*"}, "403; access", problem.TargetMissing},
		{"", pairs{"jwt-issuer": "a, bare", "jwt-audiences": "x"}, pairs{"jwt-issuer": "bare"}, "401; jwt-issuer Ingress ns/app; jwt-issuer Ingress ns/target; jwt-audiences Ingress ns/target", ""},
		{"", pairs{"jwt-issuer": "a"}, pairs{"jwt-audiences": "x"}, "401; jwt-issuer Ingress ns/target; jwt-audiences Ingress ns/app; jwt-audiences jwt-issuers", ""},
		{"- set: {jwt-audiences: x}", nil, pairs{"jwt-issuer": "bare"}, "401; jwt-issuer Ingress ns/app; jwt-audiences policy-defaults entry 1", ""},
		{"", pairs{"jwt-isuer": "a"}, nil, "403; access", problem.TargetMissing},
		{"- set: {rate-limit: 1/s}", pairs{"rate-limit": "2/s"}, nil, "rate-limit Ingress ns/target", ""},
		{"- set: {jwt-issuer: a}", pairs{"jwt-issuer": "b"}, nil, "401; jwt-issuer Ingress ns/target; jwt-audiences jwt-issuers", ""},
		{"- set: {jwt-issuer: a}", pairs{"jwt-issuer": "none"}, nil, "", ""},
		{"- set: {allow-source-ranges: '::1'}", nil, pairs{"allow-source-ranges": "::/0"}, "allow-source-ranges Ingress ns/app; allow-source-ranges policy-defaults entry 1", ""},
		{"- set: {rate-limit-per-client: 1/s}", pairs{"rate-limit-per-client": "9/s"}, nil, "rate-limit-per-client Ingress ns/target", ""},
		{forMappings, pairs{"rate-limit": "2/s"}, nil, "rate-limit policy-defaults entry 1", ""},
		{"- {selector: serving.knative.dev/service, enforced: true, set: {rate-limit: 1/s}}", nil, pairs{"rate-limit": "2/s"}, "rate-limit policy-defaults entry 1, enforced", problem.AnnotationIgnored},
	} {
		for shape, mapping := range mappingShapes() {
			mapping.Labels = pairs{"serving.knative.dev/domainMappingUID": "1"}
			target := annotated(ns.Route("target", ns.To("revision")), c.target)
			target.Labels = pairs{"serving.knative.dev/service": "target", "serving.knative.dev/route": "target"}
			result := newWorld(pairs{"jwt-issuers": issuers, "policy-defaults": c.defaults}, back, labelledRevision(), target).translate(t, annotated(mapping, c.own))
			equal(t, fmt.Sprint(shape, c), explanations(result, "app.example.com"), c.want)
			wantProblem(t, result.Problems, c.problem, "")
		}
	}
}

func TestCopiedPathsAreRefusedWithoutTheirTarget(t *testing.T) {
	mapping := app(ns.To("revision"))
	mapping.Labels = pairs{"serving.knative.dev/domainMappingUID": "1"}
	result := newWorld(nil, labelledRevision()).translate(t, mapping)
	wantProblem(t, result.Problems, problem.TargetMissing, ns.LocalHost("target"))
	equal(t, "refused", refuses(result, "app.example.com"), true)
}

func TestASecondHopLiftsNoRule(t *testing.T) {
	half := mapped("", "guarded")
	half.Splits = append(half.Splits, ns.Split("a", 50))
	half.Splits[0].Percent = 50
	alias := mapped("", "guarded")
	alias.Splits[0].ServiceName = "alias"
	for name, p := range map[string]path{
		"a share": half, "a chain": mapped("", "first"), "an alias": alias, "a challenge": mapped("/.well-known/acme-challenge/", "guarded"),
	} {
		result := newWorld(nil, back, ns.ExternalName("alias", ns.LocalHost("guarded")),
			ns.Route("first", mapped("", "second")), ns.Route("second", mapped("/loop", "first"), mapped("", "guarded")),
			annotated(ns.Route("guarded", ns.To("a")), pairs{"allow-source-ranges": "::1"}),
		).translate(t, app(p))
		equal(t, name, explanations(result, "app.example.com"), "allow-source-ranges Ingress ns/guarded")
		for _, route := range result.VirtualHosts[0].GetRoutes() {
			equal(t, name+" has exemptions", len(route.GetTypedPerFilterConfig()), 0)
		}
	}
}

func TestAMappingCannotReplaceTheTokenOrItsClaims(t *testing.T) {
	target := annotated(ns.Route("target", ns.To("a")), pairs{"jwt-issuer": "a"})
	for _, name := range []string{"Authorization", "X-Kourier-Claims", "x_kourier.claims"} {
		for _, route := range []string{"target", "link"} {
			result := newWorld(pairs{"jwt-issuers": issuers}, back, target, ns.Route("link", mapped("", "target"))).translate(t, app(setting(mapped("", route), name, "forged")))
			wantProblem(t, result.Problems, problem.HeaderIgnored, strings.ToLower(name))
			equal(t, name+" is set", strings.Contains(fmt.Sprint(each(result.VirtualHosts[0].GetRoutes(), describeAction)), "forged"), false)
		}
	}
}

func TestARevisionBringsItsServicesAuthorizer(t *testing.T) {
	mapping := annotated(ns.DomainMapping("app.example.com", "revision"), pairs{"extauthz": "disabled"})
	mapping.Labels = pairs{"serving.knative.dev/domainMappingUID": "1", "serving.knative.dev/service": "forged"}
	host := translateMapping(t, pairs{"extauthz-host": "auth:1", "extauthz-allow-opt-out": "true"}, mapping, ns.Route("target", ns.To("revision")))
	equal(t, "what it is told", filterSettings[*authzv3.ExtAuthzPerRoute](host).GetCheckSettings().GetContextExtensions()["serving.knative.dev/service"], "target")
}

func TestACopyHasTheGuardsOfEveryRouteThatItMayBeFor(t *testing.T) {
	result := newWorld(nil, labelledRevision(), ns.Route("target", ns.To("revision")),
		annotated(ns.Route("byhand", ns.To("revision")), pairs{"allow-source-ranges": "::1"})).translate(t, mappingShapes()["copied paths"])
	equal(t, "guards", explanations(result, "app.example.com"), "allow-source-ranges Ingress ns/byhand")
	wantProblem(t, result.Problems, problem.TargetAmbiguous, "the Routes target, byhand share a revision")
}

func TestAChallengeToAnothersRevisionIsNotExempt(t *testing.T) {
	w := newWorld(nil, labelledRevision(), annotated(ns.Route("target", ns.To("revision")), pairs{"allow-source-ranges": "::1"}))
	copied := app(ns.Path(challenge, "revision", 80), ns.To("revision"))
	copied.Labels = mappingShapes()["copied paths"].Labels
	for _, ing := range []*ingress{app(ns.Path(challenge, "revision", 80)), copied} {
		result := w.translate(t, ing)
		equal(t, "guards", explanations(result, "app.example.com"), "allow-source-ranges Ingress ns/target")
		equal(t, "whether it is exempt", result.Model[0].Routes()[0].Challenge, false)
	}
}

func TestLosingOneSplitsTargetDoesNotOpenTheOthers(t *testing.T) {
	path := ns.To("a")
	path.RewriteHost, path.Splits = ns.LocalHost("gone"), []v1alpha1.IngressBackendSplit{ns.Split("gone", 50), ns.Split("a", 50)}
	result := newWorld(nil).translate(t, app(path))
	equal(t, "refusals", len(result.Model[0].Routes()[0].Policy.Refusals()), 1)
}

func TestACopyThatNoRouteAccountsForIsRefused(t *testing.T) {
	result := newWorld(nil, labelledRevision(), ns.Route("target", ns.To("a"))).translate(t, mappingShapes()["copied paths"])
	wantProblem(t, result.Problems, problem.TargetMissing, "no Route leads to the revision ns/revision")
}

func TestAMappingsPrefixesAreRefusedOnlyWhileItsUsualGuardsAreUnknown(t *testing.T) {
	halfBroken := ns.Route("target", ns.To("a"))
	halfBroken.Spec.Rules[0].HTTP.Paths[0].Splits = []v1alpha1.IngressBackendSplit{ns.Split("a", 50), ns.Split("gone", 50)}
	byHand := halfBroken.DeepCopy()
	delete(byHand.Labels, "serving.knative.dev/service")
	for name, c := range map[string]struct {
		objects []metav1.Object
		refused bool
	}{
		"a wildcard has taken its host":     {[]metav1.Object{back, ns.Ingress("all", fixture.Rule([]string{"*"}, ns.To("a")))}, true},
		"its alias dangles":                 {[]metav1.Object{ns.ExternalName(back.Name, "gone.ns")}, true},
		"a chain has lost its end":          {[]metav1.Object{back, ns.Ingress("target", fixture.Rule([]string{ns.LocalHost("target")}, mapped("", "gone")))}, true},
		"a Route by hand lacks a backend":   {[]metav1.Object{back, byHand}, true},
		"a Knative Service lacks a backend": {[]metav1.Object{back, halfBroken}, false},
	} {
		w := newWorld(nil, append(c.objects, ns.Route("api", ns.To("b")))...)
		prefix := w.translate(t, annotated(app(mapped("", "target")), pairs{"paths": "/api=api"})).Model[0].Routes()[0]
		equal(t, "refused when "+name, prefix.UnderPrefix && len(prefix.Policy.Refusals()) > 0, c.refused)
	}
}

func TestAPathOfAnotherClassThatCannotBeReadIsRefused(t *testing.T) {
	front := ns.Ingress("front", fixture.Rule([]string{ns.LocalHost("front")}, ns.Path("/café", "revision", 80)))
	front.Annotations["networking.knative.dev/ingress.class"] = "other"
	path := ns.To("a")
	path.RewriteHost = ns.LocalHost("front")
	wantProblem(t, newWorld(nil, labelledRevision(), front).translate(t, app(path)).Problems, problem.TargetMissing, "has a path that cannot be followed")
}

func TestOneOfOursThatHasLostAHostIsNotTakenForAnotherClass(t *testing.T) {
	front := ns.Ingress("front", fixture.Rule([]string{"a.test"}, ns.To("a")), fixture.Rule([]string{ns.LocalHost("front")}, ns.Path("/café", "a", 80), ns.To("a")))
	path := ns.To("a")
	path.RewriteHost = ns.LocalHost("front")
	lost := annotated(ns.Ingress("app", fixture.Rule([]string{"a.test"}, path)), nil)
	equal(t, "problems", len(newWorld(nil, front).translate(t, lost).Problems), 0)
}

func TestALostTargetOnAnotherPathLeavesThePrefixesAlone(t *testing.T) {
	w := newWorld(nil, back, ns.Route("target", ns.To("a")), ns.Route("api", ns.To("b")))
	prefix := w.translate(t, annotated(app(mapped("/old", "gone"), mapped("", "target")), pairs{"paths": "/api=api"})).Model[0].Routes()[0]
	equal(t, "whether the prefix is served", prefix.UnderPrefix && len(prefix.Policy.Refusals()) == 0, true)
}
