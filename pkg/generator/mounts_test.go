package generator_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

// prefixes lists the first host's prefixes, each with its outcome and any rewrite.
func prefixes(result generator.Result) (lines []string) {
	for _, route := range result.VirtualHosts[0].GetRoutes() {
		if match := route.GetMatch(); !strings.Contains(describeMatch(match), "k-network-") {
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
		problem generator.Reason
	}{
		{" /a/ = API ,\r\n/a/b=api\r\n", []string{"/a/b ns/b", "/a ns/b", "/ ns/a"}, ""},
		{"/%7Ea/./b=api, /c=d=api", []string{"/~a/b ns/b", "/c=d ns/b", "/ ns/a"}, ""},
		{"/=api", []string{"/ ns/b", "/ ns/a"}, ""},
		{"/a=api, /b=absent", []string{"/a ns/b", "/b 503", "/ ns/a"}, generator.PathTargetMissing},
		{"/a=api, /a/=absent", []string{"/a ns/b", "/ ns/a"}, generator.InvalidAnnotation},
		{"/a=api, /b/*=api", []string{"/a ns/b", "/ ns/a"}, generator.InvalidAnnotation},
		{"/a=api, b=api", []string{"/a ns/b", "/ ns/a"}, generator.InvalidAnnotation},
		{"/a=api, /b=api.other", []string{"/a ns/b", "/ ns/a"}, generator.InvalidAnnotation},
		{"/a=api /b=api", []string{"/ ns/a"}, generator.InvalidAnnotation},
	} {
		result := newWorld(nil, ns.Route("api", ns.To("b")), ns.Ingress("wild", withHosts("*").Spec.Rules...)).translate(t, annotated(app(ns.To("a")), pairs{"paths": c.paths}))
		equal(t, c.paths, prefixes(result), c.want)
		wantProblem(t, result.Problems, c.problem, "paths")
	}
}

func TestAPrefixsBackendDoesNotHoldUpItsHost(t *testing.T) {
	result := newWorld(nil, ns.Route("api", ns.To("b"))).translate(t, annotated(app(ns.To("a")), pairs{"paths": "/api=api", "strip-prefix": "true"}))
	equal(t, "the routes", prefixes(result), []string{"/api/ ns/b /", "/api ns/b /", "/ ns/a"})
	equal(t, "what is awaited", each(result.Backends, func(b generator.Backend) string { return fmt.Sprint(b.Name, " ", b.Awaited) }), []string{"ns/b false", "ns/a true"})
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
