package release

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// knativeServing has the fields that bear on Kourier.
type knativeServing struct {
	Spec struct {
		Ingress struct {
			Kourier struct {
				Bootstrap string `json:"bootstrap-configmap"`
			}
		}
		Config    struct{ Kourier map[string]string }
		Registry  struct{ Override map[string]string }
		Workloads []struct {
			Name      string
			Replicas  int32
			Resources []struct {
				Container string
				Limits    corev1.ResourceList
			}
		}
		PodDisruptionBudgets []struct {
			Name         string
			MinAvailable intstr.IntOrString
		}
	}
}

// override does to a Deployment what the Operator does.
func (k *knativeServing) override(d *appsv1.Deployment) {
	container := &d.Spec.Template.Spec.Containers[0]
	container.Image = k.Spec.Registry.Override[d.Name+"/"+container.Name]
	for _, volume := range d.Spec.Template.Spec.Volumes {
		volume.ConfigMap.Name = k.Spec.Ingress.Kourier.Bootstrap
	}
	for _, workload := range k.Spec.Workloads {
		if workload.Name != d.Name {
			continue
		}
		d.Spec.Replicas = &workload.Replicas
		for _, resources := range workload.Resources {
			if resources.Container == container.Name {
				maps.Copy(container.Resources.Limits, resources.Limits)
			}
		}
	}
}

// The Operator itself does not run: its own definition checks the KnativeServing, and the test then plays its part.
// The released commit's manifests stand in for upstream's, whose gateway also starts Envoy with the bootstrap as it is.
func TestOperatorInstructions(t *testing.T) {
	t.Parallel()
	in := expectInstallation(t, "operated", "operated", "operated")
	move := strings.NewReplacer("knative-serving", in.system).Replace
	pasted := move(documented(t, "kind: KnativeServing"))
	define(t, "knative-operator", "operator.knative.dev/v1beta1", "knativeservings")
	run(t, "kubectl create namespace operated; kubectl apply --validate=strict -f "+file(t, pasted))
	additions := move(read(released("kourier-operator.yaml")))
	run(t, "kubectl apply -f "+file(t, additions))

	serving := get[knativeServing](t, parse(t, pasted), "KnativeServing/operated")
	operated := parse(t, strings.ReplaceAll(move(formerManifest(t)), "kourier-system", in.gateways))
	for key := range parse(t, additions) {
		if strings.HasPrefix(key, "ConfigMap/") && operated[key] != "" {
			t.Errorf("the Operator would revert %s", key)
		}
	}
	run(t, "kubectl apply -f "+file(t, strings.Join([]string{
		operated["ServiceAccount/net-kourier"], operated["Service/"+controllerName], operated["Service/kourier"], operated["Service/kourier-internal"],
		// Other tests have the usual names.
		strings.ReplaceAll(operated["ClusterRole/net-kourier"], "name: net-kourier", "name: operated"),
	}, "---\n")))
	run(t, "kubectl create clusterrolebinding operated --clusterrole=operated --serviceaccount=operated:net-kourier")
	fixture.NoError(t, cluster.Put(fixture.Namespace(in.system).ConfigMap(config.Name, serving.Spec.Config.Kourier)))
	for _, name := range []string{controllerName, gatewayName} {
		deployment := get[appsv1.Deployment](t, operated, "Deployment/"+name)
		serving.override(deployment)
		container := &deployment.Spec.Template.Spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: "KOURIER_INGRESS_CLASS", Value: in.class})
		fixture.NoError(t, cluster.Put(deployment))
	}
	in.awaitReplicas(2, 2)
	in.serve("hello")

	ours, gateway := parse(t, read(released("kourier.yaml"))), in.pods(gatewayName)[0].Spec.Containers[0]
	bootstrap := fixture.Must(cluster.Kube.CoreV1().ConfigMaps(in.gateways).Get(t.Context(), serving.Spec.Ingress.Kourier.Bootstrap, metav1.GetOptions{}))
	fixture.Equal(t, "the memory guard", valueIn(bootstrap.Data[bootstrapKey], "max_heap_size_bytes"), strconv.FormatInt(gateway.Resources.Limits.Memory().Value(), 10))
	fixture.Equal(t, "the gateway's image", gateway.Image, podOf(t, ours, gatewayName).Spec.Containers[0].Image)
	budget := serving.Spec.PodDisruptionBudgets[0]
	fixture.Equal(t, "the Pods of the budget", get[policyv1.PodDisruptionBudget](t, ours, "PodDisruptionBudget/"+budget.Name).Spec.Selector.MatchLabels["app"], gatewayName)
	fixture.Equal(t, "the gateways, of two, that must stay", fixture.Must(intstr.GetScaledValueFromIntOrPercent(&budget.MinAvailable, 2, true)), 1)
	for key := range serving.Spec.Config.Kourier {
		if valueIn(get[corev1.ConfigMap](t, ours, "ConfigMap/"+config.Name).Data["_example"], key) == "" {
			t.Errorf("%s is not a key of config-kourier", key)
		}
	}
}
