package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/metadata"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// The parts of PromQL that name series and labels.
var (
	promSelector = regexp.MustCompile(`\b((?:kourier|envoy)_\w+)(?:\{([^}]*)\})?`)
	promMatcher  = regexp.MustCompile(`(\w+)(=|!=|=~)("[^"]*")`)
	promGrouping = regexp.MustCompile(`\bby \(([^)]*)\)`)
)

type promRules struct {
	Groups []promGroup `json:"groups"`
}

type promGroup struct {
	Name  string     `json:"name"`
	Rules []promRule `json:"rules"`
}

type promRule struct {
	Record string `json:"record,omitempty"`
	// Title is an alert's name, or that of a query's panel.
	Title string `json:"alert,omitempty"`
	Expr  string `json:"expr"`
}

// promScrape is the lines of the controller's page and a gateway's.
type promScrape []string

func scrapeMetrics(in *rig.Installation) promScrape {
	return strings.Split(in.Controller.Fetch(9090, "/metrics")+in.Gateway.Fetch(rig.Stats, "/stats/prometheus"), "\n")
}

// series returns the lines of a metric that contain all of some labels, each written as name= or name="value".
func (s promScrape) series(name string, labels ...string) promScrape {
	return slices.DeleteFunc(slices.Clone(s), func(line string) bool {
		return !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, func(label string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		})
	})
}

func (s promScrape) sum(name string, labels ...string) (sum float64) {
	for _, line := range s.series(name, labels...) {
		sum += fixture.Must(strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64))
	}
	return sum
}

// answers returns an error unless every series that a query selects is there, with the labels that it uses.
func (s promScrape) answers(query string) error {
	var grouped []string
	for _, grouping := range promGrouping.FindAllStringSubmatch(query, -1) {
		for label := range strings.SplitSeq(grouping[1], ", ") {
			grouped = append(grouped, label+"=")
		}
	}
	selectors := promSelector.FindAllStringSubmatch(promGrouping.ReplaceAllString(query, ""), -1)
	if len(selectors) == 0 {
		return fmt.Errorf("%s selects nothing of Kourier's or Envoy's", query)
	}
	for _, selector := range selectors {
		labels := grouped
		grouped = nil // Only a query's first selector is ever grouped.
		for _, matcher := range promMatcher.FindAllStringSubmatch(selector[2], -1) {
			switch label, operator, value := matcher[1], matcher[2], matcher[3]; {
			case label == "job": // Prometheus adds it.
			case value == `""`: // This asks for a series without the label.
			case operator == "=":
				labels = append(labels, label+"="+value)
			default:
				labels = append(labels, label+"=")
			}
		}
		if len(s.series(selector[1], labels...)) == 0 {
			return fmt.Errorf("no series %s has the labels %v, for %s", selector[1], labels, query)
		}
	}
	return nil
}

var grafanaVariables = strings.NewReplacer("$__rate_interval", "5m", "$__range", "1h", "$gateways", ".*")

func dashboardQueries(t *testing.T) (queries []promRule) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []promRule
		}
	}
	fixture.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile(rig.Repository("monitoring", "dashboard.json"))), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, promRule{Title: panel.Title, Expr: grafanaVariables.Replace(target.Expr)})
		}
	}
	fixture.Equal(t, "the dashboard has queries", len(queries) > 0, true)
	return queries
}

func alertQueries(t *testing.T) []promRule {
	var rules promRules
	fixture.NoError(t, yaml.Unmarshal(fixture.Must(os.ReadFile(rig.Repository("monitoring", "alerts.yaml"))), &rules))
	return rules.Groups[0].Rules
}

func TestMetricsOfAKnownScene(t *testing.T) {
	t.Parallel()
	chosen := settings{"retry-on-upstream-transient-failures": "true", "retry-attempts": "2", "stream-idle-timeout": "soon"}
	in := cluster.Install(t, rig.Options{Settings: chosen, Empty: true, GatewayAPI: true, Ingresses: true})
	const limitMiB = 999 // No other gateway's.
	rig.NewCgroup(t, limitMiB)
	in.Controller, in.Gateway = in.StartController(), in.LaunchGateway(rig.GatewayOptions{MemoryMiB: limitMiB})
	in.Gateway.AwaitHealthy()
	in.Gateway.SetReady(true)
	var deliveries atomic.Int64
	pod := in.NewPod(t, func(_ http.ResponseWriter, r *http.Request) {
		if deliveries.Add(1)%2 == 1 || r.URL.Path == "/broken" {
			rig.Reset(r)
		}
	})
	in.Expose("flaky-1", pod.IP)
	certificate, flaky := fixture.NewCertificate(in.Host("flaky")), in.Route("flaky", in.To("flaky-1"))
	flaky.Spec.TLS = in.TLS("flaky", in.Host("flaky"))
	in.Apply(in.Secret("flaky", certificate))
	in.Revision("second-1")
	in.Serve(flaky, in.Route("second", in.To("second-1")))
	stuck := in.Route("stuck", in.To("absent"))
	in.Apply(stuck, in.HTTPRoute("whole", "rules: [{backendRefs: [{name: second-1, port: 80}]}]"), in.HTTPRoute("stuck", "rules: [{backendRefs: [{name: absent, port: 80}]}]"))
	in.AwaitStatus(stuck, corev1.ConditionUnknown, "ServiceMissing")
	for range 3 {
		in.Gateway.Expect(request{Host: in.Host("flaky")}, http.StatusOK)
	}
	in.Gateway.Expect(request{Host: in.Host("flaky"), Path: "/broken"}, http.StatusServiceUnavailable)

	// A stream that an HTTP proxy has forwarded is refused at once.
	proxied := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-proto", "http")
	fixture.Must(in.NewHost(t).AskForKey(proxied, in.XDSAddress(), "any"))

	// Nothing listens where one issuer is said to be. The other goes down, and so does the authorizer.
	authorizer := in.NewPlainPod(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-User", "ann") })
	nowhere, authority := in.NewAddress(), fixture.NewCertificate("authority")
	issuer := startKeyServer(t, in, "login", authority)
	trust(in, authority)
	maps.Copy(chosen, settings{
		"extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http", "extauthz-upstream-headers": "X-User",
		"jwt-issuers": issuer.entry("login") + fmt.Sprintf("- {name: lost, issuer: 'http://%s'}", nowhere),
	})
	in.Configure(chosen)
	fixture.Becomes(t, "the user", func() string { return in.Gateway.Try(request{Host: in.Host("second")}).Echo().Header.Get("X-User") }, "ann")
	authorizer.Kill()
	in.Gateway.Await(request{Host: in.Host("second")}, http.StatusServiceUnavailable)
	in.Controller.AwaitLog(t, "An issuer has given its keys")
	issuer.down.Store(true)
	awaitFailing(t, in.Controller, "login unreachable true; lost unreachable false; ")

	in.Apply(in.IngressTo("whole", "whole.test", "/", "flaky-1"), in.IngressTo("stuck", "stuck-too.test", "/", "absent"))
	backend := fmt.Sprintf(`envoy_cluster_name="%s/flaky-1"`, in.Namespace)
	var s promScrape
	fixture.Eventually(t, func() error {
		s = scrapeMetrics(in)
		return errors.Join(
			fixture.Differs("all Ingresses", s.sum("kourier_ingresses"), 3),
			fixture.Differs("Ready Ingresses", s.sum("kourier_ingresses", `ready="True"`), 2),
			fixture.Differs("stuck Ingresses", s.sum("kourier_ingresses", `ready="Unknown"`, `reason="ServiceMissing"`), 1),
			fixture.Differs("all routes and Kubernetes' Ingresses", s.sum("kourier_routes")+s.sum("kourier_kubernetes_ingresses"), 4),
			fixture.Differs("stuck routes", s.sum("kourier_routes", `reason="ServiceMissing"`), 1),
			fixture.Differs("times to Ready", s.sum("kourier_ingress_ready_duration_seconds_count"), 2),
			fixture.Differs("gateways", s.sum("kourier_gateways"), 1),
			fixture.Differs("ready gateways", s.sum("kourier_ready_gateways"), 1),
			fixture.Differs("strangers", s.sum("kourier_xds_strangers"), 1),
			fixture.Differs("rejections", s.sum("kourier_xds_rejections_total"), 0),
			fixture.Differs("invalid settings", s.sum("kourier_invalid_settings"), 1),
			fixture.Differs("the expiry", s.sum("kourier_certificate_expiry_seconds"), float64(certificate.Leaf.NotAfter.Unix())),
			fixture.Differs("both Ingresses were probed", s.sum("kourier_probes_total", `passed="true"`) >= 2, true),
			fixture.Differs("the certificate was pushed", s.sum("kourier_xds_pushes_total", `kind="secret"`) > 0, true),
			fixture.Differs("changes were acknowledged", s.sum("kourier_xds_ack_duration_seconds_count") > 0, true),
			fixture.Differs("retries", s.sum("envoy_cluster_upstream_rq_retry", backend), 3+2),
			fixture.Differs("requests saved", s.sum("envoy_cluster_upstream_rq_retry_success", backend), 3),
			fixture.Differs("requests lost", s.sum("envoy_cluster_upstream_rq_retry_limit_exceeded", backend), 1),
		)
	})
	// TestQueriesFindTheTenantInTrouble runs the others.
	for _, query := range slices.DeleteFunc(slices.Concat(dashboardQueries(t), alertQueries(t)), promRule.isByService) {
		if err := s.answers(query.Expr); err != nil {
			t.Error(err)
		}
	}

	in.Delete(stuck, flaky)
	in.Configure(nil)
	in.Gateway.Stop()
	fixture.Eventually(t, func() error {
		s = scrapeMetrics(in)
		return errors.Join(
			fixture.Differs("all Ingresses", s.sum("kourier_ingresses"), 1),
			fixture.Differs("gateways", s.sum("kourier_gateways"), 0),
			fixture.Differs("invalid settings", s.sum("kourier_invalid_settings"), 0),
			fixture.Differs("the expiry", s.sum("kourier_certificate_expiry_seconds"), 0),
		)
	})
}

func TestMonitoringPassesPromtool(t *testing.T) {
	t.Parallel()
	// promtool parses the dashboard's queries once they are recording rules.
	queries := dashboardQueries(t)
	for i, query := range queries {
		queries[i] = promRule{Record: fmt.Sprint("query", i), Expr: query.Expr}
	}
	recorded := filepath.Join(t.TempDir(), "dashboard.yaml")
	fixture.NoError(t, os.WriteFile(recorded, fixture.Must(yaml.Marshal(promRules{Groups: []promGroup{{Name: "dashboard", Rules: queries}}})), 0o600))

	promtool(t, "check", "rules", rig.Repository("monitoring", "alerts.yaml"), recorded)
	promtool(t, "test", "rules", rig.Repository("monitoring", "alerts_test.yaml"))
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command(rig.Tool("promtool"), args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}
