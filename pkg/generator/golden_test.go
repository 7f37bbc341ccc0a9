package generator_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/source/files"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

func TestGolden(t *testing.T) {
	inputs := fixture.Must(filepath.Glob("testdata/*.in.yaml"))
	if len(inputs) == 0 {
		t.Fatal("testdata has no inputs")
	}
	for _, input := range inputs {
		t.Run(filepath.Base(input), func(t *testing.T) {
			file := files.Decode(input, fixture.Must(os.ReadFile(input)), "system")
			equal(t, "the file's problems", file.Problems, nil)
			w := newWorld(nil, each(file.Objects, func(o files.Object) metav1.Object { return o.Object })...)
			if settings := find[*corev1.ConfigMap](w, types.NamespacedName{Namespace: "system", Name: config.Name}); settings != nil {
				w.cfg = newWorld(settings.Data).cfg
			}
			var out strings.Builder
			for _, object := range w.objects {
				if ing, ok := object.(*ingress); ok {
					out.WriteString(describe(w.translate(t, ing)))
				}
			}
			fixture.Golden(t, strings.Replace(input, ".in.", ".out.", 1), out.String())
		})
	}
}

// describe is YAML with a line for each route, backend, probe and problem.
func describe(result generator.Result) string {
	lines := []string{"hosts:"}
	for _, host := range result.VirtualHosts {
		lines = append(lines, fmt.Sprintf("- domains: '%s'", strings.Join(host.GetDomains(), ", ")))
		if policies := policiesOf(host); len(policies) > 0 {
			lines = append(lines, "  policies: "+strings.Join(policies, ", "))
		}
		lines = append(lines, "  routes: |")
		lines = append(lines, each(host.GetRoutes(), func(r *routev3.Route) string {
			return "    " + describeMatch(r.GetMatch()) + " -> " + describeAction(r)
		})...)
	}
	lines = slices.Concat(lines,
		[]string{"backends:"}, each(result.Backends, func(b generator.Backend) string { return "- " + describeBackend(b) }),
		[]string{"probes:"}, each(result.Probes, func(p generator.Probe) string {
			return fmt.Sprintf("- {host: %s, backend: %q, foreign: %t}", p.Host, p.Backend, p.Foreign)
		}),
		[]string{"problems:"}, each(result.Problems, func(p generator.Problem) string {
			return fmt.Sprintf("- %s: '%s'", p.Reason, strings.ReplaceAll(p.Message, "'", "''"))
		}))
	return strings.NewReplacer(result.Hash, "HASH", result.Hash[:16], "HASH").Replace(strings.Join(lines, "\n")) + "\n"
}

func policiesOf(host *routev3.VirtualHost) []string {
	policies := slices.DeleteFunc(slices.Sorted(maps.Keys(host.GetTypedPerFilterConfig())), func(filter string) bool {
		var switched routev3.FilterConfig
		return host.GetTypedPerFilterConfig()[filter].UnmarshalTo(&switched) == nil && switched.GetDisabled()
	})
	if retry := host.GetRetryPolicy(); retry != nil {
		policies = append(policies, "retry on "+retry.GetRetryOn())
	}
	return policies
}

func describeMatch(match *routev3.RouteMatch) string {
	text := match.GetPrefix()
	for _, header := range match.GetHeaders() {
		value := header.GetStringMatch()
		pattern := cmp.Or(value.GetExact(), value.GetSafeRegex().GetRegex(), value.GetPrefix()+"*"+value.GetSuffix())
		text += " " + strings.TrimPrefix(header.GetName(), "x-kourier-") + "=" + pattern
	}
	return text
}

func describeAction(route *routev3.Route) string {
	action := route.GetRoute()
	if action == nil {
		return fmt.Sprint(cmp.Or(route.GetDirectResponse().GetStatus(), 301))
	}
	parts := []string{action.GetCluster()}
	for _, split := range action.GetWeightedClusters().GetClusters() {
		parts = append(parts, fmt.Sprintf("%d%%", split.GetWeight().GetValue()), split.GetName(), headerText(split.GetRequestHeadersToAdd()))
	}
	for _, extra := range [][2]string{
		{"set", headerText(route.GetRequestHeadersToAdd())},
		{"host", action.GetHostRewriteLiteral()},
		{"answer", headerText(route.GetResponseHeadersToAdd())},
		{"retry on", action.GetRetryPolicy().GetRetryOn()},
		{"exempt from", strings.Join(slices.Sorted(maps.Keys(route.GetTypedPerFilterConfig())), " ")},
	} {
		if extra[1] != "" {
			parts = append(parts, "("+extra[0], extra[1]+")")
		}
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}
