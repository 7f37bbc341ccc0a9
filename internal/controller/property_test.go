package controller

import (
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"pgregory.net/rapid"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// The names are few, so that objects collide.
var (
	someHosts    = []string{"a.example.com", "A.example.com", "a.example.org", "b.example.com", "*.example.com", "*", "a.ns", "a.ns.svc", "not a host"}
	someServices = []string{"a", "b"}
	someSecrets  = []string{"one", "two", "broken"}
	renewed      = newCertificate(2100, anyCertificate.Leaf.DNSNames...)
)

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, label)]
}

func drawIngress(t *rapid.T) metav1.Object {
	ing := ns.Ingress(pick(t, "ingress", "x", "y", "z"))
	ing.UID = pick[types.UID](t, "uid", "1", "1", "1", "2")
	ing.CreationTimestamp = metav1.Unix(pick[int64](t, "age", 1, 2), 0)
	for range pick(t, "rules", 1, 2) {
		path := ns.Path("", pick(t, "service", someServices...), pick[int32](t, "port", 80, 80, 443))
		if pick(t, "mapped", false, false, true) {
			path = ns.Path("", "back", 80)
			path.RewriteHost = pick(t, "target", "a.ns", "a.example.com", "c.example.com")
		}
		rule := fixture.Rule(rapid.SliceOfN(rapid.SampledFrom(someHosts), 1, 2).Draw(t, "hosts"), path)
		rule.Visibility = pick(t, "visibility", v1alpha1.IngressVisibilityExternalIP, v1alpha1.IngressVisibilityClusterLocal)
		ing.Spec.Rules = append(ing.Spec.Rules, rule)
	}
	ing.Spec.TLS = pick(t, "tls", nil, ns.TLS("one"), ns.TLS("two", "*.example.com"), system.TLS("one"))
	ing.Labels = pick(t, "labels", nil, map[string]string{"team": "a"})
	ing.Annotations["kourier.knative.dev/disable-http2"] = pick(t, "disable-http2", "false", "true")
	ing.Annotations[networking.IngressClassAnnotationKey] += pick(t, "class", "", "", "", "", ".other")
	ing.Status = pick(t, "status", v1alpha1.IngressStatus{}, upstreamReady(0))
	ing.Status.Annotations = map[string]string{status.HostsAnnotation: pick(t, "recorded", "", "a.example.com", "*.example.com,b.example.com")}
	return ing
}

func drawService(t *rapid.T) metav1.Object {
	name := pick(t, "service", someServices...)
	return pick(t, "shape", ns.Service(name), ns.Service(name), ns.H2CService(name), ns.ExternalName(name, "example.org"))
}

func drawSlice(t *rapid.T) metav1.Object {
	slice := ns.Slice(pick(t, "slice", "a", "b", "c"), pick(t, "pods", []netip.Addr{pod}, []netip.Addr{pod.Next(), pod}, nil)...)
	slice.Labels[discoveryv1.LabelServiceName] = pick(t, "owner", "a", "b", "")
	return slice
}

func drawSecret(t *rapid.T) metav1.Object {
	secret := pick(t, "namespace", ns, system).Secret(pick(t, "secret", someSecrets...), pick(t, "certificate", anyCertificate, renewed))
	if secret.Name == "broken" { // One that had been usable would keep its certificate, which a new replica cannot know.
		secret.Data[corev1.TLSPrivateKeyKey] = []byte("nonsense")
	}
	return secret
}

// drawConfigMap draws no bad value, since its last good one depends on history by design.
func drawConfigMap(t *rapid.T) metav1.Object {
	bundle := system.ConfigMap("bundle", map[string]string{"ca.crt": string(anyCertificate.PEM)})
	bundle.Labels = map[string]string{networking.TrustBundleLabelKey: "true"}
	settings := system.ConfigMap(config.Name, map[string]string{
		"certs-secret-name":                    pick(t, "public", "one", "two", "broken", ""),
		"cluster-cert-secret":                  pick(t, "local", "", "two"),
		"enable-gateway-api":                   pick(t, "gateway API", "true", "true", "true", "false"),
		"enable-ingress":                       pick(t, "ingresses", "true", "true", "true", "false"),
		"hostless-ingress-namespaces":          pick(t, "hostless", "", "ns"),
		"enable-cryptomb":                      pick(t, "cryptomb", "false", "true"),
		"extauthz-host":                        pick(t, "authorizer", "", "auth:9000"),
		"retry-on-upstream-transient-failures": pick(t, "retry", "false", "true"),
	})
	return pick[metav1.Object](t, "configmap", settings, settings, bundle,
		system.ConfigMap("config-network", map[string]string{"system-internal-tls": "Enabled"}), system.Secret("routing-serving-certs", renewed))
}

func drawAPIRoute(t *rapid.T) metav1.Object {
	rule := fmt.Sprintf("{matches: [{path: {value: %s}}], backendRefs: [{%s}]}", pick(t, "path", "/", "/api"), pick(t, "backend",
		"name: a, port: 80", "name: b, port: 80", "name: a, namespace: ns, port: 80", "name: a, namespace: ns, group: serving.knative.dev, kind: Service"))
	r := sharedRoute(pick(t, "namespace", ns, ns, "other"), pick(t, "route", "x", "y"), pick(t, "hostnames", "", "a.example.com", "a.example.com, '*.example.com'", "b.example.com, a"), rule)
	r.UID, r.CreationTimestamp = pick[types.UID](t, "uid", "1", "1", "2"), metav1.Unix(pick[int64](t, "age", 1, 2), 0)
	r.Annotations = pick(t, "guard", nil, map[string]string{"kourier.knative.dev/allow-source-ranges": office})
	r.Spec.ParentRefs = append(r.Spec.ParentRefs, gatewayv1.ParentReference{Name: "own"}, gatewayv1.ParentReference{Kind: new(gatewayv1.Kind("ListenerSet")), Name: "x"})[pick(t, "first parent", 0, 0, 1):]
	if pick(t, "kind", false, false, false, true) {
		calls := ns.GRPCRoute(r.Name, "rules: ["+to("a")+"]")
		calls.Spec.CommonRouteSpec, calls.Spec.Hostnames = r.Spec.CommonRouteSpec, r.Spec.Hostnames
		return calls
	}
	return r
}

// drawAPIObject draws what routes attach to, and by.
func drawAPIObject(t *rapid.T) metav1.Object {
	listeners := "[" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{
		"{name: all, protocol: HTTP, port: 80}", "{name: exact, protocol: HTTP, port: 80, hostname: a.example.com}",
		"{name: wild, protocol: HTTPS, port: 443, hostname: '*.example.com', tls: {certificateRefs: [{name: one}]}}",
		"{name: chosen, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: two}]}, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {team: a}}}}}",
	}), 1, 3).Draw(t, "listeners"), ",") + "]"
	shared, own := gatewayOf(system, "kourier", listeners), gatewayOf(ns, "own", listeners)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns), Labels: pick(t, "labels", nil, map[string]string{"team": "a"})}}
	set := pick(t, "namespace", ns, system).ListenerSet(pick(t, "set", "x", "y"), system, listeners)
	set.CreationTimestamp = metav1.Unix(pick[int64](t, "age", 1, 2), 0)
	if pick(t, "parent", false, false, true) {
		set.Spec.ParentRef = gatewayv1.ParentGatewayReference{Name: "own"}
	}
	return pick[metav1.Object](t, "object", shared, shared, own, own, set, set, set, namespace, ourClass,
		ns.Grant("grant", `{from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: other}], to: [{kind: Service}]}`))
}

func drawKubernetesIngress(t *rapid.T) metav1.Object {
	ing := pick(t, "namespace", ns, ns, "other").IngressTo(pick(t, "ingress", "x", "y"), pick(t, "host", someHosts...), pick(t, "path", "/", "/api"), pick(t, "service", someServices...))
	ing.UID, ing.CreationTimestamp = pick[types.UID](t, "uid", "1", "1", "2"), metav1.Unix(pick[int64](t, "age", 1, 2), 0)
	ing.Spec.IngressClassName = pick(t, "class", nil, nil, nil, new("nginx"))
	ing.Spec.TLS = pick(t, "tls", nil, []networkingv1.IngressTLS{{SecretName: pick(t, "secret", someSecrets...)}})
	ing.Annotations = pick(t, "guard", nil, map[string]string{"nginx.ingress.kubernetes.io/" + pick(t, "annotation", "whitelist-source-range", "auth-tls-secret"): office})
	return pick[metav1.Object](t, "object", ing, ing, ing, ing, ing, ourIngressClass)
}

type event struct {
	object  metav1.Object
	deleted bool
}

func drawEvent(t *rapid.T) event {
	draw := pick(t, "kind", drawIngress, drawIngress, drawIngress, drawService, drawSlice, drawSecret, drawConfigMap, drawAPIRoute, drawAPIRoute, drawAPIObject,
		drawKubernetesIngress, drawKubernetesIngress)
	e := event{draw(t), pick(t, "deleted", false, false, false, true)}
	// Deleted settings stay in force by design, so they are emptied instead.
	if name := e.object.GetName(); e.deleted && (name == config.Name || name == "config-network") {
		return event{object: system.ConfigMap(name, nil)}
	}
	return e
}

// play delivers events alone or merged, with or without time between, and checks each snapshot.
func (r *replica) play(t *rapid.T, events []event) {
	for len(events) > 0 {
		batch := events[:min(len(events), pick(t, "merged", 1, 1, 3))]
		events = events[len(batch):]
		last := map[string]event{}
		for _, e := range batch {
			last[keyOf(e.object)] = e
		}
		var deleted, set []metav1.Object
		for _, key := range slices.Sorted(maps.Keys(last)) {
			if e := last[key]; e.deleted {
				deleted = append(deleted, e.object)
			} else {
				set = append(set, e.object)
			}
		}
		r.change(deleted, set)
		r.mustBeConsistent(t)
		elapse(pick(t, "pause", 0, 0, delayLimit))
	}
	elapse(time.Minute)
	r.mustBeConsistent(t)
}

// mustBeConsistent looks for what Envoy would reject or wait for.
func (r *replica) mustBeConsistent(t *rapid.T) {
	domains, clusters, secrets := sets.New[string](), r.names(xds.Cluster), r.names(xds.Secret).Insert("all", "none")
	for _, host := range r.virtualHosts() {
		if strings.Contains(host.GetName(), "/") { // It is in a Gateway's own space.
			host.Domains = []string{host.GetName()}
		}
		if domains.HasAny(host.GetDomains()...) {
			t.Fatalf("one of %q is served twice", host.GetDomains())
		}
		domains.Insert(host.GetDomains()...)
		for _, route := range host.GetRoutes() {
			if cluster := route.GetRoute().GetCluster(); cluster != "" && !clusters.Has(cluster) {
				t.Fatalf("%s leads to the missing cluster %s", host.GetName(), cluster)
			}
		}
	}
	for _, resource := range r.Store.List(xds.Listener, true) {
		for _, chain := range fixture.Must(resource.Any().UnmarshalNew()).(*listenerv3.Listener).GetFilterChains() {
			if secret, _, _ := strings.Cut(chain.GetName(), "@"); resource.Name != wire.CounterCluster && !secrets.Has(secret) {
				t.Fatalf("%s waits for the missing secret %s", resource.Name, chain.GetName())
			}
		}
	}
}

// mustEqualFreshBuild compares the snapshot with that of a replica which starts on the same objects.
func (r *replica) mustEqualFreshBuild(t rapid.TB) {
	fresh := newReplica()
	fresh.follower = true
	for _, key := range slices.Sorted(maps.Keys(r.objects)) {
		fresh.set(r.objects[key])
	}
	defer fresh.start().stop()
	if different := differences(r.published(), fresh.published()); len(different) > 0 {
		t.Fatalf("a fresh build differs in %q", different)
	}
}

func (r *replica) mustEndEmpty(t *rapid.T) {
	r.set(system.ConfigMap(config.Name, nil), system.ConfigMap("config-network", nil)) // Their settings outlive them.
	r.drop(slices.Collect(maps.Values(r.objects))...)
	r.mustEqualFreshBuild(t)
	x := r.index
	for what, left := range map[string]int{
		"ingresses": len(x.ingresses), "services": len(x.services), "slices": len(x.slices) + len(x.sliceOwners),
		"secrets": len(x.secrets) + len(x.outdatedSecrets), "unread secrets": x.unreadSecrets, "followed secrets": len(r.followed),
		"references": len(x.references) + len(x.users), "listings": len(x.foreign) + len(x.listed) + len(r.recorder.left) + len(r.judge.guardUsers), "bundles": len(r.settings.bundles),
		"Gateways and routes":   len(x.api.owners()) + len(x.api.sets) + len(x.api.grants) + len(x.api.namespaces) + len(r.routes.attached) + len(r.gatewayAPI.edits),
		"Kubernetes' Ingresses": len(x.kube.ingresses) + len(x.kube.classes) + len(x.kube.leases) + len(r.ingressAPI.edits),
		"delays":                len(r.delays.timers), "unsettled statuses": len(r.statuses.Unsettled()), "probes": len(r.probes),
	} {
		if left != 0 {
			t.Errorf("%d %s are left", left, what)
		}
	}
}

// reordered shuffles events as separate watches might: those of one object keep their order.
func reordered(t *rapid.T, events []event) []event {
	queues := map[string][]event{}
	for _, e := range events {
		queues[keyOf(e.object)] = append(queues[keyOf(e.object)], e)
	}
	shuffled := rapid.Permutation(events).Draw(t, "order")
	for i, e := range shuffled {
		key := keyOf(e.object)
		shuffled[i], queues[key] = queues[key][0], queues[key][1:]
	}
	return shuffled
}

func (e event) GoString() string { return fmt.Sprintf("%s (deleted: %t)", keyOf(e.object), e.deleted) }

// checkSeeded runs a property on so many fixed cases. Pass -rapid.seed and -rapid.checks for others.
func checkSeeded(t *testing.T, cases int, property func(t *rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": fmt.Sprint(cases), "rapid.nofailfile": "true"} {
		if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.Contains(arg, "-"+name) }) {
			fixture.NoError(t, flag.Set(name, value))
		}
	}
	rapid.Check(t, property)
}

// check runs a property on some events.
func check(t *testing.T, property func(t *rapid.T, events []event)) {
	t.Helper()
	checkSeeded(t, 25, func(t *rapid.T) {
		events := []event{{object: back}, {object: ns.Service("a")}, {object: ns.Slice("a", pod)}, {object: ns.Secret("one", anyCertificate)}, {object: system.Secret("one", anyCertificate)}}
		for _, object := range []metav1.Object{ourClass, ourIngressClass, bothOn, sharedGateway, system.Service(config.PublicService)} {
			events = append(events, event{object: object})
		}
		events = append(events, rapid.SliceOfN(rapid.Custom(drawEvent), 15, 50).Draw(t, "events")...)
		rapid.SyncTest(t, func(t *rapid.T) { property(t, events) })
	})
}

func TestLeaderEqualsAFreshBuildAndForgetsWhatIsDeleted(t *testing.T) {
	check(t, func(t *rapid.T, events []event) {
		leader := newReplica()
		leader.silentGateways = rapid.Bool().Draw(t, "silent gateways")
		defer leader.start().stop()
		leader.play(t, events)
		leader.mustEqualFreshBuild(t)
		leader.mustEndEmpty(t)
	})
}

func TestReplicasAgreeWhateverTheOrder(t *testing.T) {
	check(t, func(t *rapid.T, events []event) {
		first, second := newReplica(), newReplica()
		first.follower, second.follower = true, true
		defer first.start().stop()
		defer second.start().stop()
		first.play(t, events)
		second.play(t, reordered(t, events))
		if different := differences(first.published(), second.published()); len(different) > 0 {
			t.Fatalf("the replicas differ in %q", different)
		}
	})
}
