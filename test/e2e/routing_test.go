package e2e

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/ingress"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestRouteAsServingSendsIt(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		ing, _ := hello(in)
		g, short := in.Gateway, "hello."+string(in.Namespace)

		echo := g.Expect(request{Host: in.Host("hello"), Headers: headers{"Knative-Serving-Revision": "forged"}}, http.StatusOK).Echo()
		fixture.Equal(t, "the revision", strings.Join(echo.Header.Values("Knative-Serving-Revision"), ","), "hello-1")
		for name := range echo.Header {
			fixture.Equal(t, name+" is the gateway's own", strings.HasPrefix(name, "X-Kourier"), false)
		}
		g.Expect(request{Port: rig.Local, Host: in.Host("hello")}, http.StatusOK)
		for _, host := range []string{short, short + ":80", short + ".svc", in.LocalHost("hello"), strings.ToUpper(short)} {
			g.Expect(request{Port: rig.Local, Host: host}, http.StatusOK)
			g.Expect(request{Host: host}, http.StatusNotFound)
			g.Expect(request{Host: host, Headers: headers{"X-Kourier-Role": "traffic/local/http", "X-Kourier-Scope": short}}, http.StatusNotFound)
		}
		g.Expect(request{Host: "internalkourier", Path: "/ready"}, http.StatusNotFound)

		stored := in.Stored(ing)
		fixture.Equal(t, "the public address", stored.Status.PublicLoadBalancer.Ingress[0].DomainInternal, in.GatewayNamespace.LocalHost("kourier"))
		fixture.Equal(t, "the private address", stored.Status.PrivateLoadBalancer.Ingress[0].DomainInternal, in.LocalGateway())
		fixture.Equal(t, "finalizers", len(stored.Finalizers), 0)
		fixture.Equal(t, "the cluster's requests", g.Stat(`^cluster\.`+string(in.Namespace)+`/hello-1\.upstream_rq_total$`) > 0, true)

		sum := fixture.Must(ingress.ComputeHash(stored))
		probe := headers{"K-Network-Probe": "probe", "K-Network-Hash": "override"}
		for _, port := range []uint16{rig.Public, rig.Local, rig.Probe} {
			resp := g.Expect(request{Port: port, Host: in.Host("hello"), Path: "/healthz", Headers: probe}, http.StatusOK)
			fixture.Equal(t, "the hash", resp.Header.Get("K-Network-Hash"), hex.EncodeToString(sum[:]))
		}
		for _, r := range []request{{Path: "/healthz"}, {Headers: probe}, {Path: "/healthz/x", Headers: probe}, {Path: "/healthz", Method: http.MethodPost, Headers: probe}} {
			r.Port, r.Host = rig.Probe, in.Host("hello")
			g.Expect(r, http.StatusNotFound)
		}

		in.Delete(ing)
		g.Await(request{Host: in.Host("hello")}, http.StatusNotFound)
		fixture.Becomes(t, "the cluster is gone", func() bool { return !strings.Contains(g.Fetch(rig.Admin, "/clusters"), "hello-1") }, true)
	})
}

func TestHosts(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		pod := in.NewPod(t, nil)
		for name, hosts := range map[string][]string{
			"exact": {"Shop.Example.COM", "two.labels:8443", "single"}, "wild": {"*.example.com"}, "deep": {"*.eu.example.com"}, "rest": nil,
		} {
			in.Expose(name, pod.IP)
			in.Serve(in.Ingress(name, fixture.Rule(hosts, in.Path("/app", name, 80))))
		}
		in.Serve(in.Ingress("narrow", fixture.Rule([]string{"narrow.example.com"}, in.Path("/only", "exact", 80))), in.Route("private", in.To("exact")))

		for host, want := range map[string]string{
			"shop.example.com": "exact", "SHOP.example.com:1234": "exact", "two.labels": "exact", "Two.Labels:80": "exact", "SINGLE:1": "exact",
			"shop.example.org": "rest", "a.b.example.com": "wild", "X.eu.example.com:80": "deep", "example.com": "rest", "10.1.2.3": "rest", "[::1]:80": "rest",
		} {
			echo := in.Gateway.Expect(request{Host: host, Path: "/app"}, http.StatusOK).Echo()
			fixture.Equal(t, "the backend of "+host, echo.Header.Get("Knative-Serving-Revision"), want)
			fixture.Equal(t, "the Host", echo.Host, host)
		}
		// A host that is held never falls to a wildcard.
		for _, host := range []string{"narrow.example.com", "NARROW.example.com", in.LocalHost("private")} {
			in.Gateway.Expect(request{Host: host, Path: "/app"}, http.StatusNotFound)
		}
	})
}

func TestPathsAndSplits(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		blue, green := in.Revision("blue"), in.Revision("green")
		tagged := in.To("green")
		tagged.Headers = map[string]v1alpha1.HeaderMatch{"Knative-Serving-Tag": {Exact: "next"}}
		tagged.RewriteHost = "rewritten.example.com"
		literal := settings{"A": "100%", "B": "%ENVIRONMENT(PATH)% %% %REQ(:path)%", "C": "", "D": `ünï "q" \`}
		halves := v1alpha1.HTTPIngressPath{Path: "/a.b", AppendHeaders: literal, Splits: []v1alpha1.IngressBackendSplit{
			in.Split("blue", 50), in.Split("green", 50), in.Split("absent", 0),
		}}
		in.Serve(in.Route("app", tagged, halves, in.Path("/", "blue", 80), in.Path("/shadowed", "green", 80)))
		g, host := in.Gateway, in.Host("app")

		echo := g.Expect(request{Host: host, Headers: headers{"knative-serving-tag": "next"}}, http.StatusOK).Echo()
		fixture.Equal(t, "the tag's pod", echo.Pod, green.IP)
		fixture.Equal(t, "the rewritten host", echo.Host, "rewritten.example.com")
		for _, path := range []string{"/aXb", "/shadowed"} {
			fixture.Equal(t, "the pod for "+path, g.Expect(request{Host: host, Path: path}, http.StatusOK).Echo().Pod, blue.IP)
		}

		revisions := map[netip.Addr]string{}
		for range 60 {
			echo = g.Expect(request{Host: host, Path: "/a.b/c", Headers: headers{"A": "client", "C": "client"}}, http.StatusOK).Echo()
			revisions[echo.Pod] = echo.Header.Get("Knative-Serving-Revision")
		}
		fixture.Equal(t, "the splits' headers", revisions[blue.IP]+" "+revisions[green.IP], "blue green")
		for name, value := range literal {
			fixture.Equal(t, "values of "+name, len(echo.Header.Values(name)), 1)
			fixture.Equal(t, "header "+name, echo.Header.Get(name), value)
		}
	})
}

func TestPortsAndProtocols(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		pod := in.NewPod(t, nil)
		both := in.Service("both")
		both.Spec.Ports = append(both.Spec.Ports, in.H2CService("").Spec.Ports[0])
		outside := in.ExternalName("outside", "outside.test")
		outside.Spec.Ports[0].Port = fixture.H2CPort
		in.Name(pod.IP, "outside.test")
		in.Apply(both, in.Slice("both", pod.IP), outside, in.ExternalName("slow", "name.slow"))
		in.Apply(in.Route("slow", in.To("slow")))

		named := in.Path("/named", "both", 0)
		named.Splits[0].ServicePort = intstr.FromString("http2")
		in.Serve(
			in.Route("app", named, in.Path("/outside", "outside", fixture.H2CPort), in.Path("/", "both", 80)),
			annotate(in.Route("old", in.Path("/", "both", 81)), settings{"disable-http2": "True"}),
		)
		for _, c := range []struct {
			route, path, proto string
			port               uint16
		}{
			{"app", "/", "HTTP/1.1", fixture.HTTPPort},
			{"app", "/named", "HTTP/2.0", fixture.H2CPort},
			{"app", "/outside", "HTTP/2.0", fixture.H2CPort},
			{"old", "/", "HTTP/1.1", fixture.H2CPort},
		} {
			echo := in.Gateway.Expect(request{Host: in.Host(c.route), Path: c.path}, http.StatusOK).Echo()
			fixture.Equal(t, c.route+c.path+" speaks", echo.Proto, c.proto)
			fixture.Equal(t, c.route+c.path+" reaches port", echo.Port, c.port)
		}

		moved := in.NewPod(t, nil)
		slice := in.Slice("both", moved.IP, pod.IP)
		slice.Endpoints[1].Conditions.Ready = new(false)
		in.Apply(slice)
		answering := func() netip.Addr { return in.Gateway.Expect(request{Host: in.Host("app")}, http.StatusOK).Echo().Pod }
		fixture.Becomes(t, "the pod", answering, moved.IP)
		fixture.Equal(t, "the next request's pod", answering(), moved.IP)
	})
}

func TestRedirectAndChallenge(t *testing.T) {
	const challenge = "/.well-known/acme-challenge/token"
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		solver, host := in.Revision("solver"), in.Host("app")
		ing := in.Route("app", in.To("app-1"))
		ing.Spec.HTTPOption = v1alpha1.HTTPOptionRedirected
		ing.Spec.Rules = append(ing.Spec.Rules, fixture.Rule([]string{host}, in.Path(challenge, "solver", 80)))
		in.Serve(ing)

		resp := in.Gateway.Expect(request{Host: host, Path: "/x?y"}, http.StatusMovedPermanently)
		fixture.Equal(t, "Location", resp.Header.Get("Location"), "https://"+host+"/x?y")
		in.Gateway.Expect(request{Port: rig.Local, Host: in.LocalHost("app")}, http.StatusOK)
		fixture.Equal(t, "the challenge's pod", in.Gateway.Expect(request{Host: host, Path: challenge}, http.StatusOK).Echo().Pod, solver.IP)

		ing.Spec.TLS = in.TLS("not-issued-yet", host)
		in.Apply(ing)
		in.AwaitStatus(ing, "Unknown", "SecretMissing")
		in.Gateway.Expect(request{Host: host, Path: challenge}, http.StatusOK)
		in.Apply(in.Secret("not-issued-yet", fixture.NewCertificate(host)))
		in.AwaitReady(ing)
		in.Gateway.Expect(request{Port: rig.PublicTLS, Host: host}, http.StatusOK)
	})
}

func TestBurstThroughColdStart(t *testing.T) {
	const burst = 3000
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		for _, port := range []int32{80, 81} {
			var held atomic.Int32
			warm := make(chan struct{})
			activator := in.NewPod(t, func(_ http.ResponseWriter, r *http.Request) {
				if held.Add(1) == burst {
					close(warm)
				}
				select {
				case <-warm:
				case <-r.Context().Done():
				}
			})
			service := map[int32]func(string) *corev1.Service{80: in.Service, 81: in.H2CService}[port](fmt.Sprint("cold", port))
			in.Apply(service, in.Slice(service.Name, activator.IP))
			in.Serve(in.Route(service.Name, in.Path("/", service.Name, port)))

			var failed atomic.Int32
			var clients sync.WaitGroup
			for range burst {
				clients.Go(func() {
					if err := in.Gateway.Try(request{Host: in.Host(service.Name), Close: true}).Is(http.StatusOK); err != nil && failed.Add(1) == 1 {
						t.Error(err)
					}
				})
			}
			clients.Wait()
		}
	})
}
