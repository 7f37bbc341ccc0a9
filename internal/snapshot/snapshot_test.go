package snapshot

import (
	"crypto/sha256"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

const ns = fixture.Namespace("ns")

var (
	pod            = netip.MustParseAddr("10.0.0.1")
	first, renewed = fixture.NewCertificate("a"), fixture.NewCertificate("a")
)

// world is a snapshot with its Publisher and Endpoints. Every Service and Secret exists, and every claim is granted.
type world struct {
	*Snapshot
	pods         []netip.Addr
	certificates map[types.NamespacedName]*certificate.Certificate
	translating  types.NamespacedName
	// published has what the last Flush put (+) or removed (-).
	published []string
}

func newWorld() *world {
	w := &world{pods: []netip.Addr{pod}, certificates: map[types.NamespacedName]*certificate.Certificate{}}
	w.Snapshot = New(w, w, metrics.Discard())
	w.Configure(settings(nil))
	w.Flush(false)
	return w
}

func settings(data map[string]string) Settings {
	env := fixture.Must(config.NewEnvironment(func(string) (string, bool) { return "", false }))
	cfg, _ := config.NewLoader(env).Load(data, nil)
	return Settings{Config: &cfg}
}

func named(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: string(ns), Name: name}
}

func parse(secret string, c *fixture.Certificate) *certificate.Certificate {
	parsed, _ := certificate.Parse(named(secret), ns.Secret(secret, c))
	return parsed
}

func (w *world) Publish(update xds.Update) {
	for key, r := range update.Resources {
		w.published = append(w.published, map[bool]string{true: "+", false: "-"}[r != nil]+key.Kind.String()+" "+key.Name)
	}
	if update.Listeners != nil {
		w.published = append(w.published, "+listeners")
	}
}

func (w *world) Slices(service types.NamespacedName) []*discoveryv1.EndpointSlice {
	return []*discoveryv1.EndpointSlice{ns.Slice(service.Name, w.pods...)}
}

func (*world) Service(name types.NamespacedName) *corev1.Service    { return ns.Service(name.Name) }
func (w *world) IngressServing(string) *v1alpha1.Ingress            { return nil }
func (w *world) IngressesOfOtherClasses(string) []*v1alpha1.Ingress { return nil }
func (w *world) RoutesTo(types.NamespacedName) []*v1alpha1.Ingress  { return nil }
func (w *world) Holder(string) types.NamespacedName                 { return w.translating }
func (*world) TrustsBackends() bool                                 { return false }

func (w *world) Certificate(secret types.NamespacedName) (*certificate.Certificate, *problem.Problem) {
	if w.certificates[secret] == nil {
		w.certificates[secret] = parse(secret.Name, first)
	}
	return w.certificates[secret], nil
}

// serve serves one public host, with a certificate unless secret is empty.
func (w *world) serve(owner, host, service, secret string) {
	ing := ns.Ingress(owner, fixture.Rule([]string{host}, ns.To(service)))
	if secret != "" {
		ing.Spec.TLS = []v1alpha1.IngressTLS{{SecretName: secret}}
	}
	w.translating = named(owner)
	w.Serve(w.translating, Encode(generator.Translate(ing, w, w.settings.Config)))
}

func (w *world) drop(owner string) { w.Serve(named(owner), Encoded{}) }

func (w *world) wantFlushed(t *testing.T, want ...string) {
	t.Helper()
	w.published = nil
	w.Flush(false)
	slices.Sort(w.published)
	if !slices.Equal(w.published, want) {
		t.Fatalf("published %q, want %q", w.published, want)
	}
}

func TestSharedResourcesStayUntilTheirLastUserGoes(t *testing.T) {
	w := newWorld()
	w.serve("a", "app.example.com", "shared", "tls")
	w.wantFlushed(t, "+cluster ns/shared", "+endpoints ns/shared", "+listeners", "+secret ns/tls", "+table app.example")
	w.serve("b", "app.example.org", "shared", "tls")
	w.wantFlushed(t, "+listeners", "+table app.example")
	w.serve("b", "app.example.org", "shared", "tls")
	w.wantFlushed(t, "+table app.example")
	w.drop("a")
	w.wantFlushed(t, "+listeners", "+table app.example")
	w.drop("b")
	w.wantFlushed(t, "+listeners", "-cluster ns/shared", "-endpoints ns/shared", "-secret ns/tls", "-table app.example")
	w.wantFlushed(t)

	if s := w.Snapshot; len(s.shares)+len(s.tables)+len(s.hosts)+len(s.serverNames.public)+len(s.serverNames.local)+len(s.serverNames.wildcards)+len(s.backends)+len(s.certificates)+len(s.mappings) > 0 {
		t.Errorf("something is left in %+v", s)
	}
}

func TestTheFallbackTableStaysWhenEmpty(t *testing.T) {
	w := newWorld()
	w.serve("a", "*", "app", "")
	w.Flush(false)
	w.drop("a")
	w.wantFlushed(t, "+table *.*", "-cluster ns/app", "-endpoints ns/app")
}

func TestEndpointsAndRenewalsTouchOneResource(t *testing.T) {
	w := newWorld()
	w.serve("a", "app.example.com", "app", "tls")
	w.Flush(false)
	for _, step := range []struct {
		pods []netip.Addr
		want bool
	}{{[]netip.Addr{pod.Next()}, false}, {nil, true}, {nil, false}, {[]netip.Addr{pod}, true}} {
		w.pods = step.pods
		if got := w.UpdateEndpoints(named("app")); got != step.want {
			t.Errorf("with the pods %v, a change of availability is %t", step.pods, got)
		}
		w.wantFlushed(t, "+endpoints ns/app")
	}

	w.Renew(parse("tls", renewed))
	w.Renew(parse("unused", renewed))
	w.wantFlushed(t, "+secret ns/tls")
	want := readiness.Handshake{Port: 8443, ServerName: "app.example.com", Fingerprint: sha256.Sum256(renewed.Leaf.Raw)}
	if target, _ := w.Proof(named("a")); !slices.Equal(target.Handshakes, []readiness.Handshake{want}) {
		t.Errorf("the handshakes are %v, want %v", target.Handshakes, want)
	}
}

func TestListenersAreBuiltOnlyForSettingsThatDiffer(t *testing.T) {
	w := newWorld()
	w.Configure(settings(nil))
	w.wantFlushed(t)

	next := settings(map[string]string{"certs-secret-name": "default"})
	w.Configure(next)
	w.wantFlushed(t, "+listeners", "+table *.*")
	next.Public = parse("default", first)
	w.Configure(next)
	w.wantFlushed(t, "+listeners", "+secret ns/default")
	next.Public = parse("default", renewed)
	w.Configure(next)
	w.wantFlushed(t, "+secret ns/default")
	next.Public = nil
	w.Configure(next)
	w.wantFlushed(t, "+listeners", "-secret ns/default")
}

func TestAHostMayPassToItsNextHolderInEitherOrder(t *testing.T) {
	for _, nextFirst := range []bool{true, false} {
		w := newWorld()
		w.serve("old", "app.example.com", "old", "tls")
		if nextFirst {
			w.serve("next", "app.example.com", "next", "")
		}
		w.drop("old")
		if !nextFirst {
			w.serve("next", "app.example.com", "next", "")
		}
		w.shares[named("next")].Remodel = func() []*route.VirtualHost { return nil }
		found := w.Lookup(Query{Host: "app.example.com", ServerName: "app.example.com"})
		if found.Owner != named("next") || found.Secret != "" || len(found.Addresses["ns/next"]) != 1 {
			t.Errorf("found %+v", found)
		}
	}
}

func TestLookupChoosesTheCertificateThatTheListenersDo(t *testing.T) {
	w := newWorld()
	withDefault := settings(map[string]string{"certs-secret-name": "default"})
	withDefault.Public = parse("default", first)
	w.Configure(withDefault)
	w.serve("wild", "*.example.com", "app", "wild")
	w.serve("own", "own.example.com", "app", "own")
	w.Flush(false)
	w.serve("plain", "plain.example.com", "app", "")
	w.wantFlushed(t, "+listeners", "+table plain.example")

	listed := w.secretsByName(false)
	for name, want := range map[string]string{
		"own.example.com": "ns/own", "plain.example.com": "ns/default", "a.b.example.com": "ns/wild", "example.org": "ns/default",
	} {
		byListeners := listed.Default
		for _, pattern := range slices.Backward(hosts.Patterns(name)) {
			if secret := listed.ByName[pattern]; secret != "" {
				byListeners = secret
			}
		}
		if got := w.Lookup(Query{ServerName: name}).Secret; got != want || byListeners != want {
			t.Errorf("%s gets %q, and %q in the listeners; want %q", name, got, byListeners, want)
		}
		if got := w.Lookup(Query{ServerName: name, Local: true}).Secret; got != "" {
			t.Errorf("%s gets %q on the cluster-local port", name, got)
		}
	}
}
