package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// envoySettings is what a running gateway was started with.
type envoySettings struct {
	workers                int
	heapBytes, connections string
}

func settingsOf(t *testing.T, pod corev1.Pod) (settings envoySettings) {
	var info struct {
		Options struct {
			Concurrency int
			Bootstrap   string `json:"config_yaml"`
		} `json:"command_line_options"`
	}
	fixture.NoError(t, json.Unmarshal([]byte(nodes.Host(&pod).Fetch(rig.Admin, "/server_info")), &info))
	return envoySettings{info.Options.Concurrency, valueIn(info.Options.Bootstrap, "max_heap_size_bytes"), valueIn(info.Options.Bootstrap, "max_active_downstream_connections")}
}

// valueIn returns the rest of the first line with a key.
func valueIn(text, key string) string {
	_, rest, _ := strings.Cut(text, key+": ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestHelmUpgradeReplacesGatewaysOnlyForTheirBootstrap(t *testing.T) {
	t.Parallel()
	// The second name contains one that the chart replaces.
	in := expectInstallation(t, "rolled", "rolled-knative-serving", "rolled")
	const values = `
controller: {replicas: 1}
config: {disable-envoy-server-header: %t}
gateway: {minReplicas: 1, maxConnections: %d, statsAddress: "%s", resources: {limits: {cpu: 2500m, memory: 1Gi}}}`
	in.helmInstall(fmt.Sprintf(values, false, 50000, "0.0.0.0"))
	in.awaitReplicas(1, 1)
	hello, original := in.serve("hello"), in.pods(gatewayName)[0]
	fixture.Equal(t, "Envoy's settings", settingsOf(t, original), envoySettings{3, "1073741824", "50000"})
	load, client := in.load(hello), in.client()

	in.helmInstall(fmt.Sprintf(values, true, 50000, "0.0.0.0"))
	fixture.Becomes(t, "the server header", func() string { return client.Expect(hello, http.StatusOK).Header.Get("Server") }, "")
	in.awaitSettled(1, 1)
	fixture.Equal(t, "the gateway after a change of settings", in.pods(gatewayName)[0].Name, original.Name)

	in.helmInstall(fmt.Sprintf(values, true, 2000000, "::"))
	in.awaitSettled(1, 1)
	replacement := in.pods(gatewayName)[0]
	fixture.Equal(t, "Envoy's settings", settingsOf(t, replacement), envoySettings{3, "1073741824", "2000000"})
	if listeners := nodes.Host(&replacement).Fetch(rig.Admin, "/listeners"); !strings.Contains(listeners, "[::]:9000") {
		t.Errorf("the statistics are not on IPv6:\n%s", listeners)
	}
	load.Stop()
}

func TestHelmInstallsMutualTLSAndMonitoringInOneNamespace(t *testing.T) {
	t.Parallel()
	const namespace = fixture.Namespace("mutual")
	in := expectInstallation(t, string(namespace), string(namespace), "mutual")
	define(t, "prometheus-operator", "monitoring.coreos.com/v1", "podmonitors")
	define(t, "prometheus-operator", "monitoring.coreos.com/v1", "prometheusrules")
	run(t, "kubectl create namespace mutual")
	ca := fixture.NewCertificate("CA")
	fixture.NoError(t, errors.Join(
		cluster.Put(namespace.Secret("kourier-xds-server", ca.Issue(controllerName))),
		cluster.Put(namespace.Secret("kourier-xds-client", ca.Issue(gatewayName))),
		cluster.Put(namespace.ConfigMap("config-observability", map[string]string{"metrics-protocol": "prometheus"})),
	))
	in.helmInstall(`
controller: {replicas: 1}
gateway: {minReplicas: 1}
mutualTLS: {enabled: true, certManager: {enabled: false}}
monitoring: {podMonitors: true, alerts: true, dashboard: true, labels: {release: prometheus}}`)
	in.awaitReplicas(1, 1)
	in.serve("hello")
	if stats := nodes.Host(&in.pods(gatewayName)[0]).Fetch(rig.Admin, "/stats?filter=xds_cluster.ssl.handshake"); !strings.Contains(stats, "handshake: 1") {
		t.Errorf("xDS is not over TLS: %s", stats)
	}

	stored := parse(t, run(t, `for name in $(kubectl -n mutual get podmonitors,prometheusrules,configmaps -l release=prometheus -o name); do
		echo ---; kubectl -n mutual get $name -o yaml; done`))
	for deployment, metric := range map[string]string{controllerName: "kourier_gateways", gatewayName: "envoy_server_live"} {
		if page := scrape(t, get[podMonitor](t, stored, "PodMonitor/"+deployment)); !strings.Contains(page, metric) {
			t.Errorf("the PodMonitor of %s finds no %s in:\n%.500s", deployment, metric, page)
		}
	}
	type rules struct{ Spec json.RawMessage }
	alerts := parse(t, "kind: Alerts\nspec:\n  "+strings.ReplaceAll(read(rig.Repository("monitoring", "alerts.yaml")), "\n", "\n  "))
	fixture.Equal(t, "the alerts", string(get[rules](t, stored, "PrometheusRule/kourier").Spec), string(get[rules](t, alerts, "Alerts/").Spec))
	dashboard := get[corev1.ConfigMap](t, stored, "ConfigMap/kourier-dashboard")
	fixture.Equal(t, "the dashboard", dashboard.Data["kourier.json"], read(rig.Repository("monitoring", "dashboard.json")))
	fixture.Equal(t, "the label for Grafana", dashboard.Labels["grafana_dashboard"], "1")
}

type podMonitor struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct{ Port, Path string }
	}
}

// scrape fetches what Prometheus would for a monitor.
func scrape(t *testing.T, monitor *podMonitor) (page string) {
	selected := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&monitor.Spec.Selector)}
	for _, pod := range fixture.Must(cluster.Kube.CoreV1().Pods(monitor.Namespace).List(t.Context(), selected)).Items {
		for _, port := range pod.Spec.Containers[0].Ports {
			if endpoint := monitor.Spec.PodMetricsEndpoints[0]; port.Name == endpoint.Port {
				page += nodes.Host(&pod).Fetch(uint16(port.ContainerPort), endpoint.Path)
			}
		}
	}
	return page
}
