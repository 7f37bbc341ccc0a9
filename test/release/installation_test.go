package release

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/internal/debug"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/node"
	"github.com/kourier/kourier/test/rig"
)

const (
	// placeholder is what config/ calls the controller's image.
	placeholder = "ko://github.com/kourier/kourier/cmd/kourier"
	// formerImage stands for the controller of the released commit.
	formerImage = "registry.example.com/former:v0"
)

var (
	startNodes sync.Once
	nodes      *node.Node
)

// installation is a Kourier whose Deployments really run, as Pods on the stand-in nodes. Its methods fail the test on errors.
type installation struct {
	t                       *testing.T
	system, gateways, class string
}

// expectInstallation describes a Kourier that the test is about to install.
func expectInstallation(t *testing.T, system, gateways, class string) installation {
	startNodes.Do(func() {
		unpackEntrypoint(t, node.Program(imageName))
		fixture.NoError(t, errors.Join(
			os.Symlink(rig.Tool("envoy"), node.Program("envoy")),
			os.Symlink(rig.Repository("bin", "released", "kourier"), node.Program(formerImage)),
		))
		nodes = fixture.Must(node.Start(cluster, node.Options{
			Controllers: []string{"deployment", "replicaset", "horizontalpodautoscaling", "disruption", "garbagecollector"},
			Pool:        []*corev1.Node{machine("general"), edgeMachine("edge-a"), edgeMachine("edge-b")}, ServiceAccounts: true,
		}))
	})
	nodes.ReportTo(t, system, gateways)
	return installation{t: t, system: system, gateways: gateways, class: class}
}

func machine(name string) *corev1.Node {
	room := corev1.ResourceList{"cpu": resource.MustParse("64"), "memory": resource.MustParse("256Gi"), "pods": resource.MustParse("110")}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	}
}

// edgeMachine takes only Pods that ask for it, so that it can be drained while other tests run.
func edgeMachine(name string) *corev1.Node {
	edge := machine(name)
	edge.Labels["pool"] = "edge"
	edge.Spec.Taints = []corev1.Taint{{Key: "edge", Effect: corev1.TaintEffectNoSchedule}}
	return edge
}

// formerManifest returns the released commit's manifests.
func formerManifest(t *testing.T) string {
	manifest := run(t, "kubectl kustomize "+rig.Repository("bin", "released", "config"))
	return strings.ReplaceAll(manifest, placeholder, formerImage)
}

func (in installation) namespaceOf(deployment string) string {
	if deployment == gatewayName {
		return in.gateways
	}
	return in.system
}

// awaitReplicas waits until so many Pods of each Deployment are ready, all of its latest version. Others may still be stopping.
func (in installation) awaitReplicas(controllers, gateways int32) {
	in.t.Helper()
	for name, want := range map[string]int32{controllerName: controllers, gatewayName: gateways} {
		fixture.Eventually(in.t, func() error {
			d, err := cluster.Kube.AppsV1().Deployments(in.namespaceOf(name)).Get(in.t.Context(), name, metav1.GetOptions{})
			if s := d.Status; err == nil && (s.ObservedGeneration != d.Generation || s.Replicas != want || s.UpdatedReplicas != want || s.ReadyReplicas != want) {
				return fmt.Errorf("want %d ready in %s/%s, have %+v", want, d.Namespace, name, s)
			}
			return err
		})
	}
}

// pods returns a Deployment's Pods, with those that are stopping.
func (in installation) pods(deployment string) []corev1.Pod {
	return fixture.Must(cluster.Kube.CoreV1().Pods(in.namespaceOf(deployment)).List(in.t.Context(), metav1.ListOptions{LabelSelector: "app=" + deployment})).Items
}

// awaitSettled is awaitReplicas, and waits for the others to stop.
func (in installation) awaitSettled(controllers, gateways int32) {
	in.t.Helper()
	in.awaitReplicas(controllers, gateways)
	fixture.Becomes(in.t, "the number of Pods", func() int { return len(in.pods(controllerName)) + len(in.pods(gatewayName)) }, int(controllers+gateways))
}

// connectedGateways adds up what the controllers' kourier status says.
func (in installation) connectedGateways() (count int) {
	for _, pod := range in.pods(controllerName) {
		count += strings.Count(nodes.Host(&pod).Fetch(debug.DefaultPort, "/status"), `"envoyVersion"`)
	}
	return count
}

// client sends to the public Service.
func (in installation) client() *rig.Client {
	service := fixture.Must(cluster.Kube.CoreV1().Services(in.gateways).Get(in.t.Context(), config.PublicService, metav1.GetOptions{}))
	return rig.NewClient(in.t, netip.MustParseAddr(service.Spec.ClusterIP))
}

// serve makes an Ingress of the installation's class, and returns a request that it has answered.
func (in installation) serve(name string) rig.Request {
	in.t.Helper()
	app, pod := fixture.Namespace(in.system), cluster.NewPod(in.t, nil)
	ingress := app.Route(name, app.To(name))
	ingress.Annotations[networking.IngressClassAnnotationKey] = in.class
	fixture.NoError(in.t, errors.Join(cluster.Put(app.Service(name)), cluster.Put(app.Slice(name, pod.IP)), cluster.Put(ingress)))
	run(in.t, fmt.Sprintf("kubectl -n %s wait --for=condition=Ready --timeout=%s kingress/%s", app, fixture.Patience, name))

	// Go's client never retries a POST, and a new connection goes to whichever gateways the Service has now.
	request := rig.Request{Port: 80, Host: app.Host(name), Method: http.MethodPost, Close: true}
	fixture.Equal(in.t, "the pod that answers", in.client().Expect(request, http.StatusOK).Echo().Pod, pod.IP)
	return request
}

// load repeats a request, which must never fail.
func (in installation) load(request rig.Request) *rig.Load {
	in.t.Helper()
	client := in.client()
	return rig.StartLoad(in.t, 2, 25*time.Millisecond, func() error { return client.Try(request).Is(http.StatusOK) })
}

// helmInstall installs or upgrades the packaged chart.
func (in installation) helmInstall(values string) {
	in.t.Helper()
	run(in.t, fmt.Sprintf("helm upgrade --install kourier dist/kourier-chart.tgz -n %s --create-namespace --set gateway.namespace=%s,ingressClass=%s -f %s",
		in.system, in.gateways, in.class, file(in.t, values)))
}
