package release

import (
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func TestDefaultsSurviveNodeDrains(t *testing.T) {
	t.Parallel()
	in := expectInstallation(t, "drained", "drained-gateways", "drained")
	in.helmInstall(`
controller: &edge {nodeSelector: {pool: edge}, tolerations: [{key: edge, operator: Exists}]}
gateway: *edge`)
	expectOn := func(want string) {
		t.Helper()
		in.awaitReplicas(2, 2)
		for _, deployment := range []string{controllerName, gatewayName} {
			var used []string
			for _, pod := range in.pods(deployment) {
				if pod.DeletionTimestamp == nil {
					used = append(used, pod.Spec.NodeName)
				}
			}
			slices.Sort(used)
			fixture.Equal(t, "the nodes of "+deployment, strings.Join(used, " "), want)
		}
	}
	expectOn("edge-a edge-b")
	load := in.load(in.serve("hello"))

	run(t, "kubectl drain edge-a --timeout=1m")
	expectOn("edge-b edge-b")
	// Now only the budgets keep both replicas from going at once.
	run(t, "kubectl uncordon edge-a; kubectl drain edge-b --timeout=1m")
	expectOn("edge-a edge-a")
	in.serve("after")
	load.Stop()
}

// A scheduler spreads replicas over empty nodes unasked, so the drains cannot show that the manifests ask for it.
func TestManifestSpreadsReplicasOverNodes(t *testing.T) {
	all := parse(t, read(released("kourier.yaml")))
	for _, deployment := range []string{controllerName, gatewayName} {
		pod := podOf(t, all, deployment)
		spread := pod.Spec.TopologySpreadConstraints[0]
		fixture.Equal(t, "the topology", spread.TopologyKey, "kubernetes.io/hostname")
		fixture.Equal(t, "the Pods that count", spread.LabelSelector.MatchLabels["app"], pod.Labels["app"])
	}
}
