package status

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/internal/problem"
)

// Verdict is the gist of a status.
type Verdict struct {
	Ready corev1.ConditionStatus
	// Reason and Message are a notice if the Ingress is Ready.
	Reason, Message string
	// configured means that the routes are all there, whether or not probes have proved them.
	configured bool
}

// IsReady reports whether the verdict is Ready.
func (v Verdict) IsReady() bool { return v.Ready == corev1.ConditionTrue }

func (v Verdict) String() string {
	text := "not Ready"
	if v.IsReady() {
		text = "Ready"
	}
	if v.Reason != "" {
		text += " (" + v.Reason + "): " + v.Message
	}
	return text
}

// MayInclude reports whether a verdict names a problem, or could have been made in spite of it: it shows only the first few of the worst.
func (v Verdict) MayInclude(p problem.Problem) bool {
	if v.Ready != readyFor[p.Reason.Severity()] {
		return p.Reason.Severity() == problem.Notice || v.Ready == corev1.ConditionFalse
	}
	return strings.Contains(v.Message, p.Message) || strings.Contains(v.Message, "; "+problem.AndMore)
}

// withoutProbes returns false if only probes can tell. With proved, they already have.
func withoutProbes(f Facts, proved bool) (Verdict, bool) {
	v := summarize(f.Served.Problems)
	switch {
	case !v.IsReady() || proved: // Endpoints that go later do not take Ready away.
		return v, true
	case len(f.EndpointProblems) > 0:
		v = summarize(f.EndpointProblems)
		v.configured = v.Ready == corev1.ConditionUnknown
		return v, true
	case len(f.Served.Probes) == 0:
		return summarize([]problem.Problem{{
			Reason: problem.ServiceMissing, Message: "the Ingress has only ACME challenges, and their solvers' Services or ports do not exist",
		}}), true
	default:
		return v, false
	}
}

var readyFor = map[problem.Severity]corev1.ConditionStatus{
	problem.Notice: corev1.ConditionTrue, problem.Missing: corev1.ConditionUnknown, problem.Invalid: corev1.ConditionFalse,
}

// summarize gives the reason of the worst problem, and the messages of the first few that are as bad.
func summarize(problems []problem.Problem) Verdict {
	if len(problems) == 0 {
		return Verdict{Ready: corev1.ConditionTrue, configured: true}
	}
	worst := slices.MaxFunc(problems, func(a, b problem.Problem) int { return int(a.Reason.Severity() - b.Reason.Severity()) })
	severity := worst.Reason.Severity()
	asBad := problem.Join(slices.DeleteFunc(slices.Clone(problems), func(p problem.Problem) bool { return p.Reason.Severity() != severity }))
	return Verdict{Ready: readyFor[severity], Reason: string(asBad.Reason), Message: asBad.Message, configured: severity == problem.Notice}
}
