package controller

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/internal/protocol"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
)

// The reasons that neither the generator nor the tracker gives.
const (
	reasonProbing  = "Probing"
	reasonRejected = "UpdateRejected"
)

type probe struct {
	target  readiness.Target
	outcome readiness.Outcome
	stop    func()
}

func (c *Controller) stopProbing(ing *ingress) {
	if ing.probe != nil {
		ing.probe.stop()
		ing.probe = nil
		c.probing.Delete(ing)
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
			ServerName:  protocol.ProbeHost(h.Name, target.Hash),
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
