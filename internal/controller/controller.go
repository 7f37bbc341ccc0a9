// Package controller keeps the snapshot and every Ingress's status in step with the objects,
// wherever those come from. A change costs only the Ingresses that it touches.
package controller

import (
	"context"
	"net/netip"
	"sync"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
)

// bulkChunk is how many Ingresses of a bulk change are translated before new events get a turn.
const bulkChunk = 50

// Source is where objects come from and statuses go. None of its methods may block.
type Source interface {
	// FollowSecret asks for a Set or a Delete of the Secret soon, and whenever it changes, until ForgetSecret.
	FollowSecret(name types.NamespacedName)
	ForgetSecret(name types.NamespacedName)
	// Leads reports whether this replica writes the Ingress's status.
	Leads(ingress types.NamespacedName) bool
	// WriteStatus records a status on this version of an Ingress, in place of any earlier request.
	// The result comes back through Set. The status that the Ingress has already needs no write.
	WriteStatus(ing *v1alpha1.Ingress, status v1alpha1.IngressStatus)
}

// Prober proves that gateways serve an Ingress; see readiness.Tracker.
type Prober interface {
	Watch(target readiness.Target, report func(readiness.Outcome)) (stop func())
	Nudge(cues []string)
	SetGateways(addresses []netip.Addr)
}

// Options are what a Controller needs.
type Options struct {
	Environment config.Environment
	// SystemRoots is the PEM text of the system's root certificates.
	SystemRoots []byte
	Store       *xds.Store
	Prober      Prober
	Metrics     *metrics.Metrics
	Log         *zap.SugaredLogger
}

// Controller is safe for concurrent use: its exported methods only post work to the goroutine in Run,
// which owns all other state. That goroutine is, in turn:
//
//   - listing: it records objects and does nothing else, until Synced;
//   - loading: it translates them all and reads their Secrets, then opens the store;
//   - running: it publishes each change at once, and judges statuses;
//   - paused: from Lagging until Synced, it only records objects and answers questions.
type Controller struct {
	Options
	source Source

	mu    sync.Mutex
	inbox []func()
	wake  chan struct{}

	synced, running bool
	ingresses       map[types.NamespacedName]*ingress
	hosts           map[string]*host
	tables          map[string]map[*ingress]*xds.Hosts
	services        map[types.NamespacedName]*service
	sliceOwners     map[types.NamespacedName]types.NamespacedName
	backends        map[string]*backend
	secrets         secrets
	settings        settings
	serverNames     serverNames

	// What is still to be translated, joined, judged, published and answered.
	stale, bulk, unjudged sets.Set[*ingress]
	staleTables           sets.Set[string]
	update                map[xds.Key]*xds.Resource
	questions             []func()
	// holding has the Ingresses whose earlier routes are kept for a moment; probing, those being probed.
	holding, probing sets.Set[*ingress]
}

// New returns a controller that does nothing until Run.
func New(opts Options) *Controller {
	return &Controller{
		Options:     opts,
		wake:        make(chan struct{}, 1),
		ingresses:   map[types.NamespacedName]*ingress{},
		hosts:       map[string]*host{},
		tables:      map[string]map[*ingress]*xds.Hosts{},
		services:    map[types.NamespacedName]*service{},
		sliceOwners: map[types.NamespacedName]types.NamespacedName{},
		backends:    map[string]*backend{},
		secrets:     secrets{byName: map[types.NamespacedName]*secret{}},
		settings:    newSettings(opts.Environment),
		serverNames: newServerNames(),
		stale:       sets.New[*ingress](),
		bulk:        sets.New[*ingress](),
		unjudged:    sets.New[*ingress](),
		staleTables: sets.New[string](),
		update:      map[xds.Key]*xds.Resource{},
		holding:     sets.New[*ingress](),
		probing:     sets.New[*ingress](),
	}
}

// Run does the controller's work until the context ends.
func (c *Controller) Run(ctx context.Context, source Source) {
	c.source = source
	for {
		select {
		case <-ctx.Done():
			for _, ing := range c.ingresses {
				c.standDown(ing)
			}
			return
		case <-c.wake:
			c.step()
		}
	}
}

// Synced says that the source is up to date with every kind of object, at the start or after Lagging.
func (c *Controller) Synced() {
	c.post(func() {
		if !c.synced {
			c.synced = true
			c.renewHolds()
		}
	})
}

// Lagging says that the source has lost touch with some kind. Nothing is published until Synced,
// because a new Ingress among old Services, or the reverse, would break routes that work.
func (c *Controller) Lagging() { c.post(func() { c.synced = false }) }

// Running is closed when every Ingress has been translated and every Secret read.
func (c *Controller) Running() <-chan struct{} { return c.Store.Opened() }

// LeadershipChanged has every status judged again.
func (c *Controller) LeadershipChanged() {
	c.post(func() {
		for _, ing := range c.ingresses {
			ing.requested = nil
			c.unjudged.Insert(ing)
		}
	})
}

// Acknowledged implements xds.Observer.
func (c *Controller) Acknowledged(names []string) { c.Prober.Nudge(names) }

// Rejected implements xds.Observer.
func (c *Controller) Rejected(rejection xds.Rejection) {
	c.post(func() {
		c.fallBack(rejection)
		c.unjudged = c.unjudged.Union(c.probing)
	})
}

func (c *Controller) post(work func()) {
	c.mu.Lock()
	c.inbox = append(c.inbox, work)
	c.mu.Unlock()
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// step takes all the events that have come, so a busy controller merges them and an idle one does not wait.
func (c *Controller) step() {
	c.mu.Lock()
	events := c.inbox
	c.inbox = nil
	c.mu.Unlock()
	for _, event := range events {
		event()
	}
	if c.synced && c.applySettings() {
		c.catchUp()
	}
	if c.running {
		for _, answer := range c.questions {
			answer()
		}
		c.questions = nil
	}
}

func (c *Controller) catchUp() {
	for ing := range drain(&c.stale) {
		c.translate(ing)
	}
	c.publish(false)
	if !c.running && c.secrets.unread == 0 && len(c.bulk) == 0 {
		c.running = true
		c.Store.Open()
		c.Log.Infow("Serving", "ingresses", len(c.ingresses))
	}
	if c.running {
		for ing := range drain(&c.unjudged) {
			c.judge(ing)
		}
	}
	if len(c.bulk) > 0 {
		c.advanceBulk()
	}
}

func (c *Controller) advanceBulk() {
	left := bulkChunk
	for ing := range c.bulk {
		c.translate(ing)
		if left--; left == 0 {
			break
		}
	}
	c.publish(true)
	c.post(func() {})
}

func (c *Controller) publish(bulk bool) {
	for name := range drain(&c.staleTables) {
		c.joinTable(name)
	}
	update := xds.Update{Resources: c.update, Listeners: c.changedListeners(), Bulk: bulk}
	if len(update.Resources) > 0 || update.Listeners != nil {
		c.Store.Publish(update)
		c.update = map[xds.Key]*xds.Resource{}
	}
	c.reportExpiry()
}

func (c *Controller) put(r *xds.Resource) { c.update[r.Key] = r }

func (c *Controller) remove(kind xds.Kind, name string) {
	c.update[xds.Key{Kind: kind, Name: name}] = nil
}

// drain swaps a set for a new one, since a cleared map stays as slow to walk as it was large.
func drain[T comparable](set *sets.Set[T]) sets.Set[T] {
	if len(*set) == 0 {
		return nil
	}
	full := *set
	*set = sets.New[T]()
	return full
}
