// Package controller keeps the snapshot and every Ingress's status in step with the objects, wherever those come from.
//
// An event only changes the index of objects, and marks what it touches (events.go). The loop then catches up with the
// marks (loop.go). So the snapshot always equals what was published, and a change costs only what it touches.
package controller

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/address"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/merge"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/internal/wake"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// Source is where objects come from and statuses go. Only Refresh may block.
type Source interface {
	// A written status comes back through Set.
	status.Writer
	// Announce shows remarks to whoever wrote the object that a Knative Ingress was made from, or a Kubernetes Ingress.
	Announce(ing metav1.Object, remarks []source.Remark)
	// FollowSecret asks for a Set, Delete or SecretUnreadable of the Secret soon, and whenever it changes, until ForgetSecret.
	FollowSecret(name types.NamespacedName)
	ForgetSecret(name types.NamespacedName)
	// Follow starts or stops a feature's watches, and returns those that lag until CaughtUp.
	Follow(feature source.Feature, on bool) []source.Watch
	// ApplyService and DeleteService are for those of Gateways. The result comes back through Set or Delete.
	ApplyService(service *corev1.Service)
	DeleteService(service *corev1.Service)
	// These three are for Kubernetes' Ingresses, and their results come back too. A Lease without a resource version is new.
	WriteIngressStatus(ing *networkingv1.Ingress)
	WriteLease(lease *coordinationv1.Lease)
	DeleteLease(lease *coordinationv1.Lease)
	// Refresh returns false if the objects' origin does not answer. Otherwise it calls SecretsOutdated for those
	// that may have changed unseen. With withBacklog it first waits for the events that are on their way, and returns the
	// watches that it cannot vouch for.
	Refresh(ctx context.Context, withBacklog bool) (inTouch bool, behind []source.Watch)
	// Gateways returns the addresses to probe, given those that the gateways' cluster-local Service lists as ready.
	Gateways(cfg *config.Config, listed []netip.Addr) []netip.Addr
}

// Prober proves that gateways serve an Ingress; see readiness.Tracker.
type Prober interface {
	Watch(target readiness.Target, report func(readiness.Outcome)) (stop func())
	WatchLacks(report func(readiness.Lacks))
	Nudge(cues []string)
	SetGateways(addresses []netip.Addr)
}

// Options are what a Controller needs.
type Options struct {
	Environment config.Environment
	// SystemRoots is the PEM text of the system's root certificates.
	SystemRoots []byte
	// AwaitsSettings keeps a start from serving until config-kourier exists. Files need not have one.
	AwaitsSettings bool
	Store          *xds.Store
	Prober         Prober
	// Keys is nil where nothing may be fetched.
	Keys    KeyFetcher
	Metrics *metrics.Metrics
	Log     *zap.SugaredLogger
}

// Controller is safe for concurrent use: its exported methods only post work to the goroutine in Run,
// which owns all other state. That goroutine is, in turn:
//
//   - listing: it records objects and does nothing else, until the source has given them all;
//   - loading: it translates them all and reads their Secrets, then opens the store (start.go);
//   - running: it publishes each change at once, and judges statuses;
//   - paused: while a watch that routes depend on lags, it publishes only endpoints and renewals (watches.go).
//
// After each step it tells the store who the gateways are, and what of its content may be out of date (standing.go).
type Controller struct {
	*core
	// Each part has some state of its own, and uses only those before it.
	watches       *watches
	issuers       *issuers
	settings      *settings
	start         *start
	translator    *translator
	delays        *delays
	admissions    *admissions
	announcer     *announcer
	lacks         *lacks
	routes        *routes
	gateways      *gateways
	gatewayAPI    *gatewayAPI
	kubeIngresses *kubeIngresses
	ingressAPI    *ingressAPI
	judge         *judge
	recorder      *recorder
	// questions each report whether they could be answered yet.
	questions []func() bool
}

// core is what all parts of the controller share.
type core struct {
	Options
	mu    sync.Mutex
	inbox []func()
	wake  wake.Signal

	running  bool
	index    *index
	hosts    *hosts.Registry
	snapshot *snapshot.Snapshot
	statuses *status.Reporter
	marks    marks
}

// New returns a controller that does nothing until Run.
func New(opts Options) *Controller {
	c := &Controller{core: &core{Options: opts, wake: wake.New(), hosts: hosts.NewRegistry()}}
	c.watches = &watches{core: c.core, lags: map[source.Watch]*lag{}, paused: c.paused}
	c.issuers = &issuers{core: c.core}
	c.settings = newSettings(c.core, c.watches, c.issuers)
	c.start = &start{core: c.core, watches: c.watches, settings: c.settings, failedReads: map[types.NamespacedName]error{}}
	c.translator = &translator{c.core, c.settings, generator.Translate, generator.TranslateRoute}
	c.delays = &delays{c.core, map[types.NamespacedName]*time.Timer{}}
	c.admissions = &admissions{core: c.core, limits: map[string]int64{}, waiting: map[types.NamespacedName]int64{}}
	c.announcer = &announcer{core: c.core, settings: c.settings}
	c.lacks = &lacks{core: c.core}
	c.routes = &routes{
		core: c.core, settings: c.settings, translator: c.translator, delays: c.delays, admissions: c.admissions, issuers: c.issuers,
		merger: merge.New(), attached: map[types.NamespacedName]map[string]int32{}, serve: c.serve,
	}
	c.gateways = &gateways{
		core: c.core, settings: c.settings, translator: c.translator, admissions: c.admissions, lacks: c.lacks, routes: c.routes,
		book: address.NewBook(opts.Environment), delays: c.delays,
	}
	c.gatewayAPI = &gatewayAPI{newFeature(c.core, source.GatewayAPI, c.watches), c.gateways, c.routes}
	c.kubeIngresses = &kubeIngresses{
		core: c.core, settings: c.settings, translator: c.translator, delays: c.delays, admissions: c.admissions, announcer: c.announcer, issuers: c.issuers,
		lacks: c.lacks, merger: c.routes.merger, book: c.gateways.book, serve: c.serve,
	}
	c.admissions.hasOurAddress = c.kubeIngresses.hasOurAddress
	c.ingressAPI = &ingressAPI{newFeature(c.core, source.IngressAPI, c.watches), c.kubeIngresses}
	c.judge = &judge{
		core: c.core, lacks: c.lacks, gatewayAPI: c.gatewayAPI, ingressAPI: c.ingressAPI, announcer: c.announcer, issuers: c.issuers, settings: c.settings, delays: c.delays,
		guardUsers: guardUsers{},
	}
	c.recorder = &recorder{
		core: c.core, settings: c.settings, translator: c.translator, delays: c.delays, admissions: c.admissions, gatewayAPI: c.gatewayAPI, ingressAPI: c.ingressAPI,
		left: map[types.NamespacedName]map[reference]time.Time{},
	}
	return c
}

// Run does the controller's work until the context ends.
func (c *Controller) Run(ctx context.Context, objects Source) {
	c.index = newIndex(objects)
	c.snapshot = snapshot.New(c.Store, c.index, c.Metrics)
	c.statuses = status.NewReporter(status.Options{
		Environment: c.Environment, Writer: objects, Metrics: c.Metrics,
		Proof: c.snapshot.Proof, Watch: c.Prober.Watch, Rejection: c.Store.Rejection, Contested: c.hosts.Contested,
		Revisit: func(name types.NamespacedName) { c.post(func() { c.marks.unjudged.add(name) }) },
	})
	reviews := time.Tick(reviewPeriod)
	for {
		select {
		case <-ctx.Done():
			c.issuers.stopAll()
			for _, name := range c.statuses.Unsettled() {
				c.statuses.Forget(name)
			}
			return
		case <-c.wake:
			c.step()
		case <-reviews:
			c.post(c.judge.reviewCertificates)
			c.post(c.announcer.repeat)
		}
	}
}

// Running is closed when every Ingress has been translated and every Secret read.
func (c *Controller) Running() <-chan struct{} { return c.Store.Opened() }

// Acknowledged implements xds.Observer.
func (c *Controller) Acknowledged(names []string) { c.Prober.Nudge(names) }

func (c *core) post(work func()) {
	c.mu.Lock()
	c.inbox = append(c.inbox, work)
	c.mu.Unlock()
	c.wake.Send()
}
