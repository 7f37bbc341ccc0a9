package generator_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

// prefixes lists the first host's prefixes, each with its outcome and any rewrite.
func prefixes(result generator.Result) (lines []string) {
	for _, route := range result.VirtualHosts[0].GetRoutes() {
		if match := route.GetMatch(); !strings.Contains(describeMatch(match), "role=*probe") {
			outcome := strings.Join(clustersOf(route), "+")
			if outcome == "" {
				outcome = describeAction(route)
			}
			lines = append(lines, strings.TrimSpace(fmt.Sprint(match.GetPrefix(), match.GetPathSeparatedPrefix(), " ", outcome, " ", route.GetRoute().GetPrefixRewrite())))
		}
	}
	return lines
}

func TestPathsAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct {
		paths   string
		want    []string
		problem problem.Reason
	}{
		{" /a/ = API ,\r\n/a/b=api\r\n", []string{"/a/b ns/b", "/a ns/b", "/ ns/a"}, ""},
		{"/%7Ea/./b=api, /c=d=api", []string{"/~a/b ns/b", "/c=d ns/b", "/ ns/a"}, ""},
		{"/=api", []string{"/ ns/b", "/ ns/a"}, ""},
		{"/a=api, /b=absent", []string{"/a ns/b", "/b 503", "/ 400", "/ ns/a"}, problem.PathTargetMissing},
		{"/a=api, /a/=absent", []string{"/a ns/b", "/ ns/a"}, problem.InvalidAnnotation},
		{"/a=api, /b/*=api", []string{"/a ns/b", "/ ns/a"}, problem.InvalidAnnotation},
		{"/a=api, b=api", []string{"/a ns/b", "/ ns/a"}, problem.InvalidAnnotation},
		{"/a=api, /b=api.other", []string{"/a ns/b", "/ ns/a"}, problem.InvalidAnnotation},
		{"/a=api /b=api", []string{"/ ns/a"}, problem.InvalidAnnotation},
	} {
		result := newWorld(nil, ns.Route("api", ns.To("b")), ns.Ingress("wild", withHosts("*").Spec.Rules...)).translate(t, annotated(app(ns.To("a")), pairs{"paths": c.paths}))
		equal(t, c.paths, prefixes(result), c.want)
		wantProblem(t, result.Problems, c.problem, "paths")
	}
}

func TestAPrefixsBackendDoesNotHoldUpItsHost(t *testing.T) {
	result := newWorld(nil, ns.Route("api", ns.To("b"))).translate(t, annotated(app(ns.To("a")), pairs{"paths": "/api=api", "strip-prefix": "true"}))
	equal(t, "the routes", prefixes(result), []string{"/api/ ns/b /", "/api ns/b /", "/ ns/a"})
	equal(t, "what is awaited", each(result.Backends, func(b backend.Backend) string { return fmt.Sprint(b.Name, " ", b.Awaited) }), []string{"ns/b false", "ns/a true"})
	equal(t, "who waits for the host", each(result.Targets, func(target generator.Target) string { return target.Ingress.Name }), []string{"api"})
}

func TestAMappingsPrefixesStayInTheNamespaceThatNamedThem(t *testing.T) {
	elsewhere := mapped("", "shop")
	elsewhere.RewriteHost = "shop.other.svc.cluster.local"
	other := fixture.Namespace("other")
	result := newWorld(nil, back, other.Service("c"), ns.Route("api", ns.To("b")), other.Route("api", other.To("c")),
		annotated(other.Route("shop", other.To("c")), pairs{"paths": "/api=api"}),
	).translate(t, app(elsewhere))
	equal(t, "the routes", prefixes(result), []string{"/api other/c", "/ other/c"})
}

func TestPrefixesOfAMapping(t *testing.T) {
	shop := annotated(ns.Route("shop", ns.To("a")), pairs{"paths": "/login=api, /v1/api=api"})
	w := newWorld(nil, back, shop, ns.Route("api", ns.To("b")))
	equal(t, "a path that was not left to the target", prefixes(w.translate(t, app(ns.Path("/login", "a", 80), mapped("", "shop")))),
		[]string{"/login ns/a", "/v1/api ns/b", "/login ns/b", "/ ns/a"})
	equal(t, "a part of the host", prefixes(w.translate(t, app(mapped("/v1", "shop")))), []string{"/ 508", "/v1 gateway"})

	renewing := annotated(app(ns.Path("/.well-known/acme-challenge/x", "a", 80)), pairs{"paths": "/api=api"})
	equal(t, "a host with only a challenge", prefixes(w.translate(t, renewing)), []string{"/.well-known/acme-challenge/x ns/a"})
}

func TestATargetCannotKeepItsHostFromBeingReady(t *testing.T) {
	var many []path
	for i := range 300 {
		many = append(many, ns.Path(fmt.Sprint("/api/", i), "b", 80))
	}
	for reason, target := range map[problem.Reason]*ingress{
		problem.PathTargetMissing: annotated(ns.Route("api", ns.To("b")), pairs{"jwt-issuer": "b"}), problem.TargetIgnored: ns.Route("api", many...),
	} {
		result := newWorld(pairs{"jwt-issuers": issuers}, target).translate(t, annotated(app(ns.To("a")), pairs{"paths": "/api=api", "jwt-issuer": "a"}))
		wantProblem(t, result.Problems, reason, "paths")
	}
}

func TestCopiesOfRoutesCountAgainstTheLimit(t *testing.T) {
	var many []path
	for i := range 1300 {
		many = append(many, ns.Path(fmt.Sprint("/", i, "/"), "a", 80))
	}
	wantProblem(t, newWorld(nil).translate(t, app(many...)).Problems, "", "")
	copied := annotated(app(many...), pairs{"sticky-cookie": "c", "redirect-to": "https://a.test"})
	wantProblem(t, newWorld(nil).translate(t, copied).Problems, problem.LimitExceeded, "5000 routes")
}

func TestOtherProxiesHabitsAreRefused(t *testing.T) {
	for _, c := range [][2]string{{"sticky-cookie", "false"}, {"redirect-to", "https://a.test/$request_uri"}, {"paths", "/users/{id}=api"}, {"paths", "/api(/|$)(.+)=api"}} {
		_, problems := withAnnotations(t, nil, pairs{c[0]: c[1]})
		wantProblem(t, problems, problem.InvalidAnnotation, c[0])
	}
	host, problems := withAnnotations(t, nil, pairs{"response-headers": `X-Powered-By: ""`, "compression": "off"})
	wantProblem(t, problems, "", "")
	equal(t, "what is removed", host.GetResponseHeadersToRemove(), []string{"x-powered-by"})
	equal(t, "filters", policiesOf(host), nil)

	host, problems = withAnnotations(t, nil, pairs{"response-headers": "Set-Cookie:", "sticky-cookie": "c"})
	wantProblem(t, problems, problem.AnnotationIgnored, "sticky-cookie needs")
	equal(t, "what is removed", host.GetResponseHeadersToRemove(), nil)
}
