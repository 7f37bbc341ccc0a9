package release

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// chartsOwn matches all that the chart may have otherwise than the manifests.
var chartsOwn = regexp.MustCompile(`checksum/bootstrap: .*|  annotations:\n    helm.sh/resource-policy: keep\n`)

func TestChartMakesTheSameObjectsAsTheManifests(t *testing.T) {
	t.Parallel()
	for source, values := range map[string]string{"config": "", "overlays/mutual-tls": "mutualTLS: {enabled: true}"} {
		want := parse(t, strings.ReplaceAll(run(t, "kubectl kustomize "+rig.Repository(source)), placeholder, imageName))
		if source == "config" { // The Kustomization lists its files, and could miss one.
			fixture.Equal(t, "the number of objects in config", len(want), len(parse(t, read(released("kourier.yaml")))))
		}
		got := render(t, values)
		fixture.Equal(t, "the number of the chart's objects", len(got), len(want))
		for key := range want {
			lines := func(all objects) []string { return strings.Split(chartsOwn.ReplaceAllString(all[key], ""), "\n") }
			if diff := cmp.Diff(lines(want), lines(got)); diff != "" {
				t.Errorf("%s differs; see chart/values.yaml and chart/templates (-%s +chart):\n%s", key, source, diff)
			}
		}
	}
}

func TestChartAddsTheGatewayAPIAsItsManifestDoes(t *testing.T) {
	t.Parallel()
	const on = "gatewayAPI: {enabled: true}\n"
	want, without, with := parse(t, read(released("kourier-gateway-api.yaml"))), render(t, ""), render(t, on)
	fixture.Equal(t, "the number of added objects", len(with)-len(without), len(want))
	for key := range want {
		fixture.Equal(t, key, with[key], want[key])
	}
	fixture.Equal(t, "the switch", get[corev1.ConfigMap](t, with, "ConfigMap/config-kourier").Data["enable-gateway-api"], "true")

	second := render(t, "gatewayAPI: {enabled: true, listeners: [{name: own, protocol: HTTP, port: 80}]}\ningressClass: b.example.com\ncontroller: {namespace: b}")
	gateway := get[gatewayv1.Gateway](t, second, "Gateway/kourier")
	fixture.Equal(t, "the listeners", len(gateway.Spec.Listeners), 1)
	class := get[gatewayv1.GatewayClass](t, second, "GatewayClass/"+string(gateway.Spec.GatewayClassName))
	fixture.Equal(t, "the controller", class.Spec.ControllerName, gatewayapi.Controller(config.Environment{IngressClass: "b.example.com"}))
}

func TestChartAddsIngressesAsTheirManifestDoes(t *testing.T) {
	t.Parallel()
	want, without, with := parse(t, read(released("kourier-ingress.yaml"))), render(t, ""), render(t, "ingress: {enabled: true}")
	fixture.Equal(t, "the number of added objects", len(with)-len(without), len(want))
	for key := range want {
		fixture.Equal(t, key, with[key], want[key])
	}
	fixture.Equal(t, "the switch", get[corev1.ConfigMap](t, with, "ConfigMap/config-kourier").Data[config.IngressKey], "true")

	second := render(t, "ingress: {enabled: true, default: true}\ningressClass: b.example.com\ncontroller: {namespace: b}")
	class := get[networkingv1.IngressClass](t, second, "IngressClass/kourier-b")
	fixture.Equal(t, "the controller", class.Spec.Controller, kubeingress.Controller(config.Environment{IngressClass: "b.example.com"}))
	fixture.Equal(t, "it is the default", class.Annotations[networkingv1.AnnotationIsDefaultIngressClass], "true")
}

func TestChartIsPackagedWithItsVersion(t *testing.T) {
	run(t, "helm lint --strict dist/kourier-chart.tgz")
	shown := run(t, "helm show chart dist/kourier-chart.tgz")
	fixture.Equal(t, "the chart's version", valueIn(shown, "\nversion"), "9.8.7")
	fixture.Equal(t, "the application's version", valueIn(shown, "appVersion"), version)
}

func TestChartLeavesNothingOfASecondInstallationToTheFirst(t *testing.T) {
	t.Parallel()
	const everything = "gatewayAPI: {enabled: true}\ningress: {enabled: true}\nmutualTLS: {enabled: true, certManager: {namespace: issuers}}\nmonitoring: {podMonitors: true, alerts: true, dashboard: true}\n"
	first, second := render(t, everything), render(t, everything+"controller: {namespace: b}\ngateway: {namespace: b-gateways}")
	fixture.Equal(t, "the number of objects", len(second), len(first))
	usualName := regexp.MustCompile(`(?m)(namespace|name): (knative-serving|kourier-system|cert-manager)$|['.](knative-serving|kourier-system)[',]|kourier-xds(-ca|-root|-issuer)?('|$)`)
	for key, text := range second {
		if namespace := get[metav1.PartialObjectMetadata](t, second, key).Namespace; first[key] != "" && namespace != "b" && namespace != "b-gateways" {
			t.Errorf("both have %s, in the namespace %q", key, namespace)
		}
		if found := usualName.FindString(text); found != "" {
			t.Errorf("the second's %s has %q", key, found)
		}
	}
}

func TestChartGivesPodsTheirValues(t *testing.T) {
	t.Parallel()
	const common = `{image: example.com/own:v2, resources: {requests: {memory: 1Gi}}, env: {DRAIN_NOTICE_SECONDS: 20},
		podAnnotations: {team: edge}, nodeSelector: {pool: edge}, tolerations: [{key: edge}], priorityClassName: high,
		affinity: {nodeAffinity: {}}, topologySpreadConstraints: [{topologyKey: zone}],
		podLabels: {tier: front}, imagePullPolicy: Always, dnsConfig: {searches: [corp]}, podSecurityContext: {fsGroup: 7},
		securityContext: {runAsUser: null, readOnlyRootFilesystem: false},
		extraVolumes: [{name: roots}], extraVolumeMounts: [{name: roots, mountPath: /roots}], extraContainers: [{name: shipper}]}`
	defaults := render(t, "")
	for section, deployment := range map[string]string{"controller": controllerName, "gateway": gatewayName} {
		want := podOf(t, defaults, deployment)
		container := &want.Spec.Containers[0]
		container.Image, container.Resources.Requests["memory"] = "example.com/own:v2", resource.MustParse("1Gi")
		container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "DRAIN_NOTICE_SECONDS" })
		container.Env = append(container.Env, corev1.EnvVar{Name: "DRAIN_NOTICE_SECONDS", Value: "20"})
		container.ImagePullPolicy, container.SecurityContext.RunAsUser, container.SecurityContext.ReadOnlyRootFilesystem = corev1.PullAlways, nil, new(false)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "roots", MountPath: "/roots"})
		want.Spec.Volumes, want.Spec.Containers = append(want.Spec.Volumes, corev1.Volume{Name: "roots"}), append(want.Spec.Containers, corev1.Container{Name: "shipper"})
		want.Spec.DNSConfig, want.Spec.SecurityContext = &corev1.PodDNSConfig{Searches: []string{"corp"}}, &corev1.PodSecurityContext{FSGroup: new(int64(7))}
		want.Annotations["team"], want.Labels["tier"] = "edge", "front"
		want.Spec.NodeSelector, want.Spec.Tolerations = map[string]string{"pool": "edge"}, []corev1.Toleration{{Key: "edge"}}
		want.Spec.PriorityClassName, want.Spec.Affinity = "high", &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}
		want.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: "zone"}}
		want.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "login"}}

		got := podOf(t, render(t, "imagePullSecrets: [{name: login}]\n"+section+": "+strings.ReplaceAll(common, "\t", " ")), deployment)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", section, diff)
		}
	}
}

func TestChartGivesOtherObjectsTheirValues(t *testing.T) {
	t.Parallel()
	all := render(t, `
config: {retry-max-body-bytes: 4194304, use-remote-address: true, tracing-sampling-rate: 0.25, service-access-log-template: "{{ knative-serving }}\n"}
controller: {replicas: 3}
gateway: {minReplicas: 4, maxReplicas: 40, createNamespace: false, service: {type: NodePort, annotations: {lb: inner}, externalTrafficPolicy: Local}}`)

	settings := maps.Clone(get[corev1.ConfigMap](t, all, "ConfigMap/config-kourier").Data)
	delete(settings, "_example")
	if diff := cmp.Diff(map[string]string{
		"retry-max-body-bytes": "4194304", "use-remote-address": "true", "tracing-sampling-rate": "0.25", "service-access-log-template": "{{ knative-serving }}\n",
	}, settings); diff != "" {
		t.Errorf("config-kourier (-want +got):\n%s", diff)
	}
	fixture.Equal(t, "the controllers", *get[appsv1.Deployment](t, all, "Deployment/"+controllerName).Spec.Replicas, 3)
	scale := get[autoscalingv2.HorizontalPodAutoscaler](t, all, "HorizontalPodAutoscaler/"+gatewayName).Spec
	fixture.Equal(t, "the gateways", [2]int32{*scale.MinReplicas, scale.MaxReplicas}, [2]int32{4, 40})
	fixture.Equal(t, "the namespace", all["Namespace/kourier-system"], "")
	for name, want := range map[string]string{"kourier": "NodePort/Local/inner", "kourier-internal": "//"} {
		service := get[corev1.Service](t, all, "Service/"+name)
		fixture.Equal(t, name, fmt.Sprintf("%s/%s/%s", service.Spec.Type, service.Spec.ExternalTrafficPolicy, service.Annotations["lb"]), want)
	}
}

func TestOnlyALoadBalancerIsLocalByDefault(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]corev1.ServiceExternalTrafficPolicy{"": "Local", "externalTrafficPolicy: Cluster": "Cluster", "type: NodePort": "", "type: ClusterIP": ""} {
		service := get[corev1.Service](t, render(t, "gateway: {service: {"+values+"}}"), "Service/kourier")
		fixture.Equal(t, "the policy with "+values, service.Spec.ExternalTrafficPolicy, want)
	}
}

func TestChartTakesSettingsAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	const values = `
config:
  certs-secret-name:
  extauthz-pack-as-byte: true
  listen-ip-addresses: [0.0.0.0, "::"]
  jwt-issuers: []
  policy-defaults:
  - set: {timeout: 1m}`
	configMap := render(t, values)["ConfigMap/config-kourier"]
	run(t, "kourier check "+file(t, configMap))
	settings := get[corev1.ConfigMap](t, parse(t, configMap), "ConfigMap/config-kourier").Data
	delete(settings, "_example")
	if diff := cmp.Diff(map[string]string{
		"extauthz-pack-as-byte": "true", "listen-ip-addresses": "0.0.0.0, ::", "jwt-issuers": "", "policy-defaults": "- set:\n    timeout: 1m",
	}, settings); diff != "" {
		t.Errorf("config-kourier (-want +got):\n%s", diff)
	}
}

func TestChartGivesEnvoyAWorkerForEachCPU(t *testing.T) {
	t.Parallel()
	for resources, want := range map[string]string{
		"limits: {cpu: 8}": "8", "limits: {cpu: 1.5}": "2", "limits: {cpu: 500m}": "1", "limits: {cpu: 3000m}": "3",
		"limits: {cpu: null}, requests: {cpu: '4'}": "4",
	} {
		args := podOf(t, render(t, "gateway: {resources: {"+resources+"}}"), gatewayName).Spec.Containers[0].Args
		fixture.Equal(t, resources, args[slices.Index(args, "--concurrency")+1], want)
	}
}

func TestChartNamesABadValue(t *testing.T) {
	t.Parallel()
	for values, cause := range map[string]string{
		"gateway: {replicas: 3}":                                                           "'replicas' not allowed",
		"gateway: {namespace: Edge}":                                                       "/gateway/namespace",
		"gateway: {minReplicas: 11}":                                                       "more than gateway.maxReplicas",
		"gateway: {resources: {limits: {memory: null}}}":                                   "missing property 'memory'",
		"gateway: {resources: {limits: {cpu: lots}}}":                                      "/gateway/resources/limits/cpu",
		"gateway: {service: {type: ClusterIP, externalTrafficPolicy: Local}}":              "needs the type LoadBalancer or NodePort",
		"gateway: {service: {type: NodePort, loadBalancerSourceRanges: [192.0.2.0/24]}}":   "loadBalancerSourceRanges needs the type LoadBalancer",
		"gateway: {service: {type: ClusterIP, nodePorts: {https: 30443}}}":                 "nodePorts.https needs the type",
		"gateway: {podLabels: {app: edge}}":                                                "the label app cannot be set",
		"controller: {networkPolicy: null}":                                                "missing property 'networkPolicy'",
		"gateway: {service: {externalTrafficPolicy: Cluster, healthCheckNodePort: 30999}}": "needs the externalTrafficPolicy Local",
		"commonLabels: {app: edge}":                                                        "the label app cannot be set",
		"controller: {image: ''}":                                                          "controller.image is empty",
		"controller: {env: {KOURIER_INGRESS_CLASS: b}}":                                    "set ingressClass",
		"config: {retry-atempts: 3}":                                                       "config.retry-atempts is not a key",
		"config: {cipher-suites: {a: b}}":                                                  "/config/cipher-suites",
		"controller: {env: {KOURIER_GATEWAY_NAMESPACE: b}}":                                "set gateway.namespace",
	} {
		refused(t, templateCommand(t, values), cause)
	}
}
