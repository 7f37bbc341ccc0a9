package controller

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/pkg/generator"
)

// verdict is what an Ingress's status should say.
type verdict struct {
	ready corev1.ConditionStatus
	// reason and message are a notice if the Ingress is ready.
	reason, message string
	// configured means that the routes are all there, whether or not they have been proved.
	configured bool
}

func (v verdict) orPending() verdict {
	if v.ready == "" {
		return verdict{ready: corev1.ConditionUnknown, reason: "Pending", message: "no status has been written for this generation"}
	}
	return v
}

// progress is how far the leader has come with an Ingress's current spec.
type progress struct {
	probe  *probe
	proved bool
	// waitingSince is when the recorded status began to be wrong, if it is.
	waitingSince time.Time
	timer        *time.Timer
	requested    *request
}

func (p *progress) stopTimer() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}

func (c *Controller) standDown(ing *ingress) {
	c.stopProbing(ing)
	ing.stopTimer()
	ing.progress = progress{}
}

func (c *Controller) judge(ing *ingress) {
	if c.holding.Has(ing) {
		return
	}
	if !c.source.Leads(ing.name) {
		c.standDown(ing)
		return
	}
	v, settled := c.verdictWithoutProbes(ing)
	if settled {
		c.stopProbing(ing)
		ing.proved = ing.proved && v.ready == corev1.ConditionTrue
	} else {
		v = c.verdictOfProbes(ing)
	}
	c.writeStatus(ing, v)
}

// verdictWithoutProbes returns false if only probes can tell.
func (c *Controller) verdictWithoutProbes(ing *ingress) (verdict, bool) {
	v := summarize(ing.served.Problems)
	// The recorded status is the durable cache. Endpoints that go later do not take Ready away.
	if v.ready != corev1.ConditionTrue || ing.proved || c.recordedReady(ing.object) {
		return v, true
	}
	if problems := c.endpointProblems(ing.served); len(problems) > 0 {
		v = summarize(problems)
		v.configured = v.ready == corev1.ConditionUnknown
		return v, true
	}
	if len(ing.served.Probes) == 0 {
		return summarize([]generator.Problem{{
			Reason: generator.ServiceMissing, Message: "the Ingress has only ACME challenges, and their solvers' Services or ports do not exist",
		}}), true
	}
	return verdict{}, false
}

// summarize gives the reason of the worst problem, and the messages of the first few that are as bad.
func summarize(problems []generator.Problem) verdict {
	if len(problems) == 0 {
		return verdict{ready: corev1.ConditionTrue, configured: true}
	}
	worst := slices.MaxFunc(problems, func(a, b generator.Problem) int { return int(a.Reason.Severity() - b.Reason.Severity()) })
	severity := worst.Reason.Severity()
	var messages []string
	for _, p := range problems {
		if p.Reason.Severity() == severity {
			messages = append(messages, p.Message)
		}
	}
	const shown = 3
	if len(messages) > shown {
		messages = append(messages[:shown], fmt.Sprintf("and at least %d more", len(messages)-shown))
	}
	return verdict{
		ready:      [...]corev1.ConditionStatus{generator.Notice: corev1.ConditionTrue, generator.Missing: corev1.ConditionUnknown, generator.Invalid: corev1.ConditionFalse}[severity],
		reason:     string(worst.Reason),
		message:    strings.Join(messages, "; "),
		configured: severity == generator.Notice,
	}
}
