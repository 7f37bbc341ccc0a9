package status

import (
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
)

// The reasons that neither the generator nor the tracker gives.
const (
	reasonProbing  = "Probing"
	reasonRejected = "UpdateRejected"
)

// probing is one target that the tracker is watching.
type probing struct {
	target    readiness.Target
	resources []xds.Key
	outdated  bool
	stop      func()
	// outcome is set from the tracker's goroutine.
	outcome atomic.Pointer[readiness.Outcome]
}

// Outdate says that what would prove an Ingress may have changed. It reports whether the Ingress is being probed.
func (r *Reporter) Outdate(name types.NamespacedName) bool {
	p := r.unsettled[name]
	if p == nil || p.probe == nil {
		return false
	}
	p.probe.outdated = true
	return true
}

// askProbes starts the probes if need be, and says what they wait for unless they have passed.
func (r *Reporter) askProbes(p *progress) (waiting Verdict, passed bool) {
	if p.probe == nil || p.probe.outdated {
		target, resources := r.Proof(p.name)
		if p.probe == nil || !p.probe.target.Equal(target) {
			p.stopProbing()
			p.probe = r.startProbing(p.name, target)
		}
		p.probe.resources, p.probe.outdated = resources, false
	}
	outcome := p.probe.outcome.Load()
	waiting = Verdict{Ready: corev1.ConditionUnknown, Reason: outcome.Reason, Message: outcome.Message, configured: true}
	if rejection, rejected := r.Rejection(p.probe.resources); rejected {
		waiting.Reason, waiting.Message = reasonRejected, rejection.String()
	}
	return waiting, outcome.Passed
}

func (r *Reporter) startProbing(name types.NamespacedName, target readiness.Target) *probing {
	started := &probing{target: target}
	started.outcome.Store(&readiness.Outcome{Reason: reasonProbing, Message: "waiting for the gateways to answer a probe"})
	started.stop = r.Watch(target, func(outcome readiness.Outcome) {
		started.outcome.Store(&outcome)
		r.Revisit(name)
	})
	return started
}

func (p *progress) stopProbing() {
	if p.probe != nil {
		p.probe.stop()
		p.probe = nil
	}
}
