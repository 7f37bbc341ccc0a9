package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// The parts of a file for promtool test rules.
type (
	promTests struct {
		Interval string     `json:"evaluation_interval"`
		Tests    []promTest `json:"tests"`
	}
	promTest struct {
		Interval string       `json:"interval"`
		Input    []promSeries `json:"input_series"`
		Queries  []promQuery  `json:"promql_expr_test"`
	}
	promSeries struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	promQuery struct {
		Expr string       `json:"expr"`
		At   string       `json:"eval_time"`
		Want []promSample `json:"exp_samples"`
	}
	promSample struct {
		Labels string  `json:"labels"`
		Value  float64 `json:"value"`
	}
)

func (r promRule) isByService() bool { return strings.Contains(r.Expr, "by (ingress") }

// documentedQueries are the paragraphs of the page's PromQL, each of which starts with its title.
func documentedQueries() (queries []promRule) {
	page := string(fixture.Must(os.ReadFile(rig.Repository("docs", "monitoring.md"))))
	for _, block := range regexp.MustCompile("(?s)```promql\n(.*?)```").FindAllStringSubmatch(page, -1) {
		for paragraph := range strings.SplitSeq(block[1], "\n\n") {
			title, expr, _ := strings.Cut(paragraph, "\n")
			queries = append(queries, promRule{Title: strings.TrimPrefix(title, "# "), Expr: expr})
		}
	}
	return queries
}

// history makes two scrapes the samples of each series.
func history(first, second promScrape) (all []promSeries) {
	values := map[string]string{}
	for _, line := range slices.Concat(first, second) {
		if series, value, found := strings.Cut(line, "} "); found && strings.HasPrefix(line, "envoy_") {
			values[series+"}"] += value + " "
		}
	}
	for series, samples := range values {
		all = append(all, promSeries{series, strings.TrimSpace(samples)})
	}
	return all
}

// serveTenants serves a healthy tenant and one for each kind of trouble. It returns a round of traffic to them all.
func serveTenants(t *testing.T, in *rig.Installation) (round func()) {
	var deliveries atomic.Int64
	grpcStatus := func(status string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", status)
			w.(http.Flusher).Flush()
			if r.URL.Path == "/watch" {
				<-r.Context().Done()
			}
		}
	}
	apps := map[string]http.HandlerFunc{
		"healthy": grpcStatus("0"), "failing-grpc": grpcStatus("2"), "not-found-grpc": grpcStatus("5"), "broken": nil, "limited": nil, "guarded": nil,
		"failing": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		"strict":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
		"slow":    func(http.ResponseWriter, *http.Request) { time.Sleep(1100 * time.Millisecond) },
		"flaky": func(_ http.ResponseWriter, r *http.Request) {
			if deliveries.Add(1)%2 == 1 {
				rig.Reset(r)
			}
		},
	}
	policies := map[string]settings{"limited": {"rate-limit": "1/h"}, "guarded": {"allow-source-ranges": "192.0.2.0/24"}, "healthy": {"grpc-web": "true"}}
	for name, app := range apps {
		revision := name + "-00001"
		in.Apply(in.H2CService(revision), in.Slice(revision, in.NewPod(t, app).IP))
		in.Serve(annotate(in.Route(name, in.Path("", revision, 81)), policies[name]))
	}
	in.Delete(in.H2CService("broken-00001"))
	in.Gateway.Await(request{Host: in.Host("broken")}, http.StatusServiceUnavailable)

	call := headers{"Content-Type": "application/grpc"}
	return func() {
		g := in.Gateway
		g.Expect(request{Host: in.Host("slow")}, http.StatusOK)
		g.Expect(request{Host: in.Host("flaky")}, http.StatusOK)
		for range 100 {
			g.Expect(request{Host: in.Host("failing")}, http.StatusInternalServerError)
			g.Expect(request{Host: in.Host("strict")}, http.StatusForbidden)
			g.Expect(request{Host: in.Host("guarded")}, http.StatusForbidden)
			g.Expect(request{Host: "nobody.test"}, http.StatusNotFound)
			g.Try(request{Host: in.Host("limited")})
			for _, name := range []string{"healthy", "failing-grpc", "not-found-grpc", "broken", "limited", "guarded"} {
				g.Expect(request{Host: in.Host(name), Method: http.MethodPost, Headers: call, HTTP2: true}, http.StatusOK)
			}
			g.Expect(request{Host: in.Host("healthy"), Method: http.MethodPost, Headers: headers{"Content-Type": "application/grpc-web", "X-Grpc-Web": "1"}}, http.StatusOK)
		}
		abandonCall(t, g, in.Host("healthy"))
	}
}

// abandonCall leaves a gRPC stream that has begun, as a client that has seen enough does.
func abandonCall(t *testing.T, g *rig.Gateway, host string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req := fixture.Must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+g.At(rig.Public)+"/watch", http.NoBody))
	req.Host, req.Header = host, http.Header{"Content-Type": {"application/grpc"}}
	transport := &http.Transport{Protocols: &http.Protocols{}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	resp, err := transport.RoundTrip(req)
	fixture.NoError(t, err)
	_ = resp.Body.Close()
	fixture.Becomes(t, "open requests", func() int { return g.Stat(`^http\.ingress_http\.downstream_rq_active$`) }, 0)
}

func TestQueriesFindTheTenantInTrouble(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"retry-on-upstream-transient-failures": "true"}})
	round := serveTenants(t, in)
	round()
	first := scrapeMetrics(in)
	round()
	test := promTest{Interval: "15s", Input: history(first, scrapeMetrics(in))}

	culprits := map[string][]string{
		"Failing services": {"failing", "failing-grpc", "broken"}, "KourierServiceFailing": {"failing", "failing-grpc", "broken"},
		"Limited services": {"limited"}, "KourierServiceLimited": {"limited"},
		"Slowest services, 95th percentile": {"slow"},
		"Services that refuse callers":      {"guarded"},
		"Most retried services":             {"flaky"},
	}
	documented := documentedQueries()
	fixture.Equal(t, "queries in the docs", len(documented), 4)
	for _, query := range slices.Concat(documented, dashboardQueries(t), alertQueries(t)) {
		if !query.isByService() {
			continue
		}
		// The two scrapes are all that there is, so a rate over five minutes would be too low for the alerts.
		expr := strings.ReplaceAll(query.Expr, "[5m]", "[30s]")
		if strings.HasPrefix(query.Title, "Slowest") {
			expr = "topk(1, " + expr + ")"
		}
		asked := promQuery{Expr: "group by (ingress) (" + expr + ")", At: "15s"}
		for _, name := range culprits[query.Title] {
			asked.Want = append(asked.Want, promSample{fmt.Sprintf(`{ingress="%s/%s"}`, in.Namespace, name), 1})
		}
		fixture.Equal(t, query.Title+" has a culprit", len(asked.Want) > 0, true)
		test.Queries = append(test.Queries, asked)
	}
	file := filepath.Join(t.TempDir(), "tenants.yaml")
	fixture.NoError(t, os.WriteFile(file, fixture.Must(yaml.Marshal(promTests{test.Interval, []promTest{test}})), 0o600))
	promtool(t, "test", "rules", file)
}

func TestTheFirstScrapeHasEveryDuration(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{})
	hello(in)
	in.Gateway = in.LaunchGateway(rig.GatewayOptions{Workers: 2})
	in.Gateway.AwaitHealthy()
	backend := fmt.Sprintf(`envoy_cluster_name="%s/hello-1"`, in.Namespace)
	for range 3 {
		for range 100 {
			in.Gateway.Expect(request{Host: in.Host("hello"), Close: true}, http.StatusOK)
		}
		s := scrapeMetrics(in)
		fixture.Equal(t, "durations", s.sum("envoy_cluster_upstream_rq_time_count", backend), s.sum("envoy_cluster_upstream_rq_completed", backend))
		fixture.Equal(t, "requests were counted", s.sum("envoy_cluster_upstream_rq_completed", backend) >= 100, true)
	}
}

func TestFailuresNeedNotBeCounted(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"count-failed-requests": "false"}})
	hello(in)
	fixture.Equal(t, "the gateway has the logger", strings.Contains(in.Gateway.Fetch(rig.Admin, "/config_dump?resource=dynamic_listeners"), "access_loggers.stats"), false)
}

func TestCountsOfFailuresGoWhenTheyStop(t *testing.T) {
	t.Parallel()
	g := cluster.Install(t, rig.Options{}).Gateway
	g.Expect(request{Host: "nobody.test"}, http.StatusNotFound)
	counted := func() bool {
		return strings.Contains(g.Fetch(rig.Stats, "/stats/prometheus?filter=failed_requests"), `code="404"`)
	}
	fixture.Becomes(t, "the failure is counted", counted, true)
	scrapes := 0
	for scrapes < 100 && counted() {
		scrapes++
	}
	if scrapes < 25 || scrapes == 100 {
		t.Errorf("the count was there for %d scrapes", scrapes)
	}
}

func TestOddStatusesCannotUseUpTheCounts(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{})
	in.Expose("app-1", in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(fixture.Must(strconv.Atoi(r.URL.Path[1:])))
	}).IP)
	in.Serve(in.Route("odd", in.To("app-1")))
	for status := 400; status < 1000; status++ {
		in.Gateway.Try(request{Host: in.Host("odd"), Path: fmt.Sprint("/", status)})
	}
	series := func(metric string) string { return in.Gateway.Fetch(rig.Admin, "/stats/prometheus?filter="+metric) }
	fixture.Becomes(t, "the server errors", func() float64 { return scrapeMetrics(in).sum("envoy_kourier_server_errors") }, 500)
	fixture.Equal(t, "their series", strings.Count(series("server_errors"), "ingress="), 1)
	detailed := series("failed_requests")
	contains(t, detailed, `code="404"`, `code="418"`, `code="503"`, `code="4xx"`, `code="5xx"`)
	if count := strings.Count(detailed, "ingress="); count > 45 {
		t.Errorf("600 statuses have taken %d series", count)
	}
}
