package generator_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/problem"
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
			file := fixture.Must(files.Reading{SystemNamespace: "system"}.Read([]string{input}, nil))[0]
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
		settings := proto.CloneOf(host)
		settings.Name, settings.Domains, settings.Routes, settings.Metadata, settings.RequestHeadersToAdd, settings.RequestHeadersToRemove = "", nil, nil, nil, nil, nil
		settings.TypedPerFilterConfig = nil
		lines = append(lines, describeFilters("  ", host.GetTypedPerFilterConfig())...)
		if proto.Size(settings) > 0 {
			lines = append(lines, "  settings: "+inJSON(settings))
		}
		lines = append(lines, "  routes: |")
		for _, r := range host.GetRoutes() {
			lines = append(lines, "    "+describeMatch(r.GetMatch())+" -> "+describeAction(r))
			lines = append(lines, describeFilters("      ", r.GetTypedPerFilterConfig())...)
		}
	}
	lines = slices.Concat(lines,
		[]string{"backends:"}, each(result.Backends, func(b backend.Backend) string { return "- " + describeBackend(b) }),
		[]string{"probes:"}, each(result.Probes, func(p probe.Request) string {
			return fmt.Sprintf("- {host: %s, backend: %q, foreign: %t}", p.Host, p.Backend, p.Foreign)
		}),
		[]string{"problems:"}, each(result.Problems, func(p problem.Problem) string {
			return fmt.Sprintf("- %s: '%s'", p.Reason, strings.ReplaceAll(p.Message, "'", "''"))
		}))
	return strings.NewReplacer(result.Hash, "HASH", result.Hash[:16], "HASH").Replace(strings.Join(lines, "\n")) + "\n"
}

// describeFilters has a line with the whole setting of each filter that is not just turned off.
func describeFilters(indent string, settings map[string]*anypb.Any) (lines []string) {
	for _, filter := range policiesOf(&routev3.VirtualHost{TypedPerFilterConfig: settings}) {
		lines = append(lines, indent+filter+": "+inJSON(fixture.Must(settings[filter].UnmarshalNew())))
	}
	return lines
}

// inJSON removes the spaces that protojson varies on purpose.
func inJSON(message proto.Message) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, fixture.Must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)))
	return compact.String()
}

func TestTheGoldenFilesHaveEveryAnnotation(t *testing.T) {
	text := string(fixture.Must(os.ReadFile("testdata/policies.in.yaml")))
	for _, a := range knativeAnnotations() {
		equal(t, a.Name, strings.Contains(text, annotation.Prefix+a.Name+":"), true)
	}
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
	text := match.GetPrefix() + match.GetPathSeparatedPrefix()
	for _, header := range match.GetHeaders() {
		value := header.GetStringMatch()
		pattern := cmp.Or(value.GetExact(), value.GetSafeRegex().GetRegex(), value.GetPrefix()+"*"+value.GetSuffix())
		text += " " + strings.TrimPrefix(header.GetName(), "x-kourier-") + map[bool]string{true: "!=", false: "="}[header.GetInvertMatch()] + pattern
	}
	return text
}

func describeAction(route *routev3.Route) string {
	action := route.GetRoute()
	if redirect := route.GetRedirect(); redirect != nil {
		return "redirect " + inJSON(redirect)
	} else if action == nil {
		return fmt.Sprint(route.GetDirectResponse().GetStatus())
	}
	parts := []string{action.GetCluster()}
	for _, split := range action.GetWeightedClusters().GetClusters() {
		parts = append(parts, fmt.Sprintf("%d%%", split.GetWeight().GetValue()), split.GetName(), headerText(split.GetRequestHeadersToAdd()), headerText(split.GetResponseHeadersToAdd()))
	}
	for _, extra := range [][2]string{
		{"set", headerText(route.GetRequestHeadersToAdd())},
		{"host", action.GetHostRewriteLiteral()},
		{"answer", headerText(route.GetResponseHeadersToAdd())},
		{"retry on", action.GetRetryPolicy().GetRetryOn()},
		{"prefix", action.GetPrefixRewrite()},
		{"timeout", strings.TrimPrefix(action.GetTimeout().AsDuration().String(), "0s")},
		{"counted by", strings.Join(each(action.GetRateLimits(), func(limit *routev3.RateLimit) string { return inJSON(limit) }), " ")},
	} {
		if extra[1] != "" {
			parts = append(parts, "("+extra[0], extra[1]+")")
		}
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}
