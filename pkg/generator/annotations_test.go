package generator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

// filterSettings returns a host's settings of one type, or nil.
func filterSettings[T proto.Message](host *routev3.VirtualHost) (none T) {
	for _, packed := range host.GetTypedPerFilterConfig() {
		if settings, ok := fixture.Must(packed.UnmarshalNew()).(T); ok {
			return settings
		}
	}
	return none
}

func withAnnotations(t *testing.T, settings, annotations pairs) (*routev3.VirtualHost, []problem.Problem) {
	t.Helper()
	result := newWorld(settings).translate(t, annotated(app(ns.To("a")), annotations))
	return result.VirtualHosts[0], result.Problems
}

// knativeAnnotations leaves out the one that is only for Kubernetes' Ingresses.
func knativeAnnotations() []policy.Annotation {
	return slices.DeleteFunc(policy.Annotations(), func(a policy.Annotation) bool { return a.Name == annotation.HTTPSRedirect })
}

func TestDefaultsAreValidAndChangeNothing(t *testing.T) {
	want, _ := withAnnotations(t, nil, pairs{"cors-allow-origins": "*"})
	for _, a := range knativeAnnotations() {
		if a.Default == "" && slices.Contains(annotation.AccessRules, a.Name) {
			continue
		}
		written := pairs{a.Name: a.Default}
		written["cors-allow-origins"] = "*"
		if got, problems := withAnnotations(t, nil, written); len(problems) > 0 || !proto.Equal(got, want) {
			t.Errorf("%s: %q changes the host, or has the problems %q", a.Name, a.Default, problems)
		}
	}
}

func TestABadAnnotationIsNamedAndChangesNothing(t *testing.T) {
	want, _ := withAnnotations(t, nil, nil)
	check := func(name, value string, reason problem.Reason, text string) {
		got, problems := withAnnotations(t, nil, pairs{name: value})
		wantProblem(t, problems, reason, text)
		equal(t, "policies with a bad "+name, policiesOf(got), nil)
		equal(t, "the last route is as ever", proto.Equal(got.GetRoutes()[len(got.GetRoutes())-1], want.GetRoutes()[len(want.GetRoutes())-1]), true)
	}
	for _, a := range knativeAnnotations() {
		if !slices.Contains(annotation.AccessRules, a.Name) {
			check(a.Name, "(?)", problem.InvalidAnnotation, a.Name)
		}
	}
	for _, origin := range []string{"app.example.com", "https://a*.example.com", "https://a.*.com", "https://*", "https://example.com/path", ","} {
		check("cors-allow-origins", origin, problem.InvalidAnnotation, "origin such as")
	}
	for _, rate := range []string{"100", "0/s", "1.5/s", "1/d"} {
		check("rate-limit", rate, problem.InvalidAnnotation, "100/s")
	}
	check("cors-allow-headers", strings.Repeat("a", 8193), problem.LimitExceeded, "8192")
	check("ratelimit", "1/s", problem.AnnotationIgnored, "nearest known one is kourier.knative.dev/rate-limit")
	check("readiness-probe", "tcpSocket: {}", "", "")
}

func TestRetryAnnotationOverridesTheConfigMapEitherWay(t *testing.T) {
	const key = "retry-on-upstream-transient-failures"
	for _, c := range []struct {
		setting, annotation string
		want                uint32
	}{{"", "", 0}, {"true", "", 5}, {"true", "False", 0}, {"false", " yes ", 5}} {
		host, _ := withAnnotations(t, pairs{key: c.setting, "retry-attempts": "5"}, pairs{key: c.annotation})
		equal(t, fmt.Sprintf("retries with %+v", c), host.GetRetryPolicy().GetNumRetries().GetValue(), c.want)
	}
}

func TestCORS(t *testing.T) {
	host, problems := withAnnotations(t, nil, pairs{
		"cors-allow-origins": "HTTPS://A.example.com:443/, http://b:3000", "cors-allow-methods": "get, put", "cors-allow-headers": "X-A",
		"cors-expose-headers": "X-B", "cors-allow-credentials": "true", "cors-max-age": "1h", "grpc-web": "true",
	})
	wantProblem(t, problems, "", "")
	cors := filterSettings[*corsv3.CorsPolicy](host)
	equal(t, "origins", each(cors.GetAllowOriginStringMatch(), (*matcherv3.StringMatcher).GetExact), []string{"https://a.example.com", "http://b:3000"})
	equal(t, "lists", []string{cors.GetAllowMethods(), cors.GetAllowHeaders(), cors.GetExposeHeaders(), cors.GetMaxAge()},
		[]string{"GET,PUT", "X-A", "X-B,grpc-status,grpc-message", "3600"})
	equal(t, "credentials", cors.GetAllowCredentials().GetValue(), true)

	host, problems = withAnnotations(t, nil, pairs{"cors-allow-origins": "https://a.example.com, *", "cors-allow-credentials": "true"})
	wantProblem(t, problems, problem.InvalidAnnotation, "origin *")
	equal(t, "credentials for *", filterSettings[*corsv3.CorsPolicy](host).GetAllowCredentials().GetValue(), false)
}

func TestRateLimitAppliesToPublicHostsOnly(t *testing.T) {
	result := newWorld(nil).translate(t, annotated(ns.Route("app", ns.To("a")), pairs{"rate-limit": "20 / sec"}))
	equal(t, "limits", each(result.VirtualHosts, func(host *routev3.VirtualHost) string {
		bucket := filterSettings[*ratelimitv3.LocalRateLimit](host).GetTokenBucket()
		return fmt.Sprintf("%s %d/%v", host.GetName(), bucket.GetMaxTokens(), bucket.GetFillInterval().AsDuration())
	}), []string{"app.ns 0/0s", "app.ns.example.com 20/1s"})
}

func TestOptOutNeedsTheOperatorsConsent(t *testing.T) {
	for consent, reason := range map[string]problem.Reason{"true": "", "false": problem.AnnotationIgnored} {
		host, problems := withAnnotations(t, pairs{"extauthz-host": "auth:1", "extauthz-allow-opt-out": consent}, pairs{"extauthz": "disabled"})
		wantProblem(t, problems, reason, "extauthz-allow-opt-out")
		equal(t, "exempt", filterSettings[*authzv3.ExtAuthzPerRoute](host).GetDisabled(), consent == "true")
	}
}

// A table exempts a host that has no setting for the authorizer.
func TestEveryHostSaysWhetherThereIsAnAuthorizer(t *testing.T) {
	ing := ns.Route("app", ns.To("a"))
	for protocol, want := range map[string]string{"": "FilterConfig", "http": "ExtAuthzPerRoute", "grpc": "ExtAuthzPerRoute"} {
		w := newWorld(nil)
		if protocol != "" {
			w = newWorld(pairs{"extauthz-host": "auth:1", "extauthz-protocol": protocol})
		}
		for _, host := range slices.Concat(w.translate(t, ing).VirtualHosts, generator.Unavailable(ing, w, &w.cfg).VirtualHosts) {
			equal(t, "the setting of "+host.GetName(), string(host.GetTypedPerFilterConfig()[wire.AuthorizationFilter].MessageName().Name()), want)
			equal(t, "exempt", filterSettings[*authzv3.ExtAuthzPerRoute](host).GetDisabled(), false)
		}
	}
}

func TestLabelsCannotOverrideTheAuthorizersContext(t *testing.T) {
	ing := app(ns.To("a"))
	ing.Labels = pairs{"team": "a", "client": "forged", "visibility": "ClusterLocal"}
	host := newWorld(pairs{"extauthz-host": "auth:1"}).translate(t, ing).VirtualHosts[0]
	equal(t, "context", filterSettings[*authzv3.ExtAuthzPerRoute](host).GetCheckSettings().GetContextExtensions(),
		pairs{"team": "a", "client": "kourier", "visibility": "ExternalIP"})
}

func TestReferencePageListsEveryAnnotation(t *testing.T) {
	var rows [][]string
	for _, a := range knativeAnnotations() {
		rows = append(rows, []string{a.Name, a.Default, a.Help})
	}
	fixture.GoldenTable(t, "../../docs/annotations.md", []string{"Annotation", "Default", "Meaning"}, rows)
}
