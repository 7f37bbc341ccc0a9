package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// serveOverTLS makes a Route with its own certificate, which must work the moment that it is Ready.
func serveOverTLS(t *testing.T, in *rig.Installation, name string) *fixture.Certificate {
	t.Helper()
	certificate, ing := fixture.NewCertificate(in.Host(name)), in.Route(name, in.To(name))
	ing.Spec.TLS = in.TLS(name, in.Host(name))
	in.Revision(name)
	in.Apply(in.Secret(name, certificate))
	in.Serve(ing)
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host(name), certificate))
	in.Gateway.Expect(request{Port: rig.PublicTLS, Host: in.Host(name)}, http.StatusOK)
	return certificate
}

func restartBoth(in *rig.Installation) {
	in.Gateway.SetReady(false)
	in.Gateway.Stop()
	in.Controller.Restart()
	in.Gateway = in.StartGateway()
}

func warnings(t *testing.T, in *rig.Installation, name string) (count int32) {
	events, err := in.Kube.CoreV1().Events(string(in.Namespace)).List(t.Context(), metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + name})
	fixture.NoError(t, err)
	for _, event := range events.Items {
		count += event.Count
	}
	return count
}

func TestBadObjectsHurtOnlyThemselves(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		victim := serveOverTLS(t, in, "victim")
		in.Revision("app")
		route := func(name string, edit func(*v1alpha1.HTTPIngressPath)) *v1alpha1.Ingress {
			path := in.Path("/bad", "app", 80)
			edit(&path)
			return in.Route(name, path, in.To("app"))
		}
		secured := func(name, host string) *v1alpha1.Ingress {
			ing := in.Route(name, in.To("app"))
			ing.Spec.TLS = in.TLS(name, host)
			return ing
		}
		admin := in.ExternalName("admin", "innocent.test")
		admin.Spec.Ports[0].Port = int32(rig.Admin)
		weak := (*fixture.Certificate)(nil).IssueWith(fixture.Must(rsa.GenerateKey(rand.Reader, 1024)), func(c *x509.Certificate) { c.DNSNames = []string{"weak"} })
		deleted := in.Secret("deleted", fixture.NewCertificate("deleted"))
		in.Expose("empty")
		in.Apply(admin, deleted, in.ExternalName("self", "localhost."), in.Secret("weak", weak), in.Secret("thief", fixture.NewCertificate(in.Host("victim"))))
		in.Serve(secured("deleted", in.Host("deleted")))
		in.Delete(deleted)
		in.Configure(settings{"stream-idle-timeout": "soon"})

		cases := []struct {
			ing           *v1alpha1.Ingress
			ready         corev1.ConditionStatus
			reason, named string
			bad           int
		}{
			{route("percent", func(p *v1alpha1.HTTPIngressPath) { p.AppendHeaders = settings{"Share": "100%"} }), "True", "", "", 200},
			{route("newline", func(p *v1alpha1.HTTPIngressPath) { p.AppendHeaders = settings{"A": "b\r\nC: d"} }), "False", "InvalidHeader", `"a"`, 503},
			{route("huge", func(p *v1alpha1.HTTPIngressPath) { p.AppendHeaders = settings{"A": strings.Repeat("%", 9000)} }), "False", "LimitExceeded", "8192", 503},
			{route("relative", func(p *v1alpha1.HTTPIngressPath) { p.Path = "bad" }), "False", "InvalidPath", `"bad"`, 200},
			{route("rewrite", func(p *v1alpha1.HTTPIngressPath) { p.RewriteHost = "a b" }), "False", "InvalidHost", `"a b"`, 503},
			{route("empty", func(p *v1alpha1.HTTPIngressPath) { *p = in.Path("/bad", "empty", 80) }), "Unknown", "NoReadyEndpoints", "/empty", 503},
			{route("admin", func(p *v1alpha1.HTTPIngressPath) { *p = in.Path("/bad", "admin", int32(rig.Admin)) }), "False", "ForbiddenBackend", "admin port", 503},
			{route("self", func(p *v1alpha1.HTTPIngressPath) { *p = in.Path("/bad", "self", 80) }), "False", "ForbiddenBackend", "loopback", 503},
			{secured("weak", in.Host("weak")), "False", "InvalidSecret", "1024", 200},
			{secured("deleted", in.Host("deleted")), "Unknown", "SecretMissing", "/deleted", 200},
			{secured("thief", in.Host("victim")), "True", "", "", 200},
			{in.Ingress("twin", fixture.Rule([]string{in.Host("twin"), strings.ToUpper(in.Host("victim"))}, in.To("app"))), "False", "DomainConflict", "/victim", 200},
			{in.Ingress("squatter", fixture.Rule([]string{in.Host("squatter"), "x.other.svc", "internalkourier"}, in.To("app"))), "False", "DomainConflict", `"other"`, 200},
			{in.Ingress("spaced", fixture.Rule([]string{in.Host("spaced"), "a b.test"}, in.To("app"))), "False", "InvalidHost", "a b.test", 200},
		}
		for _, c := range cases {
			in.Apply(c.ing)
		}
		for _, round := range []string{"before", "after"} {
			serveOverTLS(t, in, round)
			for _, c := range cases {
				contains(t, in.AwaitStatus(c.ing, c.ready, c.reason), c.named)
				in.Gateway.Expect(request{Host: in.Host(c.ing.Name), Path: "/bad"}, c.bad)
				in.Gateway.Expect(request{Host: in.Host(c.ing.Name)}, http.StatusOK)
				if c.ready == "False" {
					fixture.Becomes(t, "warnings about "+c.ing.Name, func() int32 { return warnings(t, in, c.ing.Name) }, 1)
				}
			}
			fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host("victim"), victim))
			fixture.Equal(t, "the victim's backend", in.Gateway.Expect(request{Host: in.Host("victim")}, http.StatusOK).Echo().Header.Get("Knative-Serving-Revision"), "victim")
			restartBoth(in)
		}

		for _, c := range cases {
			in.Serve(in.Route(c.ing.Name, in.To("app")))
		}
	})
}

func TestHostStaysWithItsHolder(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		const host = "contested.test"
		certificates := map[string]*fixture.Certificate{}
		claim := func(name string, hosts ...string) *v1alpha1.Ingress {
			ing := in.Ingress(name, fixture.Rule(append(hosts, in.Host(name)), in.To(name)))
			ing.Spec.TLS = in.TLS(name)
			return ing
		}
		heldBy := func(name string) {
			t.Helper()
			fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, host, certificates[name]))
			fixture.Equal(t, "the holder", in.Gateway.Expect(request{Host: host}, http.StatusOK).Echo().Header.Get("Knative-Serving-Revision"), name)
		}
		// By age and by name, the holder comes second.
		for i, name := range []string{"elder", "holder", "younger"} {
			certificates[name] = fixture.NewCertificate(host)
			in.Revision(name)
			in.Apply(in.Secret(name, certificates[name]))
			in.Serve(claim(name, []string{host}[:i%2]...))
		}

		for _, name := range []string{"elder", "younger"} {
			in.Apply(claim(name, host))
			contains(t, in.AwaitStatus(claim(name), "False", "DomainConflict"), host, "/holder")
		}
		heldBy("holder")
		in.Serve(claim("holder", host, "edited.test"))
		restartBoth(in)
		heldBy("holder")

		in.Apply(claim("holder"))
		in.AwaitReady(claim("elder"))
		heldBy("elder")
		fixture.Becomes(t, "the loser's message", func() bool {
			return strings.Contains(in.AwaitStatus(claim("younger"), "False", "DomainConflict"), "/elder")
		}, true)
	})
}

// TestRejectedUpdate gives one gateway a limit that an ordinary table breaks, since the translator leaves nothing to reject.
func TestRejectedUpdate(t *testing.T) {
	onBothLayouts(t, rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		in.ExpectRejections, in.Controller = true, in.StartController()
		g := in.LaunchGateway(rig.GatewayOptions{Edit: func(bootstrap string) string {
			const layers = "\nlayered_runtime:\n  layers:\n"
			before, after, _ := strings.Cut(bootstrap, layers)
			return before + layers + "  - {name: admin, admin_layer: {}}\n" + after
		}})
		g.AwaitHealthy()
		g.SetReady(true)
		// Once it has its listeners, the gateway refuses any further expression. The tables then come in one response.
		admin := fixture.Must(g.Dial(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", rig.Admin)))
		defer admin.Close()
		fixture.Must(io.WriteString(admin, "POST /runtime_modify?re2.max_program_size.error_level=2 HTTP/1.1\r\nHost: admin\r\n\r\n"))
		fixture.NoError(t, rig.ReadResponse(admin).Is(http.StatusOK))
		in.Controller.End(syscall.SIGTERM)

		in.Revision("app")
		bad := annotate(in.Route("bad", in.To("app")), settings{retrySwitch: "true", "retry-non-idempotent-requests": "false"})
		in.Apply(bad)
		var good []*v1alpha1.Ingress
		for i := range 8 {
			good = append(good, in.Route(fmt.Sprint("good", i), in.To("app")))
			in.Apply(good[i])
		}
		in.Controller.Restart()

		in.Serve(append(good, in.Route("later", in.To("app")))...)
		contains(t, in.AwaitStatus(bad, "Unknown", "UpdateRejected"), "POST|PATCH", `table "bad.`)
		contains(t, in.Controller.Status().Gateways[0].LastRejection, "bad.")
		rejections := strings.Count(g.Log(), " rejected: ")
		in.Serve(in.Route("last", in.To("app")))
		fixture.Equal(t, "rejections after the culprit is found", strings.Count(g.Log(), " rejected: "), rejections)
		fixture.Equal(t, "lines in the controller's log", strings.Count(in.Controller.Log(), "A gateway rejected an update"), 1)
		in.Serve(in.Route("bad", in.To("app")))
	})
}

func TestNoIngressLeadsToTheKeys(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		slice, path := in.Slice("xds", in.Controller.IP), in.Path("", "xds", 81)
		slice.Ports[1].Port, path.AppendHeaders = new(int32(18000)), settings{"X-Forwarded-Proto": ""}
		in.Apply(in.H2CService("xds"), slice)
		in.Serve(in.Ingress("xds", fixture.Rule(nil, path)))
		in.List(netip.MustParseAddr(rig.NodeIP))
		fixture.Equal(t, "a client beside the gateways gets xDS", getsClusters(in.Controller.At(18000), insecure.NewCredentials()), true)
		fixture.Equal(t, "a client of the Ingress gets xDS", getsClusters(in.Gateway.At(rig.Public), insecure.NewCredentials()), false)
	})
}
