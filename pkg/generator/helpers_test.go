package generator_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

const (
	ns = fixture.Namespace("ns")
	// takenHost is held by another Ingress.
	takenHost = "taken.example.com"
)

type (
	ingress = v1alpha1.Ingress
	path    = v1alpha1.HTTPIngressPath
	pairs   = map[string]string
)

// world implements generator.Objects.
type world struct {
	objects   []metav1.Object
	cfg       config.Config
	untrusted bool
	holder    types.NamespacedName
}

// newWorld has these objects and settings, and the Services a and b.
func newWorld(settings pairs, objects ...metav1.Object) *world {
	env := fixture.Must(config.NewEnvironment(func(string) (string, bool) { return "", false }))
	loader := config.NewLoader(env)
	loader.CheckPolicy = policy.CheckDefault
	cfg, _ := loader.Load(settings, nil)
	return &world{cfg: cfg, objects: append(objects, ns.Service("a"), ns.Service("b"))}
}

func find[T metav1.Object](w *world, name types.NamespacedName) (none T) {
	for _, object := range w.objects {
		if found, ok := object.(T); ok && fixture.NameOf(object) == name {
			return found
		}
	}
	return none
}

func (w *world) Service(name types.NamespacedName) *corev1.Service {
	return find[*corev1.Service](w, name)
}

func (w *world) Certificate(name types.NamespacedName) (*certificate.Certificate, *problem.Problem) {
	return certificate.Parse(name, find[*corev1.Secret](w, name))
}

func (w *world) Holder(host string) types.NamespacedName {
	if host == takenHost {
		return types.NamespacedName{Namespace: "other", Name: "holder"}
	}
	return w.holder
}

func (w *world) ingresses(wanted func(*ingress) bool) (found []*ingress) {
	for _, object := range w.objects {
		if ing, ok := object.(*ingress); ok && wanted(ing) {
			found = append(found, ing)
		}
	}
	return found
}

// isOurs takes an Ingress with no class for ours, as standalone mode does.
func isOurs(ing *ingress) bool {
	return cmp.Or(ing.Annotations[networking.IngressClassAnnotationKey], config.DefaultIngressClass) == config.DefaultIngressClass
}

func (w *world) claiming(host string, ours bool) []*ingress {
	return w.ingresses(func(ing *ingress) bool {
		return isOurs(ing) == ours && slices.Contains(knative.Claims(ing, w.cfg.Environment), host)
	})
}

func (w *world) IngressServing(domain string) *ingress { return cmp.Or(w.claiming(domain, true)...) }

func (w *world) IngressesOfOtherClasses(host string) []*ingress { return w.claiming(host, false) }

func (w *world) RoutesTo(service types.NamespacedName) []*ingress {
	return w.ingresses(func(ing *ingress) bool { return slices.Contains(knative.Revisions(ing), service) })
}

func (w *world) TrustsBackends() bool { return !w.untrusted }

// translate also checks what must hold of every result.
func (w *world) translate(t *testing.T, ing *ingress) generator.Result {
	t.Helper()
	w.holder = fixture.NameOf(ing)
	result := generator.Translate(ing, w, &w.cfg)

	clusters, domains := sets.New("unavailable"), sets.New[string]()
	for _, b := range result.Backends {
		fixture.MustBeValid(t, b.Cluster())
		clusters.Insert(b.Name)
	}
	for _, host := range result.VirtualHosts {
		fixture.MustBeValid(t, host)
		for _, domain := range host.GetDomains() {
			if domains.Has(strings.ToLower(domain)) || envoy.TableFor(domain) != envoy.TableFor(host.GetDomains()[0]) {
				t.Fatalf("domain %q is repeated, or in the wrong table", domain)
			}
			domains.Insert(domain)
		}
		for _, route := range host.GetRoutes() {
			if routed := clustersOf(route); !clusters.HasAll(routed...) {
				t.Fatalf("a route leads to %q, and the clusters are %q", routed, sets.List(clusters))
			}
		}
	}
	return result
}

// app returns an Ingress with one public host.
func app(paths ...path) *ingress {
	return ns.Ingress("app", fixture.Rule([]string{"app.example.com"}, paths...))
}

func withHosts(hosts ...string) *ingress { return ns.Ingress("app", fixture.Rule(hosts, ns.To("a"))) }

func annotated(ing *ingress, annotations pairs) *ingress {
	for name, value := range annotations {
		ing.Annotations["kourier.knative.dev/"+name] = value
	}
	return ing
}

func each[T, U any](items []T, convert func(T) U) (converted []U) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantProblem expects one problem, or none if reason is empty.
func wantProblem(t *testing.T, problems []problem.Problem, reason problem.Reason, text string) {
	t.Helper()
	if reason == "" && len(problems) == 0 {
		return
	}
	if len(problems) != 1 || problems[0].Reason != reason || !strings.Contains(problems[0].Message, text) {
		t.Errorf("problems are %q, want only %q with %q", problems, reason, text)
	}
}

func clustersOf(route *routev3.Route) []string {
	if name := route.GetRoute().GetCluster(); name != "" {
		return []string{name}
	}
	return each(route.GetRoute().GetWeightedClusters().GetClusters(), (*routev3.WeightedCluster_ClusterWeight).GetName)
}

// outcomes says where each prefix of the first host leads, leaving out the routes for probes.
func outcomes(result generator.Result) (lines []string) {
	for _, route := range result.VirtualHosts[0].GetRoutes() {
		if !slices.ContainsFunc(route.GetMatch().GetHeaders(), func(h *routev3.HeaderMatcher) bool { return strings.HasPrefix(h.GetName(), "k-network-") }) {
			status := fmt.Sprint(cmp.Or(route.GetDirectResponse().GetStatus(), 301))
			lines = append(lines, route.GetMatch().GetPrefix()+" "+cmp.Or(strings.Join(clustersOf(route), "+"), status))
		}
	}
	return lines
}

func headerText(headers []*corev3.HeaderValueOption) string {
	return strings.Join(each(headers, func(h *corev3.HeaderValueOption) string {
		return h.GetHeader().GetKey() + "=" + h.GetHeader().GetValue()
	}), " ")
}
