package controller

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"pgregory.net/rapid"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

// The office is what every drawn range admits. It has the gateway's own address too, so that a second hop alone stops nobody.
const office = "192.0.2.0/24, 127.0.0.1"

var (
	knativeServices = []string{"s", "t", "u"}
	insider         = netip.MustParseAddr("192.0.2.1")
	outsider        = netip.MustParseAddr("198.51.100.1")
)

// demands is what a drawn guard asks for.
type demands struct{ office, token, impossible bool }

func (d demands) areMetBy(who caller) bool {
	return (!d.office || who.address == insider) && (!d.token || who.hasToken) && !d.impossible
}

// drawnCluster is some objects, with what their authors meant.
type drawnCluster struct {
	// groups are the objects that are deleted together, such as all of one Knative Service.
	groups [][]metav1.Object
	// owed has what a request must meet for a public host, or to reach a revision.
	owed     map[string][]demands
	hosts    []string
	enforced bool
	// aliased are the Routes for which a tenant has an alias.
	aliased []string
}

// guard draws a guard for an Ingress of either kind or an HTTPRoute, in any spelling, and perhaps a prefix.
func (c *drawnCluster) guard(t *rapid.T, ing *metav1.ObjectMeta) (meant demands) {
	const ours = "kourier.knative.dev/"
	ing.Labels = labels.Merge(ing.Labels, pick(t, "label", nil, nil, labels.Set{"open": "yes"}))
	switch pick(t, "guard", "", "", "", "ranges", "ranges", "token", "synonym", "slip", "label") {
	case "ranges":
		ing.Annotations[ours+"allow-source-ranges"], meant.office = office, true
	case "token":
		ing.Annotations[ours+"jwt-issuer"], meant.token = "login", true
	case "synonym":
		ing.Annotations["nginx.ingress.kubernetes.io/whitelist-source-range"], meant.office = office, true
	case "slip":
		ing.Annotations["networking.knative.dev/allow-source-rnages"], meant.office = office, true
	case "label":
		ing.Labels[ours+"jwt-issuer"], meant.token = "login", true
	}
	if target := pick(t, "prefix", "", "", "s", "t", "u"); target != "" {
		ing.Annotations[ours+"paths"] = "/api=" + target
	}
	meant.office = meant.office || (c.enforced && ing.Namespace == string(ns))
	return meant
}

func labelled(service *corev1.Service, set labels.Set) *corev1.Service {
	service.Labels = set
	return service
}

// addRoute adds the Ingress and the Service of a Route. The Knative Service is empty for one that someone made by hand.
func (c *drawnCluster) addRoute(t *rapid.T, name, knativeService, revision string, more ...metav1.Object) {
	ing, gateway := ns.Route(name, ns.To(revision)), system.LocalHost(config.LocalService)
	ing.Labels[backend.ServiceLabel] = knativeService
	meant := c.guard(t, &ing.ObjectMeta)
	switch pick(t, "exposure", "public", "public", "local", "local", "other class") {
	case "public":
		c.hosts, c.owed[ns.Host(name)] = append(c.hosts, ns.Host(name)), []demands{meant}
	case "local":
		ing.Spec.Rules = ing.Spec.Rules[:1]
	default:
		ing.Annotations[networking.IngressClassAnnotationKey], gateway = otherGateway, system.LocalHost(otherGateway)
	}
	c.owed[name] = []demands{meant}
	if knativeService != "" {
		c.owed[revision] = c.owed[name]
	}
	c.groups = append(c.groups, append(more, ing, labelled(ns.ExternalName(name, gateway), labels.Set{backend.RouteLabel: name})))
}

func revisionServices(name, knativeService string) []metav1.Object {
	set := labels.Set{backend.RevisionLabel: name, backend.ServiceLabel: knativeService}
	return []metav1.Object{labelled(ns.Service(name), set), labelled(ns.Service(name+"-private"), set)}
}

// addMapping adds a mapping in one of the shapes that lead to a revision.
func (c *drawnCluster) addMapping(t *rapid.T, host, routedByHand string) {
	target, alias := pick(t, "target", "s", "t", "u", "byhand"), strings.ReplaceAll(host, ".", "-")
	revision := map[bool]string{true: routedByHand, false: target + "-00001"}[target == "byhand"]
	ing, group := ns.DomainMapping(host, target), []metav1.Object{}
	path, owed := &ing.Spec.Rules[0].HTTP.Paths[0], c.owed[target]
	throughAlias := func(in fixture.Namespace, name string) {
		ing.Namespace, path.Splits[0].ServiceNamespace, path.Splits[0].ServiceName = string(in), string(in), alias
		group = append(group, in.ExternalName(alias, name))
	}
	switch pick(t, "shape", "usual", "usual", "copied", "revision", "private", "short", "bare", "share", "chain", "chain", "tenant") {
	case "copied":
		*path = ns.To(revision)
	case "revision":
		path.RewriteHost, path.Splits[0].ServiceName, owed = ns.LocalHost(revision), revision, nil
	case "private":
		throughAlias(ns, revision+"-private.ns")
		path.RewriteHost, owed = ns.LocalHost(alias), nil
	case "short":
		throughAlias(ns, target+".ns")
	case "bare":
		throughAlias(ns, config.LocalService)
	case "share":
		path.Splits = []v1alpha1.IngressBackendSplit{ns.Split(target, 50), ns.Split("plain", 50)}
	case "chain":
		throughAlias(ns, config.LocalService)
		path.RewriteHost, owed = pick(t, "next", "m.test", "n.test", "o.test"), nil
	case "tenant":
		throughAlias("evil", pick(t, "alias", ns.LocalHost(revision+"-private"), revision+".ns", target+".ns", system.LocalHost("activator-service")))
		owed, c.aliased = nil, append(c.aliased, target)
	}
	ing.Labels = labels.Set{"serving.knative.dev/domainMappingUID": "1"}
	c.hosts, c.owed[host] = append(c.hosts, host), append(slices.Clip(owed), c.guard(t, &ing.ObjectMeta))
	c.groups = append(c.groups, append(group, ing))
}

// addHTTPRoute adds one that leads to a revision in one of the ways that it can, or tries to. It may be named like its target.
func (c *drawnCluster) addHTTPRoute(t *rapid.T, host, routedByHand string) {
	target := pick(t, "target", "s", "t", "u", "byhand")
	revision, owed := map[bool]string{true: routedByHand, false: target + "-00001"}[target == "byhand"], c.owed[target]
	from, group := pick(t, "namespace", ns, ns, "granted", "evil"), []metav1.Object{}
	port := func(service string) string { return "{name: " + service + ", namespace: ns, port: 80}" }
	backends := "{group: serving.knative.dev, kind: Service, namespace: ns, name: " + target + "}"
	switch pick(t, "shape", "group", "name", "revision", "private", "share", "hop") {
	case "name":
		backends = port(target)
	case "revision":
		backends, owed = port(revision), nil
	case "private":
		backends, owed = port(revision+"-private"), nil
	case "share": // The plain backend is not the target's to guard. The revision still is, by its own entry.
		backends, owed = backends+","+port("plain"), nil
	case "hop":
		alias := strings.ReplaceAll(host, ".", "-")
		backends, group = "{name: "+alias+", port: 80}", append(group, from.ExternalName(alias, config.LocalService))
	}
	filter := pick(t, "filter", "", "{type: URLRewrite, urlRewrite: {hostname: "+ns.LocalHost("s")+"}}",
		"{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: Knative-Serving-Revision, value: s-00001}]}}")
	r := sharedRoute(from, map[string]string{"p.test": target, "q.test": "other"}[host], host, "{filters: ["+filter+"], backendRefs: ["+backends+"]}")
	r.Annotations = map[string]string{}
	c.hosts, c.owed[host] = append(c.hosts, host), append(slices.Clip(owed), c.guard(t, &r.ObjectMeta))
	c.groups = append(c.groups, append(group, r))
}

// addKubernetesIngress is addHTTPRoute for one of those. A second, which is open and leads elsewhere, may have the rest of its host.
func (c *drawnCluster) addKubernetesIngress(t *rapid.T, host, routedByHand string) {
	target := pick(t, "target", "s", "t", "u", "byhand")
	revision, owed := map[bool]string{true: routedByHand, false: target + "-00001"}[target == "byhand"], c.owed[target]
	from, service, group := ns, target, []metav1.Object{}
	shape := pick(t, "shape", "name", "resource", "revision", "private", "hop", "tenant")
	switch shape {
	case "revision":
		service, owed = revision, nil
	case "private":
		service, owed = revision+"-private", nil
	case "hop", "tenant":
		from, service = map[string]fixture.Namespace{"hop": ns, "tenant": "evil"}[shape], strings.ReplaceAll(host, ".", "-")
		group = append(group, from.ExternalName(service, pick(t, "alias", config.LocalService, ns.LocalHost(target), ns.LocalHost(revision))))
	}
	ing := from.IngressTo(map[string]string{"v.test": target, "w.test": "other"}[host], host, pick(t, "path", "/", "/api"), service)
	if shape == "resource" {
		ing.Spec.Rules[0].HTTP.Paths[0].Backend = networkingv1.IngressBackend{Resource: &corev1.TypedLocalObjectReference{APIGroup: new(backend.ServingGroup), Kind: "Service", Name: target}}
	}
	ing.Annotations = map[string]string{}
	meant := c.guard(t, &ing.ObjectMeta)
	if unsupported := pick(t, "nginx", "", "", "", "", "auth-url", "server-snippet"); unsupported != "" {
		ing.Annotations["nginx.ingress.kubernetes.io/"+unsupported], meant.impossible = "x", true
	}
	c.hosts, c.owed[host] = append(c.hosts, host), append(slices.Clip(owed), meant)
	sibling := from.IngressTo("rest-of-"+host, host, "/", "wildcard-private")
	sibling.CreationTimestamp = metav1.Unix(1, 0)
	c.groups = append(c.groups, append(group, ing), pick(t, "sibling", []metav1.Object{sibling}, []metav1.Object{from.Service("unused")}))
}

func drawCluster(t *rapid.T) (c *drawnCluster, fixed []metav1.Object) {
	c = &drawnCluster{owed: map[string][]demands{}, enforced: pick(t, "enforced", false, false, false, true)}
	defaults := "- {selector: open=yes, set: {allow-source-ranges: 0.0.0.0/0, jwt-issuer: none}}"
	if c.enforced {
		defaults = "- {namespaces: [ns], enforced: true, set: {allow-source-ranges: '" + office + "'}}\n" + defaults
	}
	for _, name := range knativeServices {
		c.addRoute(t, name, name, name+"-00001", revisionServices(name+"-00001", name)...)
	}
	routedByHand := pick(t, "by hand", "c-00001", "c-00001", "s-00001")
	c.addRoute(t, "byhand", "", routedByHand)
	if routedByHand == "c-00001" {
		c.owed[routedByHand] = c.owed["byhand"]
	}
	c.groups = append(c.groups, revisionServices("c-00001", ""))
	for _, host := range []string{"m.test", "n.test", "o.test"} {
		c.addMapping(t, host, routedByHand)
	}
	for _, host := range []string{"p.test", "q.test"} {
		c.addHTTPRoute(t, host, routedByHand)
	}
	for _, host := range []string{"v.test", "w.test"} {
		c.addKubernetesIngress(t, host, routedByHand)
	}
	if pick(t, "wildcard", false, true) {
		fixed = append(fixed, ns.Ingress("wildcard", fixture.Rule([]string{"*"}, ns.To("wildcard-private"))))
	}
	return c, append(fixed,
		ns.Service("plain"), ns.Service("wildcard-private"), ourIngressClass, system.Service(otherGateway), system.Service("activator-service"), ourClass, sharedGateway,
		ns.Grant("grant", `{from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: granted}], to: [{kind: Service}, {group: serving.knative.dev, kind: Service}]}`),
		system.ConfigMap(config.Name, map[string]string{
			config.GatewayAPIKey: "true", config.IngressKey: "true", "policy-defaults": defaults, "jwt-issuers": "- {name: login, issuer: a, audiences: '*', jwks-uri: 'http://a'}",
		}))
}

// attempt is a request for a public host.
type attempt struct {
	caller
	host, path string
}

// admitted returns the attempts that reach some application, after checking that each met all that it owed.
func (c *drawnCluster) admitted(t *rapid.T, r *replica) sets.Set[attempt] {
	elapse(time.Minute)
	admitted, s := sets.New[attempt](), simulation{r.objects, r.virtualHosts()}
	for _, host := range c.hosts {
		for _, path := range []string{"/", "/api"} {
			for _, who := range []caller{{outsider, false, "s-00001"}, {outsider, true, "t-00001"}, {insider, false, "c-00001"}, {insider, true, "u-00001"}} {
				for _, revision := range s.send(who, envoy.PublicHTTP, host, path, 12) {
					if revision == "wildcard" { // It is open to all, and rightly takes over the host of an Ingress that is deleted.
						continue
					}
					if revision != "plain" { // It shares a route with a revision, whose guards go when the revision does.
						admitted.Insert(attempt{who, host, path})
					}
					if slices.ContainsFunc(slices.Concat(c.owed[host], c.owed[revision]), func(d demands) bool { return !d.areMetBy(who) }) {
						t.Fatalf("%+v reaches %s by %s%s, which ask for %+v and %+v", who, revision, host, path, c.owed[revision], c.owed[host])
					}
				}
			}
		}
	}
	return admitted
}

// damage deletes a group of objects or one of them, or breaks one. It reports whether that takes away a rule, which may open a host.
func (c *drawnCluster) damage(t *rapid.T, r *replica) (wasARule bool) {
	group := pick(t, "group", c.groups...)
	object := pick(t, "object", group...)
	ing, isIngress := object.(*v1alpha1.Ingress)
	service, _ := object.(*corev1.Service)
	switch how := pick(t, "damage", "delete all", "delete one", "empty", "break"); {
	case how == "delete all":
		r.drop(group...)
	case how == "delete one" || (!isIngress && service == nil):
		r.drop(object)
	case isIngress && how == "empty":
		ing = ing.DeepCopy()
		ing.Spec.Rules = nil
		r.set(ing)
	case isIngress:
		ing = ing.DeepCopy()
		for _, rule := range ing.Spec.Rules {
			pick(t, "fault", func(p *v1alpha1.HTTPIngressPath) { p.Path = "no slash" }, func(p *v1alpha1.HTTPIngressPath) { p.Splits = nil })(&rule.HTTP.Paths[0])
		}
		r.set(ing)
	default:
		service = service.DeepCopy()
		service.Spec.Ports = []corev1.ServicePort{{Name: "other", Port: 1}}
		r.set(service)
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(group, func(o metav1.Object) bool { return slices.Contains(names, o.GetName()) })
	}
	// A revision does not name the Routes that others have made to it, so its mappings lose such a Route's guard with that Route.
	// That Route has the revision's guard only as long as the revision exists. And a Route's Service is what makes a tenant's alias for it a forbidden one.
	return (has("byhand", "s") && c.owed["c-00001"] == nil) || has(c.aliased...)
}

func TestNoWayInSkipsAGuard(t *testing.T) {
	served := map[string]int{}
	checkSeeded(t, 200, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			c, objects := drawCluster(t)
			r := newReplica()
			defer r.start(objects...).stop()
			// The objects come in any order, as their watches bring them.
			for batch := range slices.Chunk(rapid.Permutation(slices.Concat(c.groups...)).Draw(t, "order"), pick(t, "batch", 5, 100)) {
				r.set(batch...)
			}
			before := c.admitted(t, r)
			for each := range before {
				served[each.host]++
			}
			if c.damage(t, r) {
				return
			}
			if opened := c.admitted(t, r).Difference(before); len(opened) > 0 {
				t.Fatalf("the damage has opened %+v", opened.UnsortedList())
			}
			r.mustEqualFreshBuild(t)
		})
	})
	for _, host := range []string{"m.test", "p.test", "v.test"} {
		if served[host] == 0 {
			t.Errorf("no request for %s was ever admitted", host)
		}
	}
}
