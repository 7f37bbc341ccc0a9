package controller

import (
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/status"
)

// Tenants look at their Knative Services and DomainMappings, and Serving copies nothing there from an Ingress that is Ready.
// So its problems, and the rules that the operator enforces on it, are announced on those objects.

const (
	// repeatMinutes is how often a remark that still holds is made again. An API server keeps an Event for an hour by default.
	repeatMinutes = 50

	reasonEnforced = "PolicyEnforced"
	reasonLifted   = "PolicyLifted"
	reasonResolved = "ProblemResolved"
)

// announcer decides which remarks are made, and when.
type announcer struct {
	*core
	settings *settings
	// minute is the last one whose remarks were repeated, in Unix time.
	minute int64
}

// told is what the owner of an Ingress of either kind has been told, while this replica leads.
type told struct {
	led     bool
	remarks []source.Remark
}

// update announces what is new of a Knative Ingress.
func (a *announcer) update(ing *ingress, problems []problem.Problem, leads bool) {
	if !leads {
		ing.told = told{}
		return
	}
	// What is missing usually comes in a moment. If it does not, the object is not Ready, and says why.
	remarks := a.remarksOf(&ing.object.ObjectMeta, slices.DeleteFunc(problems, func(p problem.Problem) bool { return p.Reason.Severity() == problem.Missing }))
	if !ing.led {
		ing.remarks = a.toldEarlier(ing.object, remarks)
	}
	a.tell(ing.object, &ing.told, remarks)
}

// updateKubernetes is update for an Ingress whose status shows no problem, but only whether an earlier leader has judged it.
// If one has, all is left to repeat, so that a restart floods nobody.
func (a *announcer) updateKubernetes(ing *kubeIngress, problems []problem.Problem, judgedEarlier bool) {
	remarks := a.remarksOf(&ing.object.ObjectMeta, problems)
	if !ing.led && judgedEarlier {
		ing.remarks = remarks
	}
	a.tell(ing.object, &ing.told, remarks)
}

func (a *announcer) remarksOf(ing *metav1.ObjectMeta, problems []problem.Problem) (remarks []source.Remark) {
	for _, p := range problems {
		remarks = append(remarks, source.Remark{Warning: true, Reason: string(p.Reason), Message: p.Message})
	}
	if enforced := policy.DescribeEnforced(ing, a.settings.config); enforced != "" {
		remarks = append(remarks, source.Remark{Reason: reasonEnforced, Message: enforced})
	}
	return remarks
}

// tell announces the remarks that are new, and the end of those that no longer hold.
func (a *announcer) tell(ing metav1.Object, t *told, remarks []source.Remark) {
	before := t.remarks
	*t = told{true, remarks}
	fresh := slices.DeleteFunc(slices.Clone(remarks), func(r source.Remark) bool { return slices.Contains(before, r) })
	var news []source.Remark
	for _, earlier := range before {
		switch {
		case slices.Contains(remarks, earlier):
		case slices.ContainsFunc(fresh, func(r source.Remark) bool { return r.Reason == earlier.Reason }): // It may be the same, in other words.
		case earlier.Warning:
			news = append(news, source.Remark{Reason: reasonResolved, Message: "no longer true: " + earlier.Message})
		default:
			news = append(news, source.Remark{Reason: reasonLifted, Message: "the operator no longer enforces any annotation"})
		}
	}
	if news = append(news, fresh...); len(news) > 0 {
		a.index.source.Announce(ing, news)
	}
}

// toldEarlier goes by the recorded status for what an earlier leader has announced. So a restart floods nobody, and still
// tells of the warnings that came or went meanwhile. A status does not show what is enforced, which is left to repeat.
func (a *announcer) toldEarlier(ing *v1alpha1.Ingress, remarks []source.Remark) []source.Remark {
	if a.statuses.PlaceOf(ing) == status.Undecided {
		return nil
	}
	recorded := status.Read(&ing.Status)
	earlier := slices.DeleteFunc(slices.Clone(remarks), func(r source.Remark) bool {
		return r.Warning && !recorded.MayInclude(problem.Problem{Reason: problem.Reason(r.Reason), Message: r.Message})
	})
	anyHolds := slices.ContainsFunc(earlier, func(r source.Remark) bool { return r.Warning })
	if recorded.Reason != "" && recorded.Ready != corev1.ConditionUnknown && !anyHolds {
		earlier = append(earlier, source.Remark{Warning: true, Reason: recorded.Reason, Message: recorded.Message})
	}
	return earlier
}

// repeat makes the remarks again of the Ingresses whose minute has come. That goes by name and by the clock, so the
// work is spread evenly, and a restart or a new leader keeps to the same times.
func (a *announcer) repeat() {
	last, now := a.minute, time.Now().Unix()/60
	if a.minute = now; last == 0 || last == now {
		return
	}
	repeat := func(name types.NamespacedName, ing metav1.Object, remarks []source.Remark) {
		if len(remarks) > 0 && (now+int64(crc32.ChecksumIEEE([]byte(name.String()))))%repeatMinutes < now-last {
			a.index.source.Announce(ing, remarks)
		}
	}
	for name, ing := range a.index.ingresses {
		repeat(name, ing.object, ing.remarks)
	}
	for name, ing := range a.index.kube.ingresses {
		repeat(name, ing.object, ing.remarks)
	}
}
