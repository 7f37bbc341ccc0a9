// Package cluster feeds a controller from the Kubernetes API, and writes its statuses back while this replica leads.
package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/reconciler"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/config"
)

// Component and leaseQueue spell the name of upstream's lease, so that during a swap only one controller writes.
const (
	Component  = "net-kourier-controller"
	leaseQueue = "knative.dev.net-kourier.pkg.reconciler.ingress.Reconciler"
)

// Sink takes the objects; see controller.Controller.
type Sink interface {
	Set(object metav1.Object)
	Delete(object metav1.Object)
	Change(deleted, set []metav1.Object)
	SecretsOutdated(names ...types.NamespacedName)
	SecretReadFailed(name types.NamespacedName, cause error)
	SecretUnreadable(name types.NamespacedName, cause error)
	ServiceRefused(service *corev1.Service, cause error)
	Synced()
	Lagging(watch source.Watch, cause error)
	Listing(watch source.Watch)
	CaughtUp(watch source.Watch)
	// Running is closed when the sink can judge statuses.
	Running() <-chan struct{}
	LeadershipChanged()
}

// Source implements controller.Source.
type Source struct {
	*secretFollower
	*writer
	*announcer
	features map[source.Feature]*feature
	env      config.Environment
	sink     Sink
	kube     kubernetes.Interface
	// These three are for Knative's Ingresses, and for two versions of the Gateway API.
	ingresses, api, betaAPI rest.Interface
	leader                  reconciler.LeaderAwareFuncs
	log                     *zap.SugaredLogger
	backlogs                backlogs
}

// New returns a source that does nothing until Run.
func New(restConfig *rest.Config, env config.Environment, sink Sink, log *zap.SugaredLogger) (*Source, error) {
	ingresses, err := newIngressClient(restConfig)
	if err != nil {
		return nil, err
	}
	builtIn := rest.CopyConfig(restConfig)
	builtIn.ContentType = runtime.ContentTypeProtobuf
	// The number of workers bounds the reads of Secrets, of which a start may need thousands.
	builtIn.QPS = -1
	kube, err := kubernetes.NewForConfig(builtIn)
	if err != nil {
		return nil, err
	}
	names, err := metadata.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	api, err := newAPIClient(restConfig, "v1")
	if err != nil {
		return nil, err
	}
	betaAPI, err := newAPIClient(restConfig, "v1beta1")
	if err != nil {
		return nil, err
	}
	s := &Source{env: env, sink: sink, kube: kube, ingresses: ingresses, api: api, betaAPI: betaAPI, log: log, backlogs: backlogs{names: names, mirrors: map[source.Watch]*mirror{}}}
	s.features = map[source.Feature]*feature{source.GatewayAPI: newFeature(s.apiSelections, log), source.IngressAPI: newFeature(s.ingressSelections, log)}
	s.secretFollower = newSecretFollower(kube, names, sink, log)
	s.writer = newWriter(ingresses, names, kube, s.Leads, log)
	s.announcer = newAnnouncer(kube.CoreV1(), s.metadata, log)
	return s, nil
}

// Leads implements controller.Source.
func (s *Source) Leads(ingress types.NamespacedName) bool { return s.leader.IsLeaderFor(ingress) }

// Gateways leaves out a dual-stack pod's address in a family that it does not listen on. If that is
// all of them they stay, so that statuses say that the gateways are unreachable, and not that there are none.
func (*Source) Gateways(cfg *config.Config, gateways []netip.Addr) []netip.Addr {
	reachable := slices.DeleteFunc(slices.Clone(gateways), func(gateway netip.Addr) bool {
		return !slices.ContainsFunc(cfg.ListenAddresses, func(own netip.Addr) bool { return own.Is4() == gateway.Is4() })
	})
	if len(reachable) == 0 {
		return gateways
	}
	return reachable
}

// Run watches and writes until the context ends, and then gives up its leases.
func (s *Source) Run(ctx context.Context, election *leaderelection.Config) error {
	mirrors := s.mirrorsOf(s.selections())
	s.backlogs.follow(mirrors)
	s.service = mirrors[source.Services].get
	s.sink.Synced() // Every watch is known to lag by now, and that is what the sink waits for.
	s.leader.DemoteFunc = func(reconciler.Bucket) {
		for _, f := range s.features {
			f.drop()
		}
		s.sink.LeadershipChanged()
	}
	s.leader.PromoteFunc = func(reconciler.Bucket, func(reconciler.Bucket, types.NamespacedName)) error {
		s.sink.LeadershipChanged()
		for _, object := range mirrors[source.Ingresses].all() {
			s.noteDeletion(object)
		}
		return nil
	}
	elector, err := s.elector(ctx, election)
	if err != nil {
		s.log.Warnw("A ConfigMap is not used, and its defaults apply", "name", leaderelection.ConfigMapName(), "error", err)
		defaults, _ := leaderelection.NewConfigFromConfigMap(nil) // There is nothing to parse.
		elector, err = s.elector(ctx, defaults)
	}
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.secretFollower.run(ctx) })
	running.Go(func() { s.writer.run(ctx) })
	running.Go(func() { s.announcer.run(ctx) })
	for _, f := range s.features {
		running.Go(func() { f.run(ctx) })
		running.Go(func() { s.runFeature(ctx, f) })
	}
	for _, m := range mirrors {
		running.Go(func() { m.run(ctx) })
	}
	// A replica that cannot yet judge an Ingress must not hold the lease.
	select {
	case <-s.sink.Running():
		elector.Run(ctx)
	case <-ctx.Done():
	}
	return nil
}

// elector fails if the lease's times do not fit together.
func (s *Source) elector(ctx context.Context, election *leaderelection.Config) (leaderelection.Elector, error) {
	ctx = leaderelection.WithDynamicLeaderElectorBuilder(ctx, s.kube, election.GetComponentConfig(Component))
	// The library calls PromoteFunc only if it has a queue to pass on.
	return leaderelection.BuildElector(ctx, &s.leader, s.leaseName(), func(reconciler.Bucket, types.NamespacedName) {})
}

func (s *Source) noteDeletion(object metav1.Object) {
	ing, ok := object.(*v1alpha1.Ingress)
	if ok && ing.DeletionTimestamp != nil && ing.Annotations[networking.IngressClassAnnotationKey] == s.env.IngressClass {
		s.release(ing)
	}
}

func (s *Source) leaseName() string {
	if s.env.IngressClass == config.DefaultIngressClass {
		return leaseQueue
	}
	class := sha256.Sum256([]byte(s.env.IngressClass)) // A class may be any text.
	return fmt.Sprintf("%s.%x", leaseQueue, class[:4])
}
