// Package conformance runs Knative's ingress conformance suite, unmodified, against the built binary.
package conformance

import (
	"os"
	"regexp"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	knativetest "knative.dev/networking/test"
	"knative.dev/networking/test/conformance/ingress"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/node"
	"github.com/kourier/kourier/test/rig"
)

const (
	// suiteVariable makes this program the suite itself. Only from outside can its results be counted.
	suiteVariable = "KOURIER_CONFORMANCE_SUITE"
	// suiteSize is 22 stable tests, two beta and one alpha.
	suiteSize = 25
)

var (
	cluster *rig.Cluster
	// A cluster has one node, however often the test is repeated.
	startNode = sync.OnceValues(func() (*node.Node, error) { return node.Start(cluster, node.Options{}) })
	// The suite's own tests are indented once, and their subtests further.
	passedTest  = regexp.MustCompile(`(?m)^    --- PASS: `)
	skippedTest = regexp.MustCompile(`--- SKIP: \S+`)
	verdict     = regexp.MustCompile(`(?m)^PASS$`)
)

func TestMain(m *testing.M) {
	if os.Getenv(suiteVariable) != "" {
		testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "Knative", F: ingress.RunConformance}}, nil, nil)
	}
	rig.Main(m, &cluster, buildImages)
}

func TestConformance(t *testing.T) {
	if err := cluster.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: knativetest.ServingNamespace}}); err != nil {
		t.Fatal(err)
	}
	fixture.Must(startNode()).ReportTo(t, knativetest.ServingNamespace)
	for name, layout := range rig.Layouts() {
		t.Run(name, func(t *testing.T) {
			// The suite mostly waits, so the layouts run side by side. Only one can have the usual names.
			t.Parallel()
			in := cluster.Install(t, rig.Options{Layout: layout, Sole: layout == rig.Layout{}})
			in.GiveAddress(config.PublicService, in.PublicIP)

			output := runSuite(t, in.Class)
			passed, skipped := len(passedTest.FindAllString(output, -1)), skippedTest.FindAllString(output, -1)
			if passed != suiteSize || len(skipped) > 0 || !verdict.MatchString(output) {
				t.Fatalf("%d of %d passed, and %d were skipped:\n%s", passed, suiteSize, len(skipped), output)
			}
			t.Logf("%d of %d passed", passed, suiteSize)
		})
	}
}

func runSuite(t *testing.T, class string) string {
	var here *rig.Host
	suite := here.Run(t, []string{suiteVariable + "=1", "KO_DOCKER_REPO=" + registry}, fixture.Must(os.Executable()),
		"-enable-alpha", "-enable-beta", "-ingressClass="+class, "-kubeconfig="+cluster.Kubeconfig(rig.AdminToken),
		// Without a timeout it would poll a broken controller for ten minutes.
		"-test.v", "-test.parallel=32", "-test.timeout=4m")
	<-suite.Exited
	return suite.Log()
}
