package controller

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/pkg/apis"

	"github.com/kourier/kourier/internal/kube"
	"github.com/kourier/kourier/pkg/config"
)

// patience is how long a wait lasts before it is written down. Most end sooner, and so cost one write.
const patience = 2 * time.Second

// request is a write that the source has been asked for.
type request struct {
	base    *v1alpha1.Ingress
	verdict verdict
	hosts   string
}

func (c *Controller) writeStatus(ing *ingress, v verdict) {
	urgent := c.hostsMisrecorded(ing)
	next := request{base: ing.object, verdict: v, hosts: strings.Join(ing.heldHosts(), ",")}
	recordedHosts, recorded := ing.object.Status.Annotations[hostsAnnotation]
	// An Ingress that upstream left Ready has no hosts recorded, and needs none until one is contested.
	hostsRight := recordedHosts == next.hosts || (!recorded && !urgent && v.ready == corev1.ConditionTrue)
	if hostsRight && c.recordedVerdict(ing.object) == v {
		c.withdraw(ing)
		ing.stopTimer()
		ing.waitingSince, ing.proved = time.Time{}, false
		return
	}
	if ing.requested != nil && *ing.requested == next {
		return
	}

	if v.ready == corev1.ConditionUnknown && !urgent {
		if ing.waitingSince.IsZero() {
			ing.waitingSince = time.Now()
		}
		if wait := time.Until(ing.waitingSince.Add(patience)); wait > 0 {
			c.withdraw(ing)
			c.revisit(ing, wait)
			return
		}
	}
	ing.requested = &next
	c.source.WriteStatus(ing.object, c.status(next))
}

// withdraw replaces a write that is no longer true, and that the source may still be retrying.
func (c *Controller) withdraw(ing *ingress) {
	if ing.requested != nil && ing.requested.base == ing.object {
		c.source.WriteStatus(ing.object, ing.object.Status)
	}
	ing.requested = nil
}

func (c *Controller) status(r request) v1alpha1.IngressStatus {
	old, v := &r.base.Status, r.verdict
	condition := func(kind apis.ConditionType, state corev1.ConditionStatus, explained bool) apis.Condition {
		next := apis.Condition{Type: kind, Status: state, LastTransitionTime: apis.VolatileTime{Inner: metav1.Now()}}
		if explained {
			next.Reason, next.Message = v.reason, v.message
		}
		if before := old.GetCondition(kind); before != nil && before.Status == state {
			next.LastTransitionTime = before.LastTransitionTime
		}
		return next
	}
	ready, configured := v.ready == corev1.ConditionTrue, v.ready
	if v.configured {
		configured = corev1.ConditionTrue
	}

	status := v1alpha1.IngressStatus{
		PublicLoadBalancer:  c.loadBalancer(config.PublicService),
		PrivateLoadBalancer: c.loadBalancer(config.LocalService),
	}
	status.ObservedGeneration = r.base.Generation
	status.Conditions = []apis.Condition{
		condition(v1alpha1.IngressConditionLoadBalancerReady, v.ready, !ready),
		condition(v1alpha1.IngressConditionNetworkConfigured, configured, ready || !v.configured),
		condition(v1alpha1.IngressConditionReady, v.ready, !ready),
	}
	status.Annotations = map[string]string{}
	maps.Copy(status.Annotations, old.Annotations)
	status.Annotations[hostsAnnotation] = r.hosts
	return status
}

func (c *Controller) loadBalancer(service string) *v1alpha1.LoadBalancerStatus {
	return &v1alpha1.LoadBalancerStatus{Ingress: []v1alpha1.LoadBalancerIngressStatus{{DomainInternal: c.Environment.GatewayHost(service)}}}
}

// recordedVerdict reads a status back. One that is of another generation or another gateway says nothing.
func (c *Controller) recordedVerdict(ing *v1alpha1.Ingress) verdict {
	status := &ing.Status
	names := func(balancer *v1alpha1.LoadBalancerStatus, service string) bool {
		return balancer != nil && len(balancer.Ingress) == 1 && balancer.Ingress[0].DomainInternal == c.Environment.GatewayHost(service)
	}
	if status.ObservedGeneration != ing.Generation ||
		!names(status.PublicLoadBalancer, config.PublicService) || !names(status.PrivateLoadBalancer, config.LocalService) {
		return verdict{}
	}
	state := kube.StateOf(status)
	configured := state.Ready == corev1.ConditionTrue || status.GetCondition(v1alpha1.IngressConditionNetworkConfigured).IsTrue()
	return verdict{ready: state.Ready, reason: state.Reason, message: state.Message, configured: configured}
}

func (c *Controller) recordedReady(ing *v1alpha1.Ingress) bool {
	return c.recordedVerdict(ing).ready == corev1.ConditionTrue
}
