package serving

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/node"
	"github.com/kourier/kourier/test/rig"
)

const (
	servingNamespace = "knative-serving"
	// activatorCount leaves one to take the requests of one that is killed.
	activatorCount = 2
)

// installServing applies Serving's own manifests, for the first test that asks. It does not wait for the programs.
// They run as the cluster's administrator, so Serving's roles are left out.
var installServing = sync.OnceValues(func() (*node.Node, error) {
	core := func(name string) string { return manifests("serving", "core", name) }
	if err := applyFiles(core("100-namespace.yaml"), manifests("networking"), manifests("caching"), core("300-resources"), core("configmaps")); err != nil {
		return nil, err
	}
	if err := errors.Join(
		configureServing("config-deployment", settings{"registries-skipping-tag-resolving": registry}),
		configureServing("config-network", settings{"autocreate-cluster-domain-claims": "true"}),
		configureServing("config-domain", settings{"example.com": ""}),
		// The shortest times that Serving accepts.
		configureServing("config-autoscaler", settings{"stable-window": "6s", "scale-to-zero-grace-period": "6s"}),
		applyFiles(core("webhooks"), core("deployments")),
		kubectl("scale", "--namespace", servingNamespace, "deployment/activator", fmt.Sprint("--replicas=", activatorCount)),
		// The garbage collector would find later kinds only after half a minute.
		kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all"),
	); err != nil {
		return nil, err
	}
	return node.Start(cluster, node.Options{Controllers: []string{"endpointslicemirroring", "deployment", "replicaset", "garbagecollector", "serviceaccount"}})
})

// awaitServing waits until Serving's programs are ready, and the API server can reach its webhook.
func (s *serving) awaitServing() {
	s.t.Helper()
	for _, program := range []string{"webhook", "controller", "autoscaler"} {
		s.awaitPods(servingNamespace, "app="+program, 1)
	}
	s.activators()
	fixture.Eventually(s.t, func() error {
		return s.applyRequest(s.serviceObject(service{Name: "trial"})).Param("dryRun", metav1.DryRunAll).Do(context.Background()).Error()
	})
}

// configureServing sets some keys in one of Serving's ConfigMaps.
func configureServing(name string, data settings) error {
	patch := fixture.Must(json.Marshal(corev1.ConfigMap{Data: data}))
	_, err := cluster.Kube.CoreV1().ConfigMaps(servingNamespace).Patch(context.Background(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func applyFiles(paths ...string) error {
	// The rig has made the Ingress's definition already, so that one conflicts.
	args := []string{"apply", "--server-side", "--force-conflicts", "--validate=false"}
	for _, path := range paths {
		// kubectl does not walk a folder through a link.
		args = append(args, "--filename", fixture.Must(filepath.EvalSymlinks(path)))
	}
	return kubectl(args...)
}

func kubectl(args ...string) error {
	_, err := kubectlOutput(args...)
	return err
}

func kubectlOutput(args ...string) (string, error) {
	cmd := exec.Command(rig.Tool("kubectl"), "--kubeconfig", cluster.Kubeconfig(rig.AdminToken), "--cache-dir", filepath.Join(rig.Scratch(), "kubectl"))
	cmd.Args = append(cmd.Args, args...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w\n%s", args[0], err, output)
	}
	return string(output), nil
}
