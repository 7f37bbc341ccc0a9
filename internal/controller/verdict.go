package controller

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/generator"
)

// The reasons that neither the generator nor the tracker gives.
const (
	reasonProbing  = "Probing"
	reasonRejected = "UpdateRejected"
)

// verdict is what an Ingress's status should say.
type verdict struct {
	ready corev1.ConditionStatus
	// reason and message are a notice if the Ingress is ready.
	reason, message string
	// configured means that the routes are all there, whether or not they have been proved.
	configured bool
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

type probe struct {
	target  readiness.Target
	outcome readiness.Outcome
	stop    func()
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

func (c *Controller) stopProbing(ing *ingress) {
	if ing.probe != nil {
		ing.probe.stop()
		ing.probe = nil
		c.probing.Delete(ing)
	}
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

func (c *Controller) verdictOfProbes(ing *ingress) verdict {
	target, resources := c.target(ing)
	if ing.probe == nil || !ing.probe.target.Equal(target) {
		c.startProbing(ing, target)
	}
	v := verdict{ready: corev1.ConditionUnknown, configured: true, reason: ing.probe.outcome.Reason, message: ing.probe.outcome.Message}
	if rejection, rejected := c.Store.Rejection(resources); rejected {
		v.reason, v.message = reasonRejected, rejection.String()
	} else if v.reason == "" {
		v.reason, v.message = reasonProbing, "waiting for the gateways to answer a probe"
	}
	return v
}

func (c *Controller) startProbing(ing *ingress, target readiness.Target) {
	c.stopProbing(ing)
	p := &probe{target: target}
	ing.probe = p
	c.probing.Insert(ing)
	p.stop = c.Prober.Watch(target, func(outcome readiness.Outcome) {
		c.post(func() {
			if ing.probe != p {
				return
			}
			if p.outcome, ing.proved = outcome, outcome.Passed; outcome.Passed {
				c.Metrics.Proved(time.Since(ing.edited))
			}
			c.unjudged.Insert(ing)
		})
	})
}

// target says what would prove an Ingress, and which resources that depends on.
func (c *Controller) target(ing *ingress) (readiness.Target, []xds.Key) {
	target := readiness.Target{Hash: ing.served.Hash, Probes: ing.served.Probes}
	var resources []xds.Key
	needs := func(name string, kinds ...xds.Kind) {
		target.Cues = append(target.Cues, name)
		for _, kind := range kinds {
			resources = append(resources, xds.Key{Kind: kind, Name: name})
		}
	}
	for _, name := range ing.tables {
		needs(name, xds.Table)
	}
	for _, b := range ing.served.Backends {
		needs(b.Name, xds.Cluster, xds.Endpoints)
	}
	for _, name := range ing.refers.secrets {
		needs(name.String(), xds.Secret)
	}

	for _, h := range ing.served.Hosts {
		if h.Certificate == nil {
			continue
		}
		handshake := readiness.Handshake{
			ServerName:  strings.Replace(h.Name, "*", "probe-"+target.Hash[:16], 1),
			Fingerprint: c.secrets.byName[h.Certificate.Secret].certificate.Fingerprint, // It may have been renewed since.
		}
		if handshake.Port = c.Environment.Ports.ProbeTLS; h.Public {
			target.Handshakes = append(target.Handshakes, handshake)
		}
		if handshake.Port = c.Environment.Ports.LocalTLS; h.Local {
			target.Handshakes = append(target.Handshakes, handshake)
		}
	}
	return target, resources
}
