package release

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestManifestNamesImagesWithTheirRegistries(t *testing.T) {
	all := parse(t, read(released("kourier.yaml")))
	fixture.Equal(t, "the controller's image", podOf(t, all, controllerName).Spec.Containers[0].Image, imageName)
	_, err := name.NewTag(podOf(t, all, gatewayName).Spec.Containers[0].Image, name.StrictValidation)
	fixture.NoError(t, err)
}

func TestManifestHasAMeshPassXDSAsTCP(t *testing.T) {
	port := get[corev1.Service](t, parse(t, read(released("kourier.yaml"))), "Service/"+controllerName).Spec.Ports[0]
	protocol, _, _ := strings.Cut(port.Name, "-")
	fixture.Equal(t, "the port, and the protocols of its name and field", fmt.Sprint(port.Port, " ", protocol, " ", ptr.Deref(port.AppProtocol, "")), "18000 tcp tcp")
}

func TestManifestTiesTheGatewaysToTheirBootstrap(t *testing.T) {
	checksum := sha256.Sum256([]byte(read(rig.Repository("config", "200-bootstrap.yaml"))))
	fixture.Equal(t, "the checksum", podOf(t, parse(t, read(released("kourier.yaml"))), gatewayName).Annotations["checksum/bootstrap"], fmt.Sprintf("%x", checksum))
}

// The steps follow docs/install.md, and run its commands. Only one installation can have the usual names, so each builds on the last.
func TestLifeOfAnInstallation(t *testing.T) {
	t.Parallel()
	first := expectInstallation(t, "knative-serving", "kourier-system", config.DefaultIngressClass)
	run(t, "kubectl create namespace knative-serving; kubectl -n knative-serving create configmap config-network")
	run(t, "kubectl apply -f "+file(t, formerManifest(t)))
	run(t, documented(t, "patch configmap config-network"))
	run(t, `kubectl -n knative-serving patch configmap config-kourier -p '{"data": {"retry-attempts": "7"}}'`)
	first.awaitReplicas(2, 2)
	hello := first.serve("hello")
	load := first.load(hello)

	t.Log("An upgrade from the released commit")
	run(t, documented(t, "apply -f dist/kourier.yaml"))
	first.awaitReplicas(2, 2)
	first.serve("upgraded")
	fixture.Equal(t, "the patched key", run(t, "kubectl -n knative-serving get configmap config-kourier -o jsonpath={.data.retry-attempts}"), "7")

	t.Log("A second installation, under Pod Security")
	second := expectInstallation(t, "kourier-b", "kourier-b-gateways", "b.kourier.example.com")
	for _, namespace := range []string{second.system, second.gateways} {
		run(t, fmt.Sprintf("kubectl create namespace %[1]s; kubectl label namespace %[1]s pod-security.kubernetes.io/enforce=restricted", namespace))
		refused(t, "kubectl run plain --image=unused -n "+namespace, "violates PodSecurity")
	}
	install := documented(t, "helm install")
	refused(t, install+" --set ingressClass="+first.class, "the controller in knative-serving already serves the class")
	run(t, install)
	second.awaitReplicas(2, 2)
	other := second.serve("other")
	second.client().Expect(hello, http.StatusNotFound)
	first.client().Expect(other, http.StatusNotFound)
	fixture.Equal(t, "the second's gateways", second.connectedGateways(), 2)
	run(t, "helm uninstall kourier -n "+second.system)

	t.Log("Helm takes over the first, and finds its rights in place")
	run(t, "cp "+file(t, documented(t, "minReplicas"))+" values.yaml")
	run(t, documented(t, "helm upgrade --install")+" --take-ownership --force-conflicts")
	first.awaitReplicas(2, 3)
	first.serve("adopted")
	load.Stop()
}
