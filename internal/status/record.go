package status

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/pkg/apis"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// HostsAnnotation is in an Ingress's status, and lists the hosts that it holds, comma-separated.
const HostsAnnotation = "kourier.knative.dev/hosts"

// termAnnotation is beside it, with the hosts.Proof's term, only if that is not zero.
const termAnnotation = "kourier.knative.dev/hosts-term"

// Read returns the verdict that a status shows, whichever generation and gateway it is about.
func Read(status *v1alpha1.IngressStatus) Verdict {
	ready, configured := status.GetCondition(v1alpha1.IngressConditionReady), status.GetCondition(v1alpha1.IngressConditionNetworkConfigured)
	switch {
	case ready == nil:
		return Verdict{}
	case ready.IsTrue():
		return Verdict{ready.Status, configured.GetReason(), configured.GetMessage(), true}
	default:
		return Verdict{ready.Status, ready.Reason, ready.Message, configured.IsTrue()}
	}
}

// Recorded returns the verdict on an Ingress as it is now. A status about another generation or gateway gives none.
func (r *Reporter) Recorded(ing *v1alpha1.Ingress) Verdict {
	v := Read(&ing.Status)
	if v.Ready == "" || ing.Status.ObservedGeneration != ing.Generation || !r.namesOurGateways(ing) {
		return Verdict{Ready: corev1.ConditionUnknown, Reason: "Pending", Message: "no status has been written for this generation"}
	}
	return v
}

func (r *Reporter) namesOurGateways(ing *v1alpha1.Ingress) bool {
	names := func(balancer *v1alpha1.LoadBalancerStatus, service string) bool {
		return balancer != nil && len(balancer.Ingress) == 1 && balancer.Ingress[0].DomainInternal == r.Environment.GatewayHost(service)
	}
	return names(ing.Status.PublicLoadBalancer, config.PublicService) && names(ing.Status.PrivateLoadBalancer, config.LocalService)
}

// Place is what a status says of an Ingress's room on the gateways.
type Place int

// The places.
const (
	Undecided Place = iota
	Placed
	Refused
)

// PlaceOf goes by a status of any generation, so that no edit loses the place. Any that we or upstream wrote gives one, unless it says that there is no room.
func (r *Reporter) PlaceOf(ing *v1alpha1.Ingress) Place {
	switch {
	case !r.namesOurGateways(ing):
		return Undecided
	case Read(&ing.Status).Reason == string(problem.GatewaysFull):
		return Refused
	default:
		return Placed
	}
}

// ProofOfHosts returns what an Ingress's status shows it to hold. One that is Ready holds all that it claims.
func (r *Reporter) ProofOfHosts(ing *v1alpha1.Ingress, claims []string) hosts.Proof {
	if r.Recorded(ing).IsReady() {
		return hosts.Proof{Hosts: claims, Term: r.recordedTerm(ing)}
	}
	return hosts.Proof{Hosts: recordedHosts(ing), Term: r.recordedTerm(ing)}
}

// ProofLeftBehind is ProofOfHosts for an Ingress of another class. It is empty once that class's controller has written the status.
func (r *Reporter) ProofLeftBehind(ing *v1alpha1.Ingress) hosts.Proof {
	if !r.namesOurGateways(ing) {
		return hosts.Proof{}
	}
	return r.ProofOfHosts(ing, knative.Claims(ing, r.Environment))
}

// recordedTerm puts a status about other gateways behind every status about ours.
func (r *Reporter) recordedTerm(ing *v1alpha1.Ingress) int {
	if !r.namesOurGateways(ing) {
		return -1
	}
	term, _ := strconv.ParseUint(ing.Status.Annotations[termAnnotation], 10, 30) // Most have none, which is zero.
	return int(term)
}

func recordedHosts(ing *v1alpha1.Ingress) []string {
	return slices.Sorted(slices.Values(typed.List(ing.Status.Annotations[HostsAnnotation])))
}

// Count moves an Ingress between the series of the metric of recorded states. Either version may be nil.
func (r *Reporter) Count(old, next *v1alpha1.Ingress) {
	if old != nil && next != nil && r.Recorded(old) == r.Recorded(next) {
		return
	}
	count := func(ing *v1alpha1.Ingress, change int64) {
		if ing != nil {
			v := r.Recorded(ing)
			r.Metrics.Ingresses(change, string(v.Ready), v.Reason)
		}
	}
	count(old, -1)
	count(next, +1)
}

// compose returns the status that records a write.
func (r *Reporter) compose(w write) v1alpha1.IngressStatus {
	old, v := &w.ingress.Status, w.verdict
	condition := func(kind apis.ConditionType, state corev1.ConditionStatus, explained bool) apis.Condition {
		next := apis.Condition{Type: kind, Status: state, LastTransitionTime: apis.VolatileTime{Inner: metav1.Now()}}
		if explained {
			next.Reason, next.Message = v.Reason, v.Message
		}
		if before := old.GetCondition(kind); before != nil && before.Status == state {
			next.LastTransitionTime = before.LastTransitionTime
		}
		return next
	}
	balancer := func(service string) *v1alpha1.LoadBalancerStatus {
		return &v1alpha1.LoadBalancerStatus{Ingress: []v1alpha1.LoadBalancerIngressStatus{{DomainInternal: r.Environment.GatewayHost(service)}}}
	}
	configured := v.Ready
	if v.configured {
		configured = corev1.ConditionTrue
	}

	status := v1alpha1.IngressStatus{PublicLoadBalancer: balancer(config.PublicService), PrivateLoadBalancer: balancer(config.LocalService)}
	status.ObservedGeneration = w.ingress.Generation
	status.Conditions = []apis.Condition{
		condition(v1alpha1.IngressConditionLoadBalancerReady, v.Ready, !v.IsReady()),
		condition(v1alpha1.IngressConditionNetworkConfigured, configured, v.IsReady() || !v.configured),
		condition(v1alpha1.IngressConditionReady, v.Ready, !v.IsReady()),
	}
	status.Annotations = map[string]string{}
	maps.Copy(status.Annotations, old.Annotations)
	status.Annotations[HostsAnnotation] = w.hosts
	delete(status.Annotations, termAnnotation)
	if w.term > 0 {
		status.Annotations[termAnnotation] = strconv.Itoa(w.term)
	}
	return status
}
