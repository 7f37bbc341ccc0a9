package controller

import (
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// update announces what is new of an Ingress.
func (a *announcer) update(ing *ingress, problems []problem.Problem, leads bool) {
	if !leads {
		ing.led, ing.remarks = false, nil
		return
	}
	var remarks []source.Remark
	for _, p := range problems {
		// What is missing usually comes in a moment. If it does not, the object is not Ready, and says why.
		if p.Reason.Severity() != problem.Missing {
			remarks = append(remarks, source.Remark{Warning: true, Reason: string(p.Reason), Message: p.Message})
		}
	}
	if enforced := policy.DescribeEnforced(&ing.object.ObjectMeta, a.settings.config); enforced != "" {
		remarks = append(remarks, source.Remark{Reason: reasonEnforced, Message: enforced})
	}

	told := ing.remarks
	if !ing.led {
		told = a.toldEarlier(ing.object, remarks)
	}
	ing.led, ing.remarks = true, remarks

	fresh := slices.DeleteFunc(slices.Clone(remarks), func(r source.Remark) bool { return slices.Contains(told, r) })
	var news []source.Remark
	for _, earlier := range told {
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
		a.index.source.Announce(ing.object, news)
	}
}

// toldEarlier goes by the recorded status for what an earlier leader has announced. So a restart floods nobody, and still
// tells of the warnings that came or went meanwhile. A status does not show what is enforced, which is left to repeat.
func (a *announcer) toldEarlier(ing *v1alpha1.Ingress, remarks []source.Remark) []source.Remark {
	if a.statuses.PlaceOf(ing) == status.Undecided {
		return nil
	}
	recorded := status.Read(&ing.Status)
	told := slices.DeleteFunc(slices.Clone(remarks), func(r source.Remark) bool {
		return r.Warning && !recorded.MayInclude(problem.Problem{Reason: problem.Reason(r.Reason), Message: r.Message})
	})
	anyHolds := slices.ContainsFunc(told, func(r source.Remark) bool { return r.Warning })
	if recorded.Reason != "" && recorded.Ready != corev1.ConditionUnknown && !anyHolds {
		told = append(told, source.Remark{Warning: true, Reason: recorded.Reason, Message: recorded.Message})
	}
	return told
}

// repeat makes the remarks again of the Ingresses whose minute has come. That goes by name and by the clock, so the
// work is spread evenly, and a restart or a new leader keeps to the same times.
func (a *announcer) repeat() {
	last, now := a.minute, time.Now().Unix()/60
	if a.minute = now; last == 0 || last == now {
		return
	}
	for name, ing := range a.index.ingresses {
		if len(ing.remarks) == 0 {
			continue
		}
		minutesAgo := (now + int64(crc32.ChecksumIEEE([]byte(name.String())))) % repeatMinutes
		if minutesAgo < now-last {
			a.index.source.Announce(ing.object, ing.remarks)
		}
	}
}
