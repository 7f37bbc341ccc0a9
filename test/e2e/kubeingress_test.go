package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// withIngresses starts a parallel test on an installation that serves Kubernetes' Ingresses, with the Services a and b, each with a pod.
func withIngresses(t *testing.T, chosen settings) (in *rig.Installation, a, b *rig.Pod) {
	t.Parallel()
	in = cluster.Install(t, rig.Options{Ingresses: true, Settings: chosen})
	return in, in.Revision("a"), in.Revision("b")
}

// neighbour makes a second namespace, with the Service a and its pod.
func neighbour(t *testing.T, in *rig.Installation) (fixture.Namespace, *rig.Pod) {
	other, pod := in.Namespace+"-other", in.NewPod(t, nil)
	in.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(other)}}, other.Service("a"), other.Slice("a", pod.IP))
	return other, pod
}

// awaitWarning waits for an Event on a Kubernetes Ingress, as kubectl describe selects them, and for the same in kourier status.
func awaitWarning(t *testing.T, in *rig.Installation, ing *networkingv1.Ingress, reason, text string) {
	t.Helper()
	selector := fmt.Sprintf("type=Warning,involvedObject.kind=Ingress,involvedObject.uid=%s,reason=%s", rig.Current(in, ing).UID, reason)
	fixture.Eventually(t, func() error {
		events := fixture.Must(in.Kube.CoreV1().Events(ing.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: selector}))
		for _, event := range events.Items {
			if strings.Contains(event.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("no Event %s of %s has %q; there are %v", reason, ing.Name, text, events.Items)
	})
	contains(t, said(in, "status"), "KubernetesIngress "+ing.Namespace+"/"+ing.Name, text)
}

func withTLS(ing *networkingv1.Ingress, secret string, hosts ...string) *networkingv1.Ingress {
	ing.Spec.TLS = []networkingv1.IngressTLS{{Hosts: hosts, SecretName: secret}}
	return ing
}

// goesTo checks a request on the gateway and in kourier explain. A nil pod stands for 404.
func goesTo(t *testing.T, in *rig.Installation, r request, pod *rig.Pod) {
	t.Helper()
	if pod == nil {
		in.Gateway.Await(r, http.StatusNotFound)
	} else {
		reaches(t, in, r, pod)
	}
	explained(t, in, r).checkResponse(t, fmt.Sprintf("%+v", r), in.Gateway.Try(r))
}

// The rows are those of the table "Examples" under "Path types" in Kubernetes' documentation of Ingress.
func TestKubernetesExamplesOfPaths(t *testing.T) {
	in, a, b := withIngresses(t, nil)
	c := in.Revision("c")
	for i, row := range []struct {
		paths    string
		requests map[string]*rig.Pod
	}{
		{"Prefix /", map[string]*rig.Pod{"/": a, "/any/path": a}},
		{"Exact /foo", map[string]*rig.Pod{"/foo": a, "/foo?x=1": a, "/bar": nil, "/foo/": nil, "/FOO": nil}},
		{"Exact /foo/", map[string]*rig.Pod{"/foo": nil, "/foo/": a}},
		{"Prefix /foo", map[string]*rig.Pod{"/foo": a, "/foo/": a, "/FOO": nil}},
		{"Prefix /foo/", map[string]*rig.Pod{"/foo": a, "/foo/": a}},
		{"Prefix /aaa/bb", map[string]*rig.Pod{"/aaa/bbb": nil}},
		{"Prefix /aaa/bbb", map[string]*rig.Pod{"/aaa/bbb": a, "/aaa/bbb/": a, "/aaa/bbb/ccc": a, "/aaa/bbbxyz": nil}},
		{"Prefix /aaa/bbb/", map[string]*rig.Pod{"/aaa/bbb": a}},
		{"Prefix /,Prefix /aaa", map[string]*rig.Pod{"/aaa/ccc": b}},
		{"Prefix /,Prefix /aaa,Prefix /aaa/bbb", map[string]*rig.Pod{"/aaa/bbb": c, "/ccc": a}},
		{"Prefix /aaa,default", map[string]*rig.Pod{"/aaa": a, "/ccc": b}},
		{"Prefix /foo,Exact /foo", map[string]*rig.Pod{"/foo": b, "/foo/bar": a}},
		{"Prefix /foo/,Exact /foo", map[string]*rig.Pod{"/foo": b}},
		{"ImplementationSpecific /foo", map[string]*rig.Pod{"/foo": a, "/foo/bar": a, "/foo.php": a, "/bar": nil}},
	} {
		name, paths, fallback := fmt.Sprint("row", i), []string{}, ""
		for j, each := range strings.Split(row.paths, ",") {
			if kind, path, isPath := strings.Cut(each, " "); isPath {
				paths = append(paths, fixture.IngressPath(kind, path, "abc"[j:j+1]))
			} else {
				fallback = "defaultBackend: {service: {name: b, port: {name: http}}},"
			}
		}
		in.Publish(in.KubernetesIngress(name, fmt.Sprintf("{%s rules: [{host: %s.test, http: {paths: [%s]}}]}", fallback, name, strings.Join(paths, ","))))
		for path, pod := range row.requests {
			goesTo(t, in, request{Host: name + ".test", Path: path}, pod)
		}
	}
	goesTo(t, in, request{Host: "unknown.test"}, nil)
	goesTo(t, in, request{Host: "row0.test", Port: rig.Local}, nil)
	fixture.Equal(t, "the Host", in.Gateway.Expect(request{Host: "ROW0.test:8080"}, http.StatusOK).Echo().Host, "ROW0.test:8080")
	fixture.Equal(t, "those that are served whole", in.Controller.Metric("kourier_kubernetes_ingresses", `reason=""`), 14)
}

// These are the examples under "Hostname wildcards" and "Types of Ingress".
func TestKubernetesExamplesOfHosts(t *testing.T) {
	in, a, b := withIngresses(t, nil)
	c, to := in.Revision("c"), func(path, service string) string {
		return "http: {paths: [" + fixture.IngressPath("Prefix", path, service) + "]}"
	}
	_, knative := hello(in)
	longest := "*" + strings.Repeat(".x", 15)
	in.Publish(
		in.KubernetesIngress("wildcard", `rules: [{host: foo.bar.com, `+to("/bar", "a")+`}, {host: "*.foo.com", `+to("/foo", "b")+`}, {host: "`+longest+`", `+to("/", "a")+`}]`),
		in.KubernetesIngress("fanout", `rules: [{host: fan.bar.com, `+to("/foo", "a")+`}, {host: fan.bar.com, `+to("/bar", "b")+`}]`),
	)
	for r, pod := range map[[2]string]*rig.Pod{
		{"foo.bar.com", "/bar"}: a, {"bar.foo.com", "/foo"}: b, {"BAR.foo.com.:80", "/foo"}: b, {"baz.bar.foo.com", "/foo"}: nil, {"foo.com", "/foo"}: nil,
		{"fan.bar.com", "/foo"}: a, {"fan.bar.com", "/bar"}: b, {"a" + longest[1:], "/"}: a, {"a.b" + longest[1:], "/"}: nil,
	} {
		goesTo(t, in, request{Host: r[0], Path: r[1]}, pod)
	}

	// What has no host needs the operator's leave.
	single := in.KubernetesIngress("single", "defaultBackend: {service: {name: b, port: {number: 80}}}")
	named := in.KubernetesIngress("named", `rules: [{host: first.bar.com, `+to("/", "a")+`}, {host: second.bar.com, `+to("/", "b")+`}, {`+to("/third", "c")+`}]`)
	in.Apply(single, named)
	awaitWarning(t, in, single, "InvalidHost", "defaultBackend has no host")
	awaitWarning(t, in, named, "InvalidHost", config.HostlessKey)
	goesTo(t, in, request{Host: "first.bar.com"}, a)
	goesTo(t, in, request{Host: "other.test", Path: "/third"}, nil)
	fixture.Equal(t, "the address of one that is not served", in.AddressOf(single), "")

	in.Configure(settings{config.HostlessKey: " Other, " + string(in.Namespace)})
	in.Publish(single)
	for r, pod := range map[[2]string]*rig.Pod{
		{"second.bar.com", "/third"}: b, {"other.test", "/third"}: c, {"192.0.2.1", "/third"}: c, {"other.test", "/"}: b, {"baz.bar.foo.com", "/third"}: c,
		{"bar.foo.com", "/third"}: nil, {"foo.bar.com", "/third"}: nil,
		{in.Host("hello"), "/third"}: knative, {strings.ToUpper(in.Host("hello")) + ":80", "/third"}: knative, {in.LocalHost("hello"), "/third"}: nil,
	} {
		goesTo(t, in, request{Host: r[0], Path: r[1]}, pod)
	}
	goesTo(t, in, request{Host: "other.test", Port: rig.Local}, nil)
}

func TestAnIngressWithTLSRedirectsToHTTPS(t *testing.T) {
	in, a, b := withIngresses(t, nil)
	own, wide := fixture.NewCertificate("shop.test"), fixture.NewCertificate("*.wide.test")
	in.Apply(in.Secret("own", own), in.Secret("wide", wide))
	lax := in.IngressTo("lax", "shop.test", "/lax", "b")
	lax.Annotations = settings{nginx + "ssl-redirect": "False"}
	forced := in.IngressTo("forced", "forced.test", "/", "a")
	forced.Annotations = settings{nginx + "force-ssl-redirect": "true", nginx + "ssl-redirect": "false"}
	in.Publish(
		withTLS(in.IngressTo("shop", "shop.test", "/", "a"), "own", "shop.test"), in.IngressTo("sibling", "shop.test", "/sibling", "b"), lax, forced,
		annotated(in.IngressTo("ours", "shop.test", "/ours", "b"), settings{"https-redirect": "false"}), in.IngressTo("acme", "shop.test", "/.well-known/acme-challenge", "b"),
		withTLS(in.IngressTo("one", "one.wide.test", "/", "a"), "wide", "*.wide.test"), withTLS(in.IngressTo("any", "*.wide.test", "/", "b"), "wide"), in.IngressTo("plain", "plain.test", "/", "a"),
	)
	for name, want := range map[string]*fixture.Certificate{"shop.test": own, "one.wide.test": wide, "two.wide.test": wide} {
		awaitCertificate(t, in.Gateway, rig.PublicTLS, name, want)
	}
	for _, url := range []string{"shop.test/x?y", "shop.test/sibling", "two.wide.test/", "forced.test/"} {
		host, path, _ := strings.Cut(url, "/")
		r := request{Host: host, Path: "/" + path}
		resp := in.Gateway.Await(r, http.StatusMovedPermanently)
		fixture.Equal(t, "the location", resp.Header.Get("Location"), "https://"+url)
		explained(t, in, r).checkResponse(t, url, resp)
	}
	in.Gateway.Expect(request{Host: "shop.test", Method: http.MethodPost}, http.StatusPermanentRedirect)
	for _, path := range []string{"/lax", "/ours", "/.well-known/acme-challenge/token"} {
		goesTo(t, in, request{Host: "shop.test", Path: path}, b)
	}
	goesTo(t, in, request{Host: "plain.test"}, a)
	goesTo(t, in, request{Host: "shop.test", Port: rig.PublicTLS}, a)
	goesTo(t, in, request{Host: "shop.test", Port: rig.Local}, nil)

	// A renewal outlasts the next edit of a neighbour, and a deleted Secret opens no plaintext.
	renewed := fixture.NewCertificate("shop.test")
	in.Apply(in.Secret("own", renewed))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, "shop.test", renewed)
	in.Publish(in.IngressTo("more", "shop.test", "/more", "b"))
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, "shop.test", renewed))
	in.Delete(in.Secret("own", renewed))
	awaitWarning(t, in, in.IngressTo("shop", "", "/", "a"), "SecretMissing", "/own")
	rig.AwaitSync(1, in.Controller)
	in.Gateway.Expect(request{Host: "shop.test"}, http.StatusMovedPermanently)

	in.Configure(settings{"policy-defaults": `[{set: {https-redirect: "false"}}]`})
	goesTo(t, in, request{Host: "shop.test"}, a)
}

func TestAWildcardIngressTakesNoOtherHostsCertificate(t *testing.T) {
	in, _, _ := withIngresses(t, nil)
	other, _ := neighbour(t, in)
	usual, theirs := fixture.NewCertificate("*.example.org"), fixture.NewCertificate("*.example.org")
	in.Apply(in.System.Secret("usual", usual), other.Secret("theirs", theirs))
	in.Configure(settings{"certs-secret-name": "usual", "certs-secret-namespace": string(in.System)})
	in.Publish(withTLS(other.IngressTo("all", "*.example.org", "/", "a"), "theirs"))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, "shop.example.org", theirs)
	in.Publish(withTLS(in.IngressTo("shop", "shop.example.org", "/", "a"), "", "shop.example.org"))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, "shop.example.org", usual)
	_, err := handshake(in.Gateway, rig.LocalTLS, &tls.Config{ServerName: "any.example.org", InsecureSkipVerify: true})
	fixture.Equal(t, "the cluster-local port has no such certificate", err != nil, true)
}

func TestIngressesAreServedByTheirClass(t *testing.T) {
	in := cluster.Install(t, rig.Options{}) // A default class is the whole cluster's, so this test runs alone.
	a := in.Revision("a")
	early, annotation, none, foreign := in.IngressTo("early", "early.test", "/", "a"), in.IngressTo("old", "old.test", "/", "a"), in.IngressTo("none", "none.test", "/", "a"), in.IngressTo("foreign", "foreign.test", "/", "a")
	annotation.Annotations, foreign.Spec.IngressClassName = settings{"kubernetes.io/ingress.class": in.Class}, new("nginx")
	in.Apply(early, annotation, foreign)
	fixture.NoError(t, in.Put(none))

	// Without its rights, the switch holds up nothing of Knative's.
	in.Configure(settings{config.IngressKey: "true"})
	in.Controller.AwaitBrokenWatches("ingressclasses", "ingresses.networking.k8s.io")
	hello(in)
	contains(t, said(in, "status"), "Edits of Kubernetes' Ingresses are paused")
	in.GrantIngresses()
	in.Publish(early, annotation)
	goesTo(t, in, request{Host: "old.test"}, a)
	goesTo(t, in, request{Host: "none.test"}, nil)

	class := fixture.IngressClass(in.Class, in.IngressController())
	class.Annotations = settings{networkingv1.AnnotationIsDefaultIngressClass: "true"}
	in.Apply(class)
	defer in.Delete(class)
	goesTo(t, in, request{Host: "none.test"}, a)
	goesTo(t, in, request{Host: "foreign.test"}, nil)
	fixture.Equal(t, "the address of another's", in.AddressOf(foreign), "")
	contains(t, said(in, "status"), "IngressClass nginx does not exist")

	moved := in.NewAddress()
	in.GiveAddress(config.PublicService, moved)
	fixture.Becomes(t, "the address", func() string { return in.AddressOf(early) }, moved.String())
	early.Spec.IngressClassName = new("nginx")
	in.Apply(early)
	goesTo(t, in, request{Host: "early.test"}, nil)
	fixture.Becomes(t, "the record and the address", func() string { return in.HostLeases()["early.test"] + in.AddressOf(early) }, "")
	in.Configure(nil)
	goesTo(t, in, request{Host: "old.test"}, nil)
}

func TestAnIngressHasNoAddressWhileAGatewayCannotServeIt(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Ingresses: true, Layout: rig.Layouts()["swapped"]})
	hello(in)
	shop := in.IngressTo("shop", "shop.test", "/", "hello-1")
	in.Apply(shop)
	awaitWarning(t, in, shop, "GatewayTooOld", "Envoy 1.40")
	fixture.Equal(t, "the address", in.AddressOf(shop), "")
	in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusOK)
}

// These are the last steps of docs/ingress-nginx.md, in which Kourier has all the requests.
func TestAnOriginalTakesItsCopysPlaceWithNoRequestLost(t *testing.T) {
	in, _, _ := withIngresses(t, nil)
	in.Apply(in.Secret("shop", fixture.NewCertificate("shop.test")))
	shop := func(name string) *networkingv1.Ingress {
		return withTLS(in.IngressTo(name, "shop.test", "/", "a"), "shop", "shop.test")
	}
	original := fromNginx(shop("shop"), settings{"rewrite-target": "/$1"})
	original.Spec.IngressClassName = new("nginx")
	in.Apply(original)
	in.Publish(shop("shop-copy"))
	visit := request{Host: "shop.test", Port: rig.PublicTLS, Close: true}
	in.Gateway.Await(visit, http.StatusOK)
	load := rig.StartLoad(t, 2, time.Millisecond, func() error { return in.Gateway.Try(visit).Is(http.StatusOK) })
	in.Publish(shop("shop"))
	awaitWarning(t, in, shop("shop-copy"), "PathIgnored", "has the same path")
	in.Delete(shop("shop-copy"))
	fixture.Becomes(t, "those that are served", func() float64 { return in.Controller.Metric("kourier_kubernetes_ingresses", `reason=""`) }, 1)
	load.AwaitMore(50)
	load.Stop()
}
