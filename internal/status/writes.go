package status

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
)

// Patience is how long a wait lasts before it is written down. Most end sooner, and so cost one write.
const Patience = 2 * time.Second

// write is a status for one version of an Ingress.
type write struct {
	ingress *v1alpha1.Ingress
	verdict Verdict
	hosts   string
	term    int
}

// record asks for the write that a verdict needs, now or after Patience. It returns true if it needs none.
func (r *Reporter) record(p *progress, f Facts, v Verdict) bool {
	var held []string
	for _, host := range f.Served.Hosts {
		held = append(held, host.Name)
	}
	term := max(0, r.recordedTerm(f.Ingress))
	next := write{f.Ingress, v, strings.Join(held, ","), max(term, f.LeastTerm)}
	urgent := next.term > term || r.hostsAtRisk(f.Ingress, held)
	recordedHosts, anyRecorded := f.Ingress.Status.Annotations[HostsAnnotation]
	// An Ingress that upstream left Ready has no hosts recorded, and needs none until one is contested.
	hostsRight := recordedHosts == next.hosts || (!anyRecorded && !urgent && v.IsReady())
	p.stopTimer()
	if hostsRight && next.term == term && r.Recorded(f.Ingress) == v {
		r.cancelWrite(p, f.Ingress)
		p.wrongSince = time.Time{}
		return true
	}

	if p.wrongSince.IsZero() {
		p.wrongSince = time.Now()
	}
	switch wait := time.Until(p.wrongSince.Add(Patience)); {
	case p.requested != nil && *p.requested == next:
	case v.Ready == corev1.ConditionUnknown && !urgent && wait > 0:
		r.cancelWrite(p, f.Ingress)
		p.timer = time.AfterFunc(wait, func() { r.Revisit(p.name) })
	default:
		p.requested = &next
		r.Writer.WriteStatus(f.Ingress, r.compose(next))
	}
	return false
}

// hostsAtRisk reports whether the status must be written at once, for a host to stay with its holder.
func (r *Reporter) hostsAtRisk(ing *v1alpha1.Ingress, held []string) bool {
	recorded := sets.New(recordedHosts(ing)...)
	// Upstream records no hosts. Its Ready is the only proof of them, and counts only until an edit.
	proofOutdated := len(recorded) == 0 && ing.Status.ObservedGeneration != ing.Generation && Read(&ing.Status).IsReady()
	anyGivenUp := !sets.New(held...).IsSuperset(recorded)
	return proofOutdated || anyGivenUp || slices.ContainsFunc(held, func(host string) bool { return r.Contested(host) && !recorded.Has(host) })
}

// cancelWrite replaces a write that is no longer true, and that the Writer may still be retrying.
func (r *Reporter) cancelWrite(p *progress, ing *v1alpha1.Ingress) {
	if p.requested != nil && p.requested.ingress == ing {
		r.Writer.WriteStatus(ing, ing.Status)
	}
	p.requested = nil
}

// ForgetWrites follows a change of leader. The Writer may have dropped any write, so Judge asks for each again.
func (r *Reporter) ForgetWrites() {
	for _, p := range r.unsettled {
		p.requested = nil
	}
}

func (p *progress) stopTimer() {
	if p.timer != nil {
		p.timer.Stop()
	}
}
