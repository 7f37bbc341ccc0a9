package controller

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

const (
	ns     = fixture.Namespace("ns")
	system = fixture.Namespace("knative-serving")
)

var (
	pod = netip.MustParseAddr("10.0.0.1")
	// back is the Service by which a mapping leads to the gateway.
	back           = ns.ExternalName("back", system.LocalHost(config.LocalService))
	anyCertificate = newCertificate(2100, "*.test", "*.example.com")
)

// newCertificate is valid from before a bubble's clock starts, in 2000, until the start of a year.
func newCertificate(year int, names ...string) *fixture.Certificate {
	return fixture.NewCertificateValid(time.Unix(0, 0), time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC), names...)
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// replica is a running controller, with its Source and Prober. It must be used in a synctest bubble.
type replica struct {
	*Controller
	stop context.CancelFunc

	mu       sync.Mutex
	objects  map[string]metav1.Object
	followed sets.Set[types.NamespacedName]
	writes   int
	// announced has the reason of each remark, after its Ingress's name.
	announced []string
	// probes are those in progress, and probed counts all there have been.
	probes map[*readiness.Target]func(readiness.Outcome)
	probed int
	// translated and judged count the controller's work.
	translated, judged int
	gateways           []netip.Addr
	reportLacks        func(readiness.Lacks)
	// The faults and roles that a test can choose.
	follower, slowSecrets, slowFeatures, silentGateways, failingWrites bool
	// unwritten is the last status asked for while writes fail.
	unwritten v1alpha1.IngressStatus
}

func newReplica() *replica {
	r := &replica{
		objects:  map[string]metav1.Object{},
		followed: sets.New[types.NamespacedName](),
		probes:   map[*readiness.Target]func(readiness.Outcome){},
	}
	env := fixture.Must(config.NewEnvironment(func(string) (string, bool) { return "", false }))
	r.Controller = New(Options{Environment: env, Store: xds.NewStore(), Prober: r, Metrics: metrics.Discard(), Log: zap.NewNop().Sugar()})
	r.translator.generate = func(ing *v1alpha1.Ingress, objects generator.Objects, cfg *config.Config) generator.Result {
		r.translated++
		return generator.Translate(ing, objects, cfg)
	}
	r.translator.generateRoute = func(route *gatewayapi.Route, objects generator.RouteObjects, cfg *config.Config) generator.RouteResult {
		r.translated++
		return generator.TranslateRoute(route, objects, cfg)
	}
	return r
}

// start lists the objects and waits until the controller is idle.
func (r *replica) start(objects ...metav1.Object) *replica {
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	go r.Run(ctx, r)
	r.set(objects...)
	r.Synced()
	synctest.Wait()
	return r
}

// scenario runs a test against a replica that has not started. The Services a and b exist, with a pod each.
func scenario(t *testing.T, test func(t *testing.T, r *replica)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newReplica()
		r.set(ns.Service("a"), ns.Slice("a", pod), ns.Service("b"), ns.Slice("b", pod))
		t.Cleanup(func() { r.stop() })
		test(t, r)
	})
}

func keyOf(object metav1.Object) string { return fmt.Sprintf("%T %s", object, fixture.NameOf(object)) }

// change makes one step of the controller out of several events, and waits for it.
func (r *replica) change(deleted, set []metav1.Object) {
	r.mu.Lock()
	for _, object := range deleted {
		delete(r.objects, keyOf(object))
	}
	for _, object := range set {
		r.objects[keyOf(object)] = object
	}
	r.Change(deleted, set)
	r.mu.Unlock()
	synctest.Wait()
}

func (r *replica) set(objects ...metav1.Object)  { r.change(nil, objects) }
func (r *replica) drop(objects ...metav1.Object) { r.change(objects, nil) }

// apply is set for an Ingress, which keeps its age and status as it would in an API server.
func (r *replica) apply(ing *v1alpha1.Ingress) {
	ing = ing.DeepCopy()
	ing.Generation, ing.CreationTimestamp = 1, metav1.Now()
	if old := r.stored(ing); old != nil {
		ing.Generation, ing.CreationTimestamp, ing.Status = old.Generation, old.CreationTimestamp, old.Status
		if !reflect.DeepEqual(old.Spec, ing.Spec) {
			ing.Generation++
		}
	}
	r.set(ing)
}

func (r *replica) stored(ing *v1alpha1.Ingress) *v1alpha1.Ingress {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, _ := r.objects[keyOf(ing)].(*v1alpha1.Ingress)
	return found
}

// elapse moves the bubble's clock, which takes no real time.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *replica) FollowSecret(name types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.followed.Insert(name)
	absent := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	switch secret := r.objects[keyOf(absent)]; {
	case r.slowSecrets:
	case secret != nil:
		r.Set(secret)
	default:
		r.Delete(absent)
	}
}

func (r *replica) ForgetSecret(name types.NamespacedName) { r.followed.Delete(name) }

func (r *replica) Leads(types.NamespacedName) bool {
	r.judged++
	return !r.follower
}

func (*replica) Refresh(context.Context, bool) (bool, []source.Watch) { return true, nil }

func (*replica) Gateways(_ *config.Config, listed []netip.Addr) []netip.Addr { return listed }

func (r *replica) Announce(ing metav1.Object, remarks []source.Remark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, remark := range remarks {
		r.announced = append(r.announced, ing.GetName()+":"+remark.Reason)
	}
}

func (r *replica) WriteStatus(ing *v1alpha1.Ingress, written v1alpha1.IngressStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failingWrites {
		r.unwritten = written
		return
	}
	r.writes++
	if r.objects[keyOf(ing)] == ing {
		next := ing.DeepCopy()
		next.Status = written
		r.objects[keyOf(ing)] = next
		r.Set(next)
	}
}

func (r *replica) WriteAPIStatus(object metav1.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes++
	if stored := r.objects[keyOf(object)]; stored != nil && stored.GetGeneration() == object.GetGeneration() {
		r.objects[keyOf(object)] = object
		r.Set(object)
	}
}

func (r *replica) ApplyService(service *corev1.Service)         { r.write(service) }
func (r *replica) DeleteService(service *corev1.Service)        { r.remove(service) }
func (r *replica) WriteIngressStatus(ing *networkingv1.Ingress) { r.WriteAPIStatus(ing) }
func (r *replica) WriteLease(lease *coordinationv1.Lease)       { r.write(lease) }
func (r *replica) DeleteLease(lease *coordinationv1.Lease)      { r.remove(lease) }

func (r *replica) write(object metav1.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes++
	r.objects[keyOf(object)] = object
	r.Set(object)
}

func (r *replica) remove(object metav1.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes++
	delete(r.objects, keyOf(object))
	r.Delete(object)
}

func (r *replica) Follow(feature source.Feature, on bool) []source.Watch {
	if on && r.slowFeatures {
		return feature.Watches()
	}
	return nil
}

func (r *replica) Watch(target readiness.Target, report func(readiness.Outcome)) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.probed++
	r.probes[&target] = report
	if !r.silentGateways {
		report(readiness.Outcome{Passed: true})
	}
	return func() { delete(r.probes, &target) }
}

func (r *replica) WatchLacks(report func(readiness.Lacks)) { r.reportLacks = report }

func (*replica) Nudge([]string) {}

func (r *replica) SetGateways(addresses []netip.Addr) { r.gateways = addresses }

// answer reports an outcome for every probe in progress.
func (r *replica) answer(outcome readiness.Outcome) {
	for _, report := range slices.Collect(maps.Values(r.probes)) {
		report(outcome)
	}
	synctest.Wait()
}

func (r *replica) wantState(t *testing.T, ing *v1alpha1.Ingress, ready corev1.ConditionStatus, reason, text string) {
	t.Helper()
	stored := r.stored(ing)
	got := status.Read(&stored.Status)
	if got.Ready != ready || got.Reason != reason || !strings.Contains(got.Message, text) || stored.Status.ObservedGeneration != stored.Generation {
		t.Fatalf("%s is %+v at generation %d of %d, want %s, %q and %q", ing.Name, got, stored.Status.ObservedGeneration, stored.Generation, ready, reason, text)
	}
}

func (r *replica) wantReady(t *testing.T, ing *v1alpha1.Ingress) {
	t.Helper()
	r.wantState(t, ing, corev1.ConditionTrue, "", "")
}

// wantRoute checks the cluster of a host's last route. It is empty if nothing is forwarded.
func (r *replica) wantRoute(t *testing.T, domain, cluster string) {
	t.Helper()
	got := ""
	for _, host := range r.virtualHosts() {
		if routes := host.GetRoutes(); slices.Contains(host.GetDomains(), domain) {
			got = routes[len(routes)-1].GetRoute().GetCluster()
		}
	}
	if got != cluster {
		t.Fatalf("%s leads to %q, want %q", domain, got, cluster)
	}
}

// virtualHosts are those of every space. A merged one's name begins with its space.
func (r *replica) virtualHosts() (all []*routev3.VirtualHost) {
	for _, table := range r.Store.List(xds.Table, true) {
		all = append(all, fixture.Must(table.Any().UnmarshalNew()).(*routev3.RouteConfiguration).GetVirtualHosts()...)
	}
	return all
}

func (r *replica) names(kind xds.Kind) sets.Set[string] {
	names := sets.New[string]()
	for _, resource := range r.Store.List(kind, true) {
		names.Insert(resource.Name)
	}
	return names
}

// published returns the bytes of every resource.
func (r *replica) published() map[xds.Key]string {
	all := map[xds.Key]string{}
	for kind := xds.Cluster; kind <= xds.Listener; kind++ {
		for _, resource := range r.Store.List(kind, true) {
			all[resource.Key] = string(resource.Any().GetValue())
		}
	}
	return all
}

// differences names the resources that are not the same in two snapshots.
func differences(a, b map[xds.Key]string) []string {
	var names []string
	for key := range sets.KeySet(a).Union(sets.KeySet(b)) {
		if a[key] != b[key] {
			names = append(names, key.Kind.String()+" "+key.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *replica) open() bool {
	select {
	case <-r.Store.Opened():
		return true
	default:
		return false
	}
}

// site returns an Ingress that sends public hosts to one Service.
func site(name, service string, hosts ...string) *v1alpha1.Ingress {
	return ns.Ingress(name, fixture.Rule(hosts, ns.To(service)))
}

func withTLS(ing *v1alpha1.Ingress, secret string) *v1alpha1.Ingress {
	ing.Spec.TLS = ns.TLS(secret)
	return ing
}
