package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

var (
	ourClass      = fixture.GatewayClass("ours", gatewayapi.DefaultController)
	apiOn         = system.ConfigMap(config.Name, map[string]string{config.GatewayAPIKey: "true"})
	sharedGateway = gatewayOf(system, "kourier", `[{name: http, protocol: HTTP, port: 80}]`)
)

// gatewayOf returns one of our class, whose listeners admit every namespace unless they say otherwise.
func gatewayOf(in fixture.Namespace, name, listeners string) *gatewayv1.Gateway {
	g := in.APIGateway(name, "{gatewayClassName: ours, allowedListeners: {namespaces: {from: All}}, listeners: "+listeners+"}")
	for i, l := range g.Spec.Listeners {
		g.Spec.Listeners[i].AllowedRoutes = cmp.Or(l.AllowedRoutes, &gatewayv1.AllowedRoutes{Namespaces: &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromAll)}})
	}
	return g
}

// sharedRoute returns an HTTPRoute on the shared Gateway.
func sharedRoute(in fixture.Namespace, name, hostnames, rules string) *gatewayv1.HTTPRoute {
	return in.HTTPRoute(name, fmt.Sprintf("{parentRefs: [{name: kourier, namespace: %s}], hostnames: [%s], rules: [%s]}", system, hostnames, rules))
}

func to(service string) string { return "{backendRefs: [{name: " + service + ", port: 80}]}" }

func apiScenario(t *testing.T, test func(t *testing.T, r *replica)) {
	t.Helper()
	scenario(t, func(t *testing.T, r *replica) {
		r.set(ourClass, apiOn, sharedGateway, system.Service(config.PublicService))
		test(t, r)
	})
}

func (r *replica) wantAccepted(t *testing.T, route *gatewayv1.HTTPRoute, reason string) {
	t.Helper()
	fixture.Equal(t, "the reason of "+route.Name, gatewayapi.RouteOf(r.objects[keyOf(route)]).Acceptances(gatewayapi.DefaultController)[0].Reason, reason)
}

func TestARouteCostsWhatItChanges(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		for i := range 100 {
			r.set(sharedRoute(ns, fmt.Sprint("r", i), fmt.Sprintf("h%d.test", i), to("a")))
		}
		r.start()
		r.reportLacks(readiness.Lacks{AllAnswered: true})
		elapse(time.Minute)
		costs := func(what string, translations, writes int, changed string, change func()) {
			t.Helper()
			before := r.published()
			r.translated, r.writes = 0, 0
			change()
			elapse(time.Minute)
			fixture.Equal(t, what, fmt.Sprintln(r.translated, r.writes, differences(before, r.published())), fmt.Sprintln(translations, writes, changed))
		}
		costs("a new route", 1, 2, "[scope new.test table new.test]", func() { r.set(sharedRoute(ns, "new", "new.test", to("a"))) })
		costs("a route of another's", 0, 0, "[]", func() { r.set(ns.HTTPRoute("theirs", "{parentRefs: [{name: theirs}], rules: ["+to("b")+"]}")) })
		costs("ten routes, with one count", 10, 11, "[table h1.test]", func() {
			for i := range 10 {
				r.set(sharedRoute(ns, fmt.Sprint("more", i), "h1.test", to("a")))
			}
		})
		costs("one more listener", 0, 1, "[scope other.test table other.test]", func() {
			r.set(gatewayOf(system, "kourier", `[{name: http, protocol: HTTP, port: 80}, {name: other, protocol: HTTP, port: 80, hostname: other.test}]`))
		})
	})
}

func TestARoutesEditWaitsForItsBackendButARevocationDoesNot(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		grant := ns.Grant("grant", `{from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: other}], to: [{kind: Service}]}`)
		leadingTo := func(service string) *gatewayv1.HTTPRoute {
			return sharedRoute("other", "shop", "shop.test", to(service+", namespace: ns"))
		}
		r.start(grant, leadingTo("a"))
		r.set(leadingTo("c"))
		r.wantRoute(t, "shop.test", "ns/a")
		r.set(ns.Service("c"))
		r.wantRoute(t, "shop.test", "ns/a")
		r.set(ns.Slice("c", pod))
		r.wantRoute(t, "shop.test", "ns/c")

		r.set(leadingTo("never"))
		elapse(delayLimit)
		r.wantRoute(t, "shop.test", "")
		r.set(leadingTo("a"))
		r.set(leadingTo("never"))
		r.drop(grant)
		r.wantRoute(t, "shop.test", "")
	})
}

func TestAStartWaitsForTheGatewayAPI(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		r.slowFeatures = true
		r.start(sharedRoute(ns, "shop", "shop.test", to("a")))
		for _, watch := range source.GatewayAPI.Watches() {
			fixture.Equal(t, "it serves", r.running, false)
			r.CaughtUp(watch)
			synctest.Wait()
		}
		fixture.Equal(t, "it serves", r.running, true)
		r.wantRoute(t, "shop.test", "ns/a")

		// Another replica may be ahead of a watch that has failed, but has no rights that this one lacks.
		r.Lagging(source.HTTPRoutes, errors.New("timeout"))
		synctest.Wait()
		fixture.Equal(t, "routes are in doubt", r.doubts().Routes, true)
		r.Lagging(source.HTTPRoutes, fmt.Errorf("listing: %w", apierrors.NewForbidden(gatewayv1.Resource("httproutes"), "", errors.New("no"))))
		synctest.Wait()
		fixture.Equal(t, "routes are in doubt", r.doubts().Routes, false)
	})
}

// wide returns rules that make 1,024 routes.
func wide(name string) string {
	var matches []string
	for i := range 64 {
		matches = append(matches, fmt.Sprintf("{path: {value: /%s/%d}}", name, i))
	}
	return "{matches: [" + strings.Join(matches, ",") + "], backendRefs: [" + strings.Repeat("{name: a, port: 80},", 16) + "]}"
}

func TestAFullHostRefusesTheNewestRoute(t *testing.T) {
	for name, hostnames := range map[string][5]string{
		"one host": {"shop.test", "shop.test", "shop.test", "shop.test", "shop.test"},
		// The last would be repeated under each of the others.
		"wildcards": {"'*.a.test'", "'*.b.test'", "", "", "'*.test'"},
	} {
		t.Run(name, func(t *testing.T) {
			apiScenario(t, func(t *testing.T, r *replica) {
				r.start()
				var all []*gatewayv1.HTTPRoute
				for i, hostname := range hostnames {
					if hostname == "" {
						continue
					}
					next := sharedRoute(ns, fmt.Sprint("r", 9-i), hostname, wide(fmt.Sprint(i)))
					next.CreationTimestamp, next.Annotations = metav1.Unix(int64(i), 0), map[string]string{"kourier.knative.dev/allow-source-ranges": office}
					all = append(all, next)
					r.set(next)
				}
				newest := all[len(all)-1]
				r.wantAccepted(t, all[len(all)-2], "Accepted")
				r.wantAccepted(t, newest, "LimitExceeded")
				// Its guarded paths must not fall to another route.
				refused := slices.ContainsFunc(r.virtualHosts(), func(host *routev3.VirtualHost) bool {
					return slices.ContainsFunc(host.GetRoutes(), func(each *routev3.Route) bool {
						return each.GetMatch().GetPathSeparatedPrefix() == "/4/0" && each.GetDirectResponse().GetStatus() == http.StatusServiceUnavailable
					})
				})
				fixture.Equal(t, "its paths answer 503", refused, true)
				r.drop(all[1])
				r.wantAccepted(t, newest, "Accepted")
			})
		})
	}
}

func TestARouteThatIsTooLargeAnswers503(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		large := sharedRoute(ns, "large", "shop.test", wide("a")+","+wide("b"))
		r.start(large)
		r.wantAccepted(t, large, "UnsupportedValue")
		fixture.Equal(t, "the status", r.virtualHosts()[0].GetRoutes()[0].GetDirectResponse().GetStatus(), http.StatusServiceUnavailable)
	})
}

func TestARouteWaitsForRoom(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		r.start(system.GatewayPod("gateway", "120Mi"))
		first, second := sharedRoute(ns, "first", "a.test, f.test", wide("a")), sharedRoute(ns, "second", "b.test, c.test, d.test, e.test", wide("a"))
		r.set(first)
		r.set(second)
		r.wantAccepted(t, first, "Accepted")
		r.wantAccepted(t, second, "GatewaysFull")
		r.mustEqualFreshBuild(t)
		r.drop(first)
		r.wantAccepted(t, second, "Accepted")
	})
}

func TestGatewaysShareALimitedNumberOfPorts(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		withPorts := func(age, count int) *gatewayv1.Gateway {
			var listeners []string
			for i := range count {
				listeners = append(listeners, fmt.Sprintf("{name: l%d, protocol: HTTP, port: %d}", i, i+1))
			}
			g := gatewayOf(ns, fmt.Sprint("g", age), "["+strings.Join(listeners, ",")+"]")
			g.CreationTimestamp = metav1.Unix(int64(age), 0)
			return g
		}
		refused := func() (names []string) {
			elapse(time.Minute)
			for _, finding := range r.gatewayAPI.report().Problems {
				names = append(names, finding.Object)
			}
			return slices.Compact(names)
		}
		r.start(withPorts(1, 1), withPorts(2, 64), withPorts(3, 64), withPorts(4, 64), withPorts(5, 64))
		fixture.Equal(t, "who is refused a port", fmt.Sprint(refused()), "[Gateway ns/g5]")
		r.set(withPorts(1, 2)) // Even the oldest takes no port that is in use.
		fixture.Equal(t, "who is refused a port", fmt.Sprint(refused()), "[Gateway ns/g1 Gateway ns/g5]")
		r.drop(withPorts(2, 64))
		fixture.Equal(t, "who is refused a port", len(refused()), 0)
	})
}

func TestAPortThatIsGivenUpRests(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		r.start()
		// Each Gateway has many ports, so that some would meet by their hashes.
		targetsOf := func(name string) sets.Set[uint16] {
			var listeners []string
			for i := range 64 {
				listeners = append(listeners, fmt.Sprintf("{name: l%d, protocol: HTTP, port: %d}", i, i+1))
			}
			g := gatewayOf(ns, name, "["+strings.Join(listeners, ",")+"]")
			r.set(g)
			defer r.drop(g)
			return sets.New(slices.Collect(maps.Values(r.gatewayAPI.gateways.book.Of(owner.Gateway.Name(g.Namespace, name)).Targets))...)
		}
		used := sets.New[uint16]()
		for i := range 12 {
			used = used.Union(targetsOf(fmt.Sprint("g", i)))
		}
		fixture.Equal(t, "the targets", used.Len(), 12*64)
	})
}

func TestAPlainBackendIsSpokenToInPlainHTTP1(t *testing.T) {
	apiScenario(t, func(t *testing.T, r *replica) {
		named := ns.H2CService("named") // Only a revision's port chooses HTTP/2 by its name.
		named.Spec.Ports[0].AppProtocol, named.Spec.Ports[0].Port = nil, 80
		r.set(system.ConfigMap("config-network", map[string]string{"system-internal-tls": "Enabled"}), system.Secret("routing-serving-certs", anyCertificate))
		r.start(named, sharedRoute(ns, "shop", "shop.test", to("named")))
		name := r.virtualHosts()[0].GetRoutes()[0].GetRoute().GetCluster()
		for _, resource := range r.Store.List(xds.Cluster, true) {
			if resource.Name == name {
				text := fmt.Sprint(fixture.Must(resource.Any().UnmarshalNew()))
				fixture.Equal(t, "the cluster has TLS, and HTTP/2", fmt.Sprint(strings.Contains(text, "transport_socket"), strings.Contains(text, "http2_protocol_options")), "false false")
				return
			}
		}
		t.Fatalf("no cluster is called %q", name)
	})
}
