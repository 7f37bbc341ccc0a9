package bench

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	ingressclient "knative.dev/networking/pkg/client/clientset/versioned/typed/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// longestWait is for controllers that are much slower than ours.
const longestWait = 30 * time.Minute

// scene is an installation whose revisions all lead to one activator, and a watch on its Ingresses.
type scene struct {
	*rig.Installation
	table
	b         *testing.B
	ingresses ingressclient.IngressInterface
	activator netip.Addr
	// revisions and routes count the names r0, r1, ... that have a Service, and an Ingress.
	revisions, routes int
	others            int
	// publicHost replaces the usual domain template, unless it is nil.
	publicHost func(name string) string
	// certify gives each public host a certificate of its own, unless it is nil.
	certify func(names ...string) *fixture.Certificate
	// gatewayMiB replaces the shipped limit of the gateways that replaceGateway starts.
	gatewayMiB int64

	mu      sync.Mutex
	watched map[string]*watched
}

type watched struct {
	since time.Time
	ready chan struct{}
	// writes and took are final once ready is closed.
	writes int
	took   time.Duration
}

func newScene(b *testing.B) *scene {
	// The next scene has the same class, and would serve this one's Ingresses too.
	b.Cleanup(func() { fixture.NoError(b, cluster.Wipe()) })
	in := cluster.Install(b, rig.Options{
		Sole: true, Direct: true, Empty: true, Binary: *binary, Manifests: *manifests, LongestStart: longestWait,
		Layout: layout(),
	})
	in.Controller, in.Gateway = in.StartController(), in.StartGateway()
	s := &scene{
		Installation: in, b: b, ingresses: in.Networking.NetworkingV1alpha1().Ingresses(string(in.Namespace)),
		activator: in.NewPod(b, nil).IP, watched: map[string]*watched{},
	}
	now := fixture.Must(s.ingresses.List(b.Context(), metav1.ListOptions{}))
	watcher := fixture.Must(watchtools.NewRetryWatcherWithContext(b.Context(), now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: s.ingresses.Watch}))
	go func() {
		for event := range watcher.ResultChan() {
			if event.Type == watch.Modified {
				s.saw(event.Object.(*v1alpha1.Ingress))
			}
		}
	}()
	s.one(false) // A new API server delays its first Ingress.
	return s
}

func (s *scene) saw(ing *v1alpha1.Ingress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watched[ing.Name]; w != nil {
		if w.writes++; ing.IsReady() {
			w.took = time.Since(w.since)
			delete(s.watched, ing.Name)
			close(w.ready)
		}
	}
}

func revision(i int) string { return fmt.Sprint("r", i) }

func (s *scene) newName() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.others++
	return fmt.Sprint("x", s.others)
}

func (s *scene) hostOf(name string) string {
	if s.publicHost != nil {
		return s.publicHost(name)
	}
	return s.Host(name)
}

// expose makes all that a Route's Ingress names.
func (s *scene) expose(name string, pod netip.Addr) error {
	if s.certify != nil {
		if err := s.Put(s.Secret(name, s.certify(s.hostOf(name)))); err != nil {
			return err
		}
	}
	service := s.Service(name)
	service.Spec.ClusterIP = corev1.ClusterIPNone
	if err := s.Put(service); err != nil {
		return err
	}
	return s.Put(s.Slice(name, pod))
}

func (s *scene) ensureRevisions(count int) {
	atOnce(s.b, s.revisions, count, func(i int) error { return s.expose(revision(i), s.activator) })
	s.revisions = max(s.revisions, count)
}

func (s *scene) watch(name string) *watched {
	w := &watched{since: time.Now(), ready: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched[name] = w
	return w
}

// create makes a Route's Ingress. For the floor, it has another class and its status is written here.
func (s *scene) create(name, backend string, floor bool) (*watched, error) {
	ing, w := s.Route(name, s.To(backend)), s.watch(name)
	ing.Spec.Rules[1].Hosts = []string{s.hostOf(name)}
	if s.certify != nil {
		ing.Spec.TLS = s.TLS(backend, s.hostOf(name))
	}
	if floor {
		ing.Annotations[networking.IngressClassAnnotationKey] = "floor"
	}
	ing, err := s.ingresses.Create(context.Background(), ing, metav1.CreateOptions{})
	if err == nil && floor {
		ing.Status.ObservedGeneration = ing.Generation
		ing.Status.MarkNetworkConfigured()
		ing.Status.MarkLoadBalancerReady(
			[]v1alpha1.LoadBalancerIngressStatus{{DomainInternal: s.GatewayNamespace.LocalHost("kourier")}},
			[]v1alpha1.LoadBalancerIngressStatus{{DomainInternal: s.LocalGateway()}})
		_, err = s.ingresses.UpdateStatus(context.Background(), ing, metav1.UpdateOptions{})
	}
	return w, err
}

func (s *scene) await(w *watched) {
	select {
	case <-w.ready:
	case <-time.After(longestWait):
		s.b.Fatal("an Ingress did not turn Ready")
	}
}

// one times a new Ingress with a revision of its own to Ready, and then removes both.
func (s *scene) one(floor bool) time.Duration {
	name := s.newName()
	fixture.Must(name, s.expose(name, s.activator))
	defer s.Delete(s.Route(name), s.Service(name), s.Slice(name))
	time.Sleep(pause)
	if s.certify != nil && !floor { // The last one's removal is as much work as this one's arrival.
		s.awaitIdle(1)
	}
	return timed(func() { s.await(fixture.Must(s.create(name, name, floor))) })
}

// pause lets the work of one step end before the next is timed.
const pause = 100 * time.Millisecond

// burst creates Ingresses for a range of revisions at once. It returns the time until all are Ready, and how many took each number of writes.
func (s *scene) burst(prefix string, first, end int, floor bool) (time.Duration, map[int]int) {
	s.ensureRevisions(end)
	all, writes := make([]*watched, end), map[int]int{}
	return timed(func() {
		atOnce(s.b, first, end, func(i int) (err error) {
			all[i], err = s.create(prefix+revision(i), revision(i), floor)
			return err
		})
		for _, w := range all[first:] {
			s.await(w)
			writes[w.writes]++
		}
	}), writes
}

func (s *scene) removeBurst(prefix string, first, end int) {
	atOnce(s.b, first, end, func(i int) error { return s.Remove(s.Route(prefix + revision(i))) })
}

func (s *scene) untilRoutedTo(name string, pod netip.Addr) { s.untilServed(s.hostOf(name), pod) }

// untilServed polls as fast as the gateway answers.
func (s *scene) untilServed(host string, pod netip.Addr) {
	for deadline := time.Now().Add(longestWait); s.Gateway.Try(rig.Request{Host: host}).Echo().Pod != pod; time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			s.b.Fatalf("%s does not reach %s", host, pod)
		}
	}
}

func (s *scene) moveEndpoint(name string, pod netip.Addr) error {
	_, err := s.Kube.DiscoveryV1().EndpointSlices(string(s.Namespace)).Update(context.Background(), s.Slice(name, pod), metav1.UpdateOptions{})
	return err
}

// settle waits until the controller and the gateway have been idle for longer than removals are delayed.
func (s *scene) settle() { s.awaitIdle(6) }

func (s *scene) awaitIdle(seconds int) {
	busy := func() time.Duration { return s.Controller.CPU() + s.Gateway.CPU() }
	for idle, deadline := 0, time.Now().Add(time.Minute); idle < seconds && time.Now().Before(deadline); {
		before := busy()
		time.Sleep(time.Second)
		if idle++; busy()-before > 150*time.Millisecond {
			idle = 0
		}
	}
}
