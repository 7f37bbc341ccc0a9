package release

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/test/fixture"
)

func TestChartGivesServicesTheirValues(t *testing.T) {
	t.Parallel()
	defaults, all := render(t, ""), render(t, `
gateway:
  namespace: default
  service:
    labels: {tier: front}
    loadBalancerIP: 192.0.2.7
    loadBalancerClass: example.com/metal
    loadBalancerSourceRanges: [198.51.100.0/24]
    allocateLoadBalancerNodePorts: false
    nodePorts: {http: 30080, https: "30443"}
    healthCheckNodePort: 30999
    externalIPs: [192.0.2.8]
    sessionAffinity: ClientIP
    ipFamilyPolicy: PreferDualStack
    ipFamilies: [IPv4]
  internalService: {annotations: {mesh: "off"}, trafficDistribution: PreferClose}`)

	public, local := get[corev1.Service](t, defaults, "Service/kourier"), get[corev1.Service](t, defaults, "Service/kourier-internal")
	spec := &public.Spec
	public.Labels["tier"], spec.LoadBalancerIP, spec.LoadBalancerClass = "front", "192.0.2.7", new("example.com/metal")
	spec.LoadBalancerSourceRanges, spec.AllocateLoadBalancerNodePorts = []string{"198.51.100.0/24"}, new(false)
	spec.Ports[0].NodePort, spec.Ports[1].NodePort, spec.HealthCheckNodePort = 30080, 30443, 30999
	spec.ExternalIPs, spec.SessionAffinity = []string{"192.0.2.8"}, corev1.ServiceAffinityClientIP
	spec.IPFamilyPolicy, spec.IPFamilies = new(corev1.IPFamilyPolicyPreferDualStack), []corev1.IPFamily{corev1.IPv4Protocol}
	local.Annotations, local.Spec.TrafficDistribution = map[string]string{"mesh": "off"}, new(corev1.ServiceTrafficDistributionPreferClose)
	for _, want := range []*corev1.Service{public, local} {
		want.Namespace = "default"
		if diff := cmp.Diff(want, get[corev1.Service](t, all, "Service/"+want.Name)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", want.Name, diff)
		}
		run(t, "kubectl create --dry-run=server -f "+file(t, all["Service/"+want.Name]))
	}
}

func TestGatewaysListenOnTheFamiliesOfTheirServices(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"gateway: {service: {ipFamilyPolicy: SingleStack}}":                               "",
		"gateway: {service: {ipFamilyPolicy: RequireDualStack}}":                          "0.0.0.0, ::",
		"gateway: {internalService: {ipFamilies: [IPv6]}}":                                "0.0.0.0, ::",
		"{gateway: {service: {ipFamilies: [IPv6]}}, config: {listen-ip-addresses: '::'}}": "::",
	} {
		fixture.Equal(t, values, get[corev1.ConfigMap](t, render(t, values), "ConfigMap/config-kourier").Data["listen-ip-addresses"], want)
	}
}

func TestChartLabelsEverything(t *testing.T) {
	t.Parallel()
	all := render(t, "commonLabels: {team: edge}\nmutualTLS: {enabled: true}\nmonitoring: {podMonitors: true, alerts: true, dashboard: true}")
	for key := range all {
		fixture.Equal(t, "the label of "+key, get[metav1.PartialObjectMetadata](t, all, key).Labels["team"], "edge")
	}
	for _, deployment := range []string{controllerName, gatewayName} {
		fixture.Equal(t, "the label of the pods of "+deployment, podOf(t, all, deployment).Labels["team"], "edge")
	}
}

func TestChartSetsHowPodsAreRun(t *testing.T) {
	t.Parallel()
	all := render(t, `
controller: {networkPolicy: false, serviceAccountAnnotations: {role: reader}, maxUnavailable: 0}
gateway: {labels: {tier: front}, annotations: {reload: auto}, maxUnavailable: 25%, targetCPUUtilization: 300, logLevel: debug, terminationGracePeriodSeconds: 3600}`)

	fixture.Equal(t, "the objects without the NetworkPolicy", len(all), len(render(t, ""))-1)
	fixture.Equal(t, "the account's annotation", get[corev1.ServiceAccount](t, all, "ServiceAccount/net-kourier").Annotations["role"], "reader")
	for name, want := range map[string]string{controllerName: "0", gatewayName: "25%"} {
		fixture.Equal(t, "the budget of "+name, get[policyv1.PodDisruptionBudget](t, all, "PodDisruptionBudget/"+name+"-pdb").Spec.MaxUnavailable.String(), want)
	}
	scale := get[autoscalingv2.HorizontalPodAutoscaler](t, all, "HorizontalPodAutoscaler/"+gatewayName)
	fixture.Equal(t, "the autoscaler's aim", *scale.Spec.Metrics[0].Resource.Target.AverageUtilization, 300)
	gateway := get[appsv1.Deployment](t, all, "Deployment/"+gatewayName)
	fixture.Equal(t, "the Deployment's label and annotation", gateway.Labels["tier"]+" "+gateway.Annotations["reload"], "front auto")
	pod := gateway.Spec.Template.Spec
	fixture.Equal(t, "the grace", *pod.TerminationGracePeriodSeconds, 3600)
	fixture.Equal(t, "the log's level", pod.Containers[0].Args[slices.Index(pod.Containers[0].Args, "--log-level")+1], "debug")
}
