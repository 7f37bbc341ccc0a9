package e2e

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const nginx = "nginx.ingress.kubernetes.io/"

func fromNginx(ing *networkingv1.Ingress, annotations settings) *networkingv1.Ingress {
	ing.Annotations = settings{}
	for name, value := range annotations {
		ing.Annotations[nginx+name] = value
	}
	return ing
}

func TestAHostStaysWithTheNamespaceThatHadItFirst(t *testing.T) {
	in, a, b := withIngresses(t, nil)
	other, theirs := neighbour(t, in)
	// By age and by name, this one would win.
	older := other.IngressTo("a", "theirs.test", "/", "a")
	in.Publish(older)
	shop, api := in.IngressTo("shop", "shop.test", "/", "a"), in.IngressTo("shop-api", "shop.test", "/api", "b")
	in.Publish(shop, api)
	fixture.Becomes(t, "the record", func() string { return in.HostLeases()["shop.test"] }, string(in.Namespace))

	// It is edited while no controller runs.
	versions := func() string {
		return rig.Current(in, shop).ResourceVersion + " " + rig.Current(in, api).ResourceVersion
	}
	before, load := versions(), loadOn(t, "shop.test", in.Gateway)
	in.Controller.End(syscall.SIGKILL)
	older.Spec.Rules = append(older.Spec.Rules, other.IngressTo("", "shop.test", "/api/login", "a").Spec.Rules...)
	adding := other.IngressTo("adding", "shop.test", "/extra", "a")
	in.Apply(older, adding)
	in.Controller.Relaunch()
	awaitWarning(t, in, adding, "DomainConflict", fmt.Sprintf("belongs to the Ingresses of namespace %q", in.Namespace))
	rig.AwaitSync(1, in.Controller)
	load.Stop()
	for path, pod := range map[string]*rig.Pod{"/": a, "/api/login": b, "/extra": a} {
		goesTo(t, in, request{Host: "shop.test", Path: path}, pod)
	}
	goesTo(t, in, request{Host: "theirs.test"}, theirs)
	fixture.Equal(t, "the address of one that holds nothing", in.AddressOf(adding), "")
	fixture.Equal(t, "the versions", versions(), before)

	in.Delete(shop)
	goesTo(t, in, request{Host: "shop.test", Path: "/extra"}, nil)
	in.Delete(api)
	goesTo(t, in, request{Host: "shop.test", Path: "/extra"}, theirs)
	fixture.Becomes(t, "the record", func() string { return in.HostLeases()["shop.test"] }, string(other))
	in.Delete(older, adding)
	fixture.Becomes(t, "the records", func() int { return len(in.HostLeases()) }, 0)
}

func TestKnativeRoutesAndIngressesShareOneAddressAndNoHost(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Ingresses: true, GatewayAPI: true})
	a, b := in.Revision("a"), in.Revision("b")
	_, knative := hello(in)
	in.Serve(in.DomainMapping("mapped.test", "hello-1"))
	in.Attach(routeTo(in.Namespace, "route", "route.test", "/", "a"), routeTo(in.Namespace, "rest", "", "/rest", "a"))
	in.Publish(in.IngressTo("shop", "shop.test", "/shop", "b"), in.IngressTo("squatter", in.Host("later"), "/", "b"), in.IngressTo("wide", "*.wide.test", "/shop", "b"))
	public := rig.NewClient(t, in.PublicIP)
	for host, pod := range map[string]*rig.Pod{in.Host("hello"): knative, "route.test": a, "shop.test": b} {
		fixture.Equal(t, "the pod of "+host, public.Await(request{Host: host, Path: "/shop", Port: 80}, http.StatusOK).Echo().Pod, pod.IP)
	}
	for host, pod := range map[string]*rig.Pod{"shop.test": nil, "one.wide.test": nil, "two.one.wide.test": a} {
		goesTo(t, in, request{Host: host, Path: "/rest"}, pod)
	}

	// A wildcard gets nothing of a route's host, whose other requests still reach the routes' wildcards.
	in.Attach(routeTo(in.Namespace, "under", "under.wide.test", "/api", "a"))
	for path, pod := range map[string]*rig.Pod{"/api": a, "/shop": nil, "/rest": a} {
		goesTo(t, in, request{Host: "under.wide.test", Path: path}, pod)
	}
	goesTo(t, in, request{Host: "one.wide.test", Path: "/shop"}, b)

	for name, c := range map[string]struct {
		host, holder string
		pod          *rig.Pod
	}{"of-service": {in.Host("hello"), "Knative's Ingress", knative}, "of-mapping": {"mapped.test", "Knative's Ingress", knative}, "of-route": {"route.test", "the shared Gateway", a}} {
		taker := in.IngressTo(name, c.host, "/path", "b")
		in.Apply(taker)
		awaitWarning(t, in, taker, "DomainConflict", c.holder)
		goesTo(t, in, request{Host: c.host, Path: "/path"}, c.pod)
	}

	// What comes later does not take an Ingress's host, unless it is a Knative Service's own.
	fixture.Becomes(t, "the records", func() int { return len(in.HostLeases()) }, 3)
	mapping, late := in.DomainMapping("shop.test", "hello-1"), routeTo(in.Namespace, "late", "shop.test", "/", "a")
	in.Apply(mapping, late)
	contains(t, in.AwaitStatus(mapping, corev1.ConditionFalse, "DomainConflict"), "belongs to a Kubernetes Ingress")
	in.AwaitCondition(late, "Accepted", "False", "DomainConflict")
	goesTo(t, in, request{Host: "shop.test", Path: "/shop"}, b)
	later := in.Route("later", in.To("a"))
	later.Labels = settings{backend.RouteLabel: "later"}
	in.Serve(later)
	goesTo(t, in, request{Host: in.Host("later")}, a)
	in.Delete(in.IngressTo("shop", "", "/", "a"))
	in.AwaitReady(mapping)
}

func TestAnIngressLeadsToAKnativeServiceWithItsGuards(t *testing.T) {
	in, _, _ := withIngresses(t, nil)
	app, pod := hello(in)
	alias := in.ExternalName("hello", in.LocalGateway())
	alias.Labels = settings{backend.RouteLabel: "hello"}
	in.Apply(alias, in.ExternalName("hop", in.LocalGateway()))
	byName, hop := in.IngressTo("by-name", "name.test", "/", "hello"), in.IngressTo("hop", "hop.test", "/", "hop")
	bucket := in.KubernetesIngress("bucket", "rules: [{host: bucket.test}]\ndefaultBackend: {resource: {apiGroup: k8s.example.com, kind: StorageBucket, name: assets}}")
	in.Publish(byName, hop, bucket, in.KubernetesIngress("by-kind", "rules: [{host: kind.test}]\ndefaultBackend: {resource: {apiGroup: serving.knative.dev, kind: Service, name: hello}}"))
	for _, host := range []string{"name.test", "kind.test"} {
		goesTo(t, in, request{Host: host}, pod)
		fixture.Equal(t, "the Host", in.Gateway.Try(request{Host: host}).Echo().Host, host)
	}
	awaitWarning(t, in, hop, "ForbiddenBackend", "ExternalName")
	awaitWarning(t, in, bucket, "InvalidKind", "StorageBucket")
	in.Gateway.Expect(request{Host: "hop.test"}, http.StatusServiceUnavailable)

	next := in.Revision("hello-2")
	in.Serve(in.Route("hello", in.To("hello-2")))
	fixture.Equal(t, "the pod, once that is Ready", in.Gateway.Try(request{Host: "name.test"}).Echo().Pod, next.IP)
	fixture.Equal(t, "second hops", in.Gateway.SecondHops(), 0)
	in.Apply(annotate(app, settings{"allow-source-ranges": nobody}))
	in.Gateway.Await(request{Host: "name.test"}, http.StatusForbidden)
	in.Gateway.Await(request{Host: "kind.test"}, http.StatusForbidden)
	in.Delete(app)
	in.Gateway.Await(request{Host: "name.test"}, http.StatusServiceUnavailable)
}

func TestOurPoliciesApplyToAnIngress(t *testing.T) {
	in, _, _ := withIngresses(t, settings{"policy-defaults": `[{set: {response-headers: "X-Default: yes"}}]`})
	flakyApp(t, in, "flaky")
	in.Publish(
		in.IngressTo("flaky", "flaky.test", "/", "flaky"), in.IngressTo("site", "site.test", "/", "a"),
		annotated(in.IngressTo("api", "site.test", "/api/", "a"), settings{"strip-prefix": "true"}),
		annotated(in.IngressTo("admin", "site.test", "/admin", "a"), settings{"allow-source-ranges": nobody}),
		annotated(in.IngressTo("moved", "www.site.test", "/", "a"), settings{"redirect-to": "https://site.test"}),
	)
	fixture.Equal(t, "the default's header", in.Gateway.Await(request{Host: "site.test"}, http.StatusOK).Header.Get("X-Default"), "yes")
	for path, want := range (settings{"/api": "/ /api", "/api/x?y": "/x?y /api", "/apiary": "/apiary "}) {
		seen := in.Gateway.Expect(request{Host: "site.test", Path: path}, http.StatusOK).Echo()
		fixture.Equal(t, "the path and the prefix", seen.Path+" "+seen.Header.Get("X-Forwarded-Prefix"), want)
	}
	in.Gateway.Expect(request{Host: "site.test", Path: "/admin/x"}, http.StatusForbidden)
	in.Gateway.Expect(request{Host: "site.test", Path: "/admin;x"}, http.StatusForbidden)
	fixture.Equal(t, "the location", in.Gateway.Expect(request{Host: "www.site.test", Path: "/x"}, http.StatusPermanentRedirect).Header.Get("Location"), "https://site.test/x")

	sent := 0
	statusAfter := func(fault string) int {
		sent++
		return in.Gateway.Try(request{Host: "flaky.test", Method: http.MethodPost, Body: "order", Headers: headers{"Id": fmt.Sprint(sent), "Fault": fault}}).Status
	}
	fixture.Equal(t, "a dropped connection", statusAfter("reset"), http.StatusServiceUnavailable)
	in.Configure(settings{retrySwitch: "true"})
	fixture.Becomes(t, "a dropped connection", func() int { return statusAfter("reset") }, http.StatusOK)
	fixture.Equal(t, "the application's 503", statusAfter("503"), http.StatusServiceUnavailable)
}

func TestWhatIngressNginxGuardsOrRewritesIsNotServedWithout(t *testing.T) {
	in, _, _ := withIngresses(t, nil)
	for i, c := range []struct {
		annotations     settings
		own, sibling    int
		reason, message string
	}{
		{settings{"whitelist-source-range": nobody}, 403, 200, "", ""},
		{settings{"allowlist-source-range": "0.0.0.0/0,::/0"}, 200, 200, "", ""},
		{settings{"proxy-body-size": "8m"}, 200, 200, "AnnotationIgnored", "ours is kourier.knative.dev/max-request-body"},
		{settings{"upstream-hash-by": "$request_uri"}, 200, 200, "AnnotationIgnored", "no annotation of ours does the same"},
		{settings{"auth-url": "http://login"}, 403, 200, "NotHonoured", "ours is kourier.knative.dev/extauthz"},
		{settings{"auth-type": "basic", "auth-secret": "users"}, 403, 200, "NotHonoured", "auth-type"},
		{settings{"denylist-source-range": nobody}, 403, 200, "NotHonoured", "allow-source-ranges"},
		{settings{"configuration-snippet": "deny all;"}, 403, 200, "NotHonoured", "configuration-snippet"},
		{settings{"enable-modsecurity": "true"}, 403, 200, "NotHonoured", "enable-modsecurity"},
		{settings{"enable-modsecurity": "false", "backend-protocol": "HTTP", "rewrite-target": "/app"}, 200, 200, "", ""},
		{settings{"auth-tls-secret": "ca"}, 403, 403, "NotHonoured", "auth-tls-secret"},
		{settings{"server-snippet": "deny all;"}, 403, 403, "NotHonoured", "server-snippet"},
		{settings{"canary": "flase", "whitelist-source-range": nobody}, 403, 200, "AnnotationIgnored", "canary"},
		{settings{"rewrite-target": "/"}, 503, 200, "NotHonoured", "ours is kourier.knative.dev/strip-prefix"},
		{settings{"backend-protocol": "HTTPS"}, 503, 200, "NotHonoured", "without TLS"},
		{settings{"permanent-redirect": "https://example.com"}, 503, 200, "NotHonoured", "redirect-to"},
	} {
		name := fmt.Sprint("case", i)
		own := fromNginx(in.IngressTo(name, name+".test", "/app", "a"), c.annotations)
		in.Publish(own, in.IngressTo(name+"-sibling", name+".test", "/", "a"))
		for path, status := range map[string]int{"/app/x": c.own, "/": c.sibling} {
			r := request{Host: name + ".test", Path: path}
			explained(t, in, r).checkResponse(t, name+path, in.Gateway.Await(r, status))
		}
		if c.reason != "" {
			awaitWarning(t, in, own, c.reason, c.message)
		}
	}

	pattern := in.KubernetesIngress("pattern", "rules: [{host: site.test, http: {paths: ["+fixture.IngressPath("ImplementationSpecific", "/apis?(/|$)(.*)", "b")+"]}}]")
	canary, main := fromNginx(in.IngressTo("canary", "site.test", "/", "b"), settings{"canary": "true", "canary-weight": "5"}), in.Revision("main")
	in.Apply(canary)
	in.Publish(fromNginx(pattern, settings{"use-regex": "true", "rewrite-target": "/$2"}), in.IngressTo("main", "site.test", "/", "main"))
	awaitWarning(t, in, canary, "NotHonoured", "gets no requests")
	in.Gateway.Await(request{Host: "site.test", Path: "/api/x"}, http.StatusServiceUnavailable)
	goesTo(t, in, request{Host: "site.test"}, main)
}

// The solver's objects are as cert-manager 1.18 writes them: in an Ingress of their own, or with http01-edit-in-place in the guarded one.
func TestCertManagersSolverIsReachedPastAGuardedIngress(t *testing.T) {
	in, a, _ := withIngresses(t, settings{"policy-defaults": "[{enforced: true, set: {allow-source-ranges: " + nobody + "}}]"})
	const token = "/.well-known/acme-challenge/6dBEzvUfK_Zx"
	solver, labels := in.NewPod(t, nil), settings{"acme.cert-manager.io/http-domain": "1", "acme.cert-manager.io/http-token": "2", backend.SolverLabel: "true"}
	service := in.Service("cm-acme-http-solver-x")
	service.Labels, service.Spec.Type, service.Spec.Ports = labels, corev1.ServiceTypeNodePort, service.Spec.Ports[:1]
	service.Spec.Ports[0].Port = 8089
	path := func(kind string) string {
		return fmt.Sprintf("{pathType: %s, path: %s, backend: {service: {name: %s, port: {number: 8089}}}}", kind, token, service.Name)
	}
	apart := fromNginx(in.KubernetesIngress("cm-acme-http-solver-y", "rules: [{host: apart.test, http: {paths: ["+path("Exact")+"]}}]"), settings{"whitelist-source-range": "0.0.0.0/0,::/0"})
	apart.Labels = labels
	inPlace := in.KubernetesIngress("in-place", "rules: [{host: place.test, http: {paths: ["+path("ImplementationSpecific")+","+fixture.IngressPath("Prefix", "/", "a")+"]}}]")
	in.Apply(service, in.Slice(service.Name, solver.IP))
	in.Publish(
		apart, withTLS(fromNginx(in.IngressTo("guarded", "apart.test", "/", "a"), settings{"auth-tls-secret": "ca"}), "to-come", "apart.test"),
		withTLS(annotated(inPlace, settings{"redirect-to": "https://example.com"}), "to-come", "place.test"), in.IngressTo("posing", "posing.test", token, "a"),
	)
	for _, host := range []string{"apart.test", "place.test"} {
		goesTo(t, in, request{Host: host, Path: token}, solver)
		in.Gateway.Expect(request{Host: host, Path: "/.well-known/acme-challenge/other"}, http.StatusForbidden)
		fixture.Equal(t, "a way out of the challenge's path", in.Gateway.Try(request{Host: host, Path: token + "/../../.."}).Echo().Pod != a.IP, true)
	}
	in.Gateway.Expect(request{Host: "posing.test", Path: token}, http.StatusForbidden)
}
