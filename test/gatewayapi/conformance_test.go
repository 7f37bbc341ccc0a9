// Package gatewayapi runs the Gateway API's conformance suite, unmodified, against the built binary.
package gatewayapi

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/gateway-api/conformance"
	confv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/gateway-api/pkg/features"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/node"
	"github.com/kourier/kourier/test/rig"
)

// suiteVariable makes this program the suite itself. Only from outside can its results be counted.
const suiteVariable = "KOURIER_GATEWAY_API_SUITE"

// leastExtended is how many of the suite's extended features must pass.
const leastExtended = 30

var cluster *rig.Cluster

func TestMain(m *testing.M) {
	if os.Getenv(suiteVariable) != "" {
		testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "GatewayAPI", F: conformance.RunConformance}}, nil, nil)
	}
	rig.Main(m, &cluster, func() error {
		return node.BuildTool(rig.Repository(), "sigs.k8s.io/gateway-api/conformance/echo-basic")
	})
}

// The suite takes its features from the GatewayClass, and runs every test that needs no others.
func TestConformance(t *testing.T) {
	pods := fixture.Must(node.Start(cluster, node.Options{Controllers: []string{"deployment", "replicaset", "garbagecollector"}, Balancers: true, IdleImages: []string{"coredns"}}))
	pods.ServeLogs(t)
	pods.ReportTo(t, suite.InfrastructureNamespace)
	in := cluster.Install(t, rig.Options{Sole: true, GatewayAPI: true})
	listGateway(t, in)

	report, output := runSuite(t, in.Class)
	passed := sets.New(features.SupportGateway, features.SupportReferenceGrant, features.SupportHTTPRoute, features.SupportGRPCRoute)
	core := passed.Len()
	fixture.Equal(t, "profiles", len(report.ProfileReports), 2)
	for _, profile := range report.ProfileReports {
		t.Logf("%s: core %+v, extended %+v", profile.Name, profile.Core.Statistics, profile.Extended.Statistics)
		fixture.Equal(t, "the core of "+profile.Name, profile.Core.Result, confv1.Success)
		fixture.Equal(t, "the extended features of "+profile.Name, profile.Extended.Result, confv1.Success)
		for _, name := range profile.Extended.SupportedFeatures {
			passed.Insert(features.FeatureName(name))
		}
	}
	if extended := passed.Len() - core; extended < leastExtended {
		t.Errorf("%d extended features pass, want %d", extended, leastExtended)
	}
	if strings.Contains(output, "--- PASS: GatewayAPI/"+tests.GRPCRouteNamedRule.ShortName) { // Its feature is in no profile.
		passed.Insert(features.SupportGRPCRouteNamedRouteRule)
	}
	listed := sets.New[features.FeatureName]()
	for _, feature := range rig.Current(in, fixture.GatewayClass(in.Class, "")).Status.SupportedFeatures {
		listed.Insert(features.FeatureName(feature.Name))
	}
	if odd := listed.SymmetricDifference(passed); odd.Len() > 0 {
		t.Errorf("the GatewayClass and the report differ in %v", sets.List(odd))
	}
}

// listGateway gives the rig's gateway a Pod, by which Kubernetes puts it in the EndpointSlices of each Gateway's Service.
func listGateway(t *testing.T, in *rig.Installation) {
	pod := in.GatewayNamespace.GatewayPod("gateway", "1500Mi")
	pod.Spec.NodeName = node.Name
	in.Apply(pod)
	pod = rig.Current(in, pod)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: in.Gateway.IP.String(), Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	fixture.Must(in.Kube.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))
}

func runSuite(t *testing.T, class string) (report confv1.ConformanceReport, output string) {
	// The suite's own waits are minutes, which a broken controller would have for each test.
	var waits []string
	for _, name := range []string{
		"GatewayMustHaveAddress", "GatewayMustHaveCondition", "GatewayStatusMustHaveListeners", "GatewayListenersMustHaveConditions", "GWCMustBeAccepted",
		"HTTPRouteMustNotHaveParents", "HTTPRouteMustHaveCondition", "RouteMustHaveParents", "LatestObservedGenerationSet",
		"ListenerSetMustHaveCondition", "ListenerSetListenersMustHaveConditions",
	} {
		waits = append(waits, name+":30")
	}
	path := filepath.Join(t.TempDir(), "report.yaml")
	var here *rig.Host
	process := here.Run(t, []string{suiteVariable + "=1", "KUBECONFIG=" + cluster.Kubeconfig(rig.AdminToken)}, fixture.Must(os.Executable()),
		"-gateway-class="+class, "-conformance-profiles=GATEWAY-HTTP,GATEWAY-GRPC", "-cleanup-base-resources=false",
		"-timeout-config-overrides=NamespacesMustBeReady:90;"+strings.Join(waits, ";"),
		"-report-output="+path, "-organization=kourier", "-project=kourier", "-url=https://example.com", "-version=test", "-contact=none",
		"-test.v", "-test.parallel=8", "-test.timeout=10m")
	<-process.Exited
	output = process.Log()
	if !regexp.MustCompile(`(?m)^PASS$`).MatchString(output) {
		t.Fatalf("the suite has failed:\n%s", output)
	}
	fixture.NoError(t, yaml.Unmarshal(fixture.Must(os.ReadFile(path)), &report))
	return report, output
}
