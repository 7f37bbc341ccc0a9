package controller

import (
	"hash/crc32"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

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
	reasonResolved = "ProblemsResolved"
)

// announcer decides which remarks are made, and when. Every replica follows them, so that a new leader has nothing to catch up on.
type announcer struct {
	*core
	settings *settings
	// minute is the last one whose remarks were repeated, in Unix time.
	minute int64
}

// update announces what is new of an Ingress.
func (a *announcer) update(name types.NamespacedName, problems []problem.Problem) {
	ing := a.index.ingresses[name]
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

	news := slices.DeleteFunc(slices.Clone(remarks), func(r source.Remark) bool { return slices.Contains(ing.remarks, r) })
	if len(problems) == 0 && slices.ContainsFunc(ing.remarks, func(r source.Remark) bool { return r.Warning }) {
		news = append(news, source.Remark{Reason: reasonResolved, Message: "the earlier warnings of Kourier no longer hold"})
	}
	// One that has a status when it is first seen is from before this replica's start, which must not flood the API server.
	predates := !ing.judged && a.statuses.PlaceOf(ing.object) != status.Undecided
	ing.judged, ing.remarks = true, remarks
	if !predates {
		a.announce(name, news)
	}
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
			a.announce(name, ing.remarks)
		}
	}
}

func (a *announcer) announce(name types.NamespacedName, remarks []source.Remark) {
	if len(remarks) > 0 {
		a.index.source.Announce(a.index.ingresses[name].object, remarks)
	}
}
