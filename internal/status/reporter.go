// Package status decides what each Ingress's status should say, and when to write it. The recorded status
// is its only lasting memory: an Ingress that is Ready at its generation is neither probed nor written again.
package status

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// Writer is where statuses go. No method may block.
type Writer interface {
	// Leads reports whether this replica writes the Ingress's status.
	Leads(ingress types.NamespacedName) bool
	// WriteStatus records a status on this version of an Ingress, in place of any earlier request.
	// The status that the Ingress has already needs no write.
	WriteStatus(ing *v1alpha1.Ingress, status v1alpha1.IngressStatus)
	// WriteAPIStatus is the same for a copy of a GatewayClass, a Gateway or a route, which has the status that it should.
	WriteAPIStatus(object metav1.Object)
}

// Options are what a Reporter needs.
type Options struct {
	Environment config.Environment
	Writer      Writer
	Metrics     *metrics.Metrics
	// Proof, Watch, Rejection and Contested are the methods of snapshot.Snapshot, readiness.Tracker, xds.Store and hosts.Registry.
	Proof     func(ingress types.NamespacedName) (readiness.Target, []xds.Key)
	Watch     func(target readiness.Target, report func(readiness.Outcome)) (stop func())
	Rejection func(resources []xds.Key) (xds.Rejection, bool)
	Contested func(host string) bool
	// Revisit asks for another call to Judge, because a probe or a timer has news. It is called from any goroutine.
	Revisit func(ingress types.NamespacedName)
}

// Facts are what a status is judged from.
type Facts struct {
	Ingress *v1alpha1.Ingress
	// Edited is when its spec was first seen.
	Edited           time.Time
	Served           generator.Result
	EndpointProblems []problem.Problem
	// LeastTerm is what hosts.Registry asks of the proof of its hosts.
	LeastTerm int
}

// Reporter is not safe for concurrent use.
type Reporter struct {
	Options
	// unsettled has the Ingresses that are being probed, or whose recorded status is wrong. Usually there are few.
	unsettled map[types.NamespacedName]*progress
}

// progress is how far the leader has come with an Ingress's current spec.
type progress struct {
	name   types.NamespacedName
	probe  *probing
	proved bool
	// wrongSince is when the recorded status began to be wrong, if it is.
	wrongSince time.Time
	timer      *time.Timer
	requested  *write
}

// NewReporter returns a reporter that has judged nothing.
func NewReporter(opts Options) *Reporter {
	return &Reporter{Options: opts, unsettled: map[types.NamespacedName]*progress{}}
}

// Judge starts or stops an Ingress's probes, and has its status written if that is due. It reports whether that is this replica's job.
func (r *Reporter) Judge(name types.NamespacedName, f Facts) (leads bool) {
	if !r.Writer.Leads(name) {
		r.Forget(name)
		return false
	}
	p := r.progressOf(name)

	v, decided := withoutProbes(f, p.proved || r.Recorded(f.Ingress).IsReady())
	if decided {
		p.stopProbing()
	} else if waiting, passed := r.askProbes(p); !passed {
		v = waiting
	} else {
		p.stopProbing()
		r.Metrics.Proved(time.Since(f.Edited))
	}
	p.proved = v.IsReady()

	recorded := r.record(p, f, v)
	if recorded && p.probe == nil {
		r.Forget(name)
	}
	return true
}

func (r *Reporter) progressOf(name types.NamespacedName) *progress {
	if r.unsettled[name] == nil {
		r.unsettled[name] = &progress{name: name}
	}
	return r.unsettled[name]
}

// Forget drops all progress with an Ingress, because it is gone or has a new spec.
func (r *Reporter) Forget(name types.NamespacedName) {
	if p := r.unsettled[name]; p != nil {
		p.stopProbing()
		p.stopTimer()
		delete(r.unsettled, name)
	}
}

// Unsettled lists the Ingresses that are being probed, or whose status is yet to be written.
func (r *Reporter) Unsettled() []types.NamespacedName { return slices.Collect(maps.Keys(r.unsettled)) }
