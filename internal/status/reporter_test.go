package status

import (
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

// bench is a reporter with one Ingress, and all that is around them.
type bench struct {
	*Reporter
	t     *testing.T
	facts Facts
	name  types.NamespacedName

	hash                          string
	follower, contested, rejected bool
	// report is nil while nothing is probed.
	report         func(readiness.Outcome)
	proofs, probes int
	writes         []v1alpha1.IngressStatus
	revisits       atomic.Int32
}

func onBench(t *testing.T, test func(b *bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ing := fixture.Namespace("ns").Ingress("app")
		b := &bench{t: t, name: fixture.NameOf(ing), facts: Facts{Ingress: ing, Served: generator.Result{
			Hosts: []route.Host{{Name: "a"}, {Name: "b"}}, Probes: []probe.Request{{Host: "a"}},
		}}}
		b.Reporter = NewReporter(Options{
			Environment: config.Environment{GatewayNamespace: "system", ClusterDomain: "cluster.local"}, Writer: b, Metrics: metrics.Discard(),
			Proof: func(types.NamespacedName) (readiness.Target, []xds.Key) {
				b.proofs++
				return readiness.Target{Hash: b.hash}, nil
			},
			Watch: func(_ readiness.Target, report func(readiness.Outcome)) func() {
				b.probes++
				b.report = report
				return func() { b.report = nil }
			},
			Rejection: func([]xds.Key) (xds.Rejection, bool) { return xds.Rejection{Gateway: "one"}, b.rejected },
			Contested: func(string) bool { return b.contested },
			Revisit:   func(types.NamespacedName) { b.revisits.Add(1) },
		})
		test(b)
	})
}

func (b *bench) Leads(types.NamespacedName) bool { return !b.follower }

func (b *bench) WriteStatus(_ *v1alpha1.Ingress, written v1alpha1.IngressStatus) {
	b.writes = append(b.writes, written)
}

func (*bench) WriteAPIStatus(metav1.Object) {}

func (b *bench) judge() { b.Judge(b.name, b.facts) }

// elapse moves the bubble's clock, and judges again only if the reporter has asked for that.
func (b *bench) elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	if b.revisits.Swap(0) > 0 {
		b.judge()
	}
}

// store makes the one write that was asked for, which must start as wanted.
func (b *bench) store(want string) {
	b.t.Helper()
	if len(b.writes) != 1 || !strings.HasPrefix(Read(&b.writes[0]).String(), want) {
		b.t.Fatalf("the writes are %+v, want one that says %q", b.writes, want)
	}
	b.facts.Ingress = b.facts.Ingress.DeepCopy()
	b.facts.Ingress.Status, b.writes = b.writes[0], nil
	b.judge()
}

func (b *bench) wantNoWrite() {
	b.t.Helper()
	if len(b.writes) > 0 {
		b.t.Fatalf("the writes are %+v, want none", b.writes)
	}
}

func (b *bench) turnReady() {
	b.t.Helper()
	b.judge()
	b.report(readiness.Outcome{Passed: true})
	b.elapse(0)
	b.store("Ready")
}

func TestReadyCostsOneProbeAndOneWriteAndIsThenForgotten(t *testing.T) {
	onBench(t, func(b *bench) {
		b.judge()
		b.elapse(Patience / 2)
		b.wantNoWrite()
		b.turnReady()
		b.elapse(time.Hour)
		b.judge()
		b.wantNoWrite()
		if b.probes != 1 || b.proofs != 1 || b.report != nil || len(b.Unsettled()) > 0 {
			t.Errorf("%d probes from %d proofs, and %v is unsettled", b.probes, b.proofs, b.Unsettled())
		}
		if got := b.facts.Ingress.Status.Annotations[HostsAnnotation]; got != "a,b" || !b.facts.Ingress.IsReady() {
			t.Errorf("the status is %+v", b.facts.Ingress.Status)
		}
	})
}

func TestOnlyAWaitIsWrittenLate(t *testing.T) {
	having := func(reason problem.Reason) []problem.Problem { return []problem.Problem{{Reason: reason}} }
	for want, c := range map[string]struct {
		arrange func(b *bench)
		wait    time.Duration
	}{
		"not Ready (InvalidPath)":      {func(b *bench) { b.facts.Served.Problems = having(problem.InvalidPath) }, 0},
		"not Ready (ServiceMissing)":   {func(b *bench) { b.facts.Served.Problems = having(problem.ServiceMissing) }, Patience},
		"not Ready (NoReadyEndpoints)": {func(b *bench) { b.facts.EndpointProblems = having(problem.NoReadyEndpoints) }, Patience},
		"not Ready (UpdateRejected)":   {func(b *bench) { b.rejected = true }, Patience},
		"not Ready (Probing)":          {func(b *bench) { b.contested = true }, 0},
	} {
		onBench(t, func(b *bench) {
			c.arrange(b)
			b.judge()
			if c.wait > 0 {
				b.elapse(c.wait - time.Millisecond)
				b.wantNoWrite()
				b.elapse(time.Millisecond)
			}
			b.store(want)
			b.wantNoWrite()
		})
	}
}

func TestProbesStartAgainOnlyForAnotherTarget(t *testing.T) {
	onBench(t, func(b *bench) {
		if b.Outdate(b.name) {
			t.Error("an Ingress that was never judged is being probed")
		}
		b.judge()
		b.Outdate(b.name)
		b.judge()
		earlier := b.report

		b.hash = "next"
		b.Outdate(b.name)
		earlier(readiness.Outcome{Passed: true})
		b.elapse(0)
		b.wantNoWrite()
		if b.probes != 2 || b.proofs != 3 {
			t.Errorf("%d probes from %d proofs, want 2 from 3", b.probes, b.proofs)
		}
	})
}

func TestAWriteIsAskedForOnceUnlessTheLeaderChanges(t *testing.T) {
	onBench(t, func(b *bench) {
		b.contested = true
		b.judge()
		b.judge()
		b.ForgetWrites()
		b.judge()
		b.follower = true
		b.judge()
		if len(b.writes) != 2 || b.report != nil {
			t.Errorf("%d writes, want 2 and no probe left", len(b.writes))
		}
	})
}

func TestAWriteThatIsNoLongerTrueIsCancelled(t *testing.T) {
	onBench(t, func(b *bench) {
		b.turnReady()
		b.facts.Served.Problems = []problem.Problem{{Reason: problem.InvalidSecret}}
		b.judge()
		b.facts.Served.Problems = nil
		b.judge()
		if len(b.writes) != 2 || !reflect.DeepEqual(b.writes[1], b.facts.Ingress.Status) {
			t.Errorf("the writes are %+v", b.writes)
		}
	})
}

func TestWhichHostsAStatusProves(t *testing.T) {
	onBench(t, func(b *bench) {
		b.turnReady()
		ing, claims := b.facts.Ingress, []string{"a", "b", "c"}
		if got := b.ProofOfHosts(ing, claims).Hosts; !slices.Equal(got, claims) {
			t.Errorf("Ready proves %q", got)
		}
		ing.Generation++
		if got := b.ProofOfHosts(ing, claims).Hosts; !slices.Equal(got, claims[:2]) || b.Recorded(ing).Reason != "Pending" {
			t.Errorf("after an edit the status is %s, and proves %q", b.Recorded(ing), got)
		}
	})
}

func TestTheWorstProblemsAreShown(t *testing.T) {
	problems := []problem.Problem{{Reason: problem.ServiceMissing, Message: "milder"}}
	for _, message := range []string{"a", "b", "c", "d", "e"} {
		problems = append(problems, problem.Problem{Reason: problem.InvalidPath, Message: message})
	}
	if got, want := summarize(problems).String(), "not Ready (InvalidPath): a; b; c; and at least 2 more"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
