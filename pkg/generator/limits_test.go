package generator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

func numbered(count int, format string) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func numberedHeaders(count int, value string) pairs {
	headers := pairs{}
	for _, name := range numbered(count, "x-%d") {
		headers[name] = value
	}
	return headers
}

func TestLimitsOfAnIngress(t *testing.T) {
	large := ns.To("a")
	large.AppendHeaders = numberedHeaders(100, strings.Repeat("v", 8192))
	for text, c := range map[string]struct {
		limit int
		build func(n int) *ingress
		past  []string
	}{
		"limit is 1000": {1000, func(n int) *ingress { return withHosts(numbered(n, "h%d.example.com")...) }, nil},
		"5000 routes":   {5000, func(n int) *ingress { return app(slices.Repeat([]path{ns.To("a")}, n)...) }, []string{"/ 503"}},
		"4 MiB":         {4, func(n int) *ingress { return app(slices.Repeat([]path{large}, n)...) }, []string{"/ 503"}},
		"2000 hosts": {2000, func(n int) *ingress {
			ing := app(ns.To("a"))
			ing.Spec.TLS = ns.TLS("tls", slices.Repeat([]string{"app.example.com"}, n)...)
			return ing
		}, []string{"/ 503"}},
	} {
		t.Run(text, func(t *testing.T) {
			w := newWorld(nil, ns.Secret("tls", wildcard))
			past := w.translate(t, c.build(c.limit+1))
			wantProblem(t, past.Problems, problem.LimitExceeded, text)
			if len(past.VirtualHosts) > 0 || c.past != nil {
				equal(t, "outcomes", outcomes(past), c.past)
			}
			wantProblem(t, generator.Translate(c.build(c.limit), w, &w.cfg).Problems, "", "")
		})
	}
}

func TestManyMildProblemsDoNotHideTheWorst(t *testing.T) {
	paths := each(numbered(100, "gone-%d"), ns.To)
	problems := newWorld(nil).translate(t, app(append(paths, path{Path: "relative"})...)).Problems
	equal(t, "count", len(problems), 21)
	equal(t, "last reason", problems[20].Reason, problem.InvalidPath)
}

func TestTheLimitCountsTheRoutesThatAreBuilt(t *testing.T) {
	for count, want := range map[int]problem.Reason{1666: "", 1667: problem.LimitExceeded, 4900: problem.LimitExceeded} {
		ing := annotated(app(each(numbered(count, "/%d/"), func(prefix string) path { return ns.Path(prefix, "a", 80) })...),
			pairs{"retry-on-upstream-transient-failures": "true", "retry-non-idempotent-requests": "false"})
		w := newWorld(nil)
		ing.Spec.HTTPOption, w.holder = v1alpha1.HTTPOptionRedirected, fixture.NameOf(ing)
		wantProblem(t, generator.Translate(ing, w, &w.cfg).Problems, want, "5000 routes")
	}
}

func TestWhatPrefixesShareIsOnTheVirtualHostOnce(t *testing.T) {
	site, targets := ns.Site("site", "a", 8, 64)
	annotated(site, pairs{"cors-allow-origins": strings.Join(numbered(20, "https://*.d%d.test"), ",")})
	annotated(targets[7], pairs{"cors-allow-origins": "https://own.test"})
	result := newWorld(nil, each(targets, func(ing *ingress) metav1.Object { return ing })...).translate(t, site)
	wantProblem(t, result.Problems, "", "")
	for _, host := range result.VirtualHosts {
		equal(t, "the host's origins", len(filterSettings[*corsv3.CorsPolicy](host).GetAllowOriginStringMatch()), 20)
		for _, r := range host.GetRoutes() {
			equal(t, r.GetName()+" has settings", len(r.GetTypedPerFilterConfig()) > 0, strings.Contains(r.GetName(), "=part-7 "))
		}
	}
}

func TestAnIngressInheritsLessRatherThanPassALimit(t *testing.T) {
	site, targets := ns.Site("site", "a", 16, 64)
	annotated(site, pairs{"strip-prefix": "true", "sticky-cookie": "c"})
	result := newWorld(nil, each(targets, func(ing *ingress) metav1.Object { return ing })...).translate(t, site)
	equal(t, "the first problem", result.Problems[0].Reason, problem.TargetIgnored)
	equal(t, "all are notices", slices.ContainsFunc(result.Problems, func(p problem.Problem) bool { return p.Reason.Severity() != problem.Notice }), false)
	equal(t, "some prefixes are served", len(result.Targets) > 0, true)
}
