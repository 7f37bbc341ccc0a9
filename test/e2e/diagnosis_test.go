package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// said runs a command beside the controller, and returns its output without the padding of its columns.
func said(in *rig.Installation, args ...string) string {
	out, _ := in.Controller.Kourier(args...)
	return strings.Join(strings.Fields(out), " ")
}

func awaitEvent(t *testing.T, in *rig.Installation, ingress, reason, message string) {
	t.Helper()
	fixture.Becomes(t, "the event "+reason, func() string {
		selector := "type=Warning,involvedObject.name=" + ingress + ",reason=" + reason
		events := fixture.Must(in.Kube.CoreV1().Events(string(in.Namespace)).List(t.Context(), metav1.ListOptions{FieldSelector: selector}))
		if len(events.Items) == 0 {
			return ""
		}
		return events.Items[0].Message
	}, message)
}

func TestACertificateThatClientsRefuseIsServedAndNamedEverywhere(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{})
	in.Revision("app")
	now := time.Now().UTC()
	past, soon, later := now.Add(-time.Hour), now.Add(10*time.Second), now.AddDate(1, 0, 0)
	cases := []struct {
		name, host    string
		until         time.Time
		reason, cause string
	}{
		// It comes first, so that it is being served when it expires.
		{"ending", in.Host("ending"), soon, "CertificateExpired", "expired at " + soon.Format(time.RFC3339)},
		{"ended", in.Host("ended"), past, "CertificateExpired", "expired at " + past.Format(time.RFC3339)},
		{"other", "elsewhere.test", later, "CertificateMismatch", "is not for " + in.Host("other") + ": it is for elsewhere.test"},
	}
	for _, c := range cases {
		certificate, ing := fixture.NewCertificateValid(past.Add(-time.Hour), c.until, c.host), in.Route(c.name, in.To("app"))
		secretName := c.name + "-tls"
		ing.Spec.TLS = in.TLS(secretName, in.Host(c.name))
		objects := []runtime.Object{in.Secret(secretName, certificate), ing}
		in.Apply(objects...)
		secret := string(in.Namespace) + "/" + secretName
		message := fmt.Sprintf("the certificate in Secret %q %s", secret, c.cause)

		awaitEvent(t, in, c.name, c.reason, message)
		fixture.Equal(t, "the status", status.Read(&in.Stored(ing).Status).String(), "Ready ("+c.reason+"): "+message)
		fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host(c.name), certificate))
		in.Gateway.Expect(request{Port: rig.PublicTLS, Host: in.Host(c.name)}, http.StatusOK)
		contains(t, said(in, "status"), string(in.Namespace)+"/"+c.name+" "+c.reason+" "+message)
		contains(t, said(in, "explain", "https://"+in.Host(c.name)),
			"Certificate: "+secret+" for "+c.host+" valid until "+c.until.Format(time.RFC3339), "Problem: "+c.reason+": "+message)
		fixture.Becomes(t, "the log has it", func() bool {
			return strings.Contains(in.Controller.Log(), strings.ReplaceAll(message, `"`, `\"`))
		}, true)

		file := filepath.Join(t.TempDir(), "objects.yaml")
		fixture.NoError(t, os.WriteFile(file, []byte(rig.Documents(objects...)), 0o600))
		contains(t, said(in, "check", file), c.reason+": "+message)

		in.Apply(in.Secret(secretName, fixture.NewCertificateValid(past, later, in.Host(c.name))))
		fixture.Becomes(t, "the status", func() string { return status.Read(&in.Stored(ing).Status).String() }, "Ready")
		fixture.Equal(t, "status names a renewed certificate", strings.Contains(said(in, "status"), secret), false)
	}
}

func TestStatusListsWhatReadyDoesNotShow(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{})
	pod, ns := in.Revision("app"), string(in.Namespace)
	first, second := annotate(in.Route("first", in.To("app")), settings{"allow-ips": "192.0.2.0/24"}), in.Route("second", in.To("app"))
	hidden := in.Ingress("hidden", fixture.Rule([]string{in.Host("hidden")}, in.To("app"), in.Path("/api", "unreached", 80)))
	ending, lasting := fixture.NewCertificate(in.Host("*")), fixture.NewCertificateValid(time.Now(), time.Now().AddDate(0, 0, 8), in.Host("*"))
	first.Spec.TLS, second.Spec.TLS = append(in.TLS("ending"), in.TLS("spare")...), in.TLS("lasting")
	in.Revision("unreached")
	in.Apply(in.Secret("ending", ending), in.Secret("lasting", lasting), in.Secret("spare", lasting))
	in.Serve(first, second, hidden)
	fixture.Equal(t, "the pod behind the hidden path", in.Gateway.Expect(request{Host: in.Host("hidden"), Path: "/api"}, http.StatusOK).Echo().Pod, pod.IP)
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host("first"), ending))
	fixture.Becomes(t, "Ingresses that are not Ready", func() int { return len(in.Controller.Status().NotReady) }, 0)

	in.Expose("app")
	in.Gateway.Await(request{Host: in.Host("first")}, http.StatusServiceUnavailable)
	out := said(in, "status")
	contains(t, out, "Ingresses Ready: 3 of 3.",
		fmt.Sprintf(`%s/app %[1]s/first and 2 more Service "%[1]s/app" has no ready endpoints for port 80`, ns),
		fmt.Sprintf(`%s/ending %[1]s/first CertificateExpiring the certificate in Secret "%[1]s/ending" expires at %s`, ns, ending.Leaf.NotAfter.Format(time.RFC3339)),
		ns+`/first AnnotationIgnored annotation "kourier.knative.dev/allow-ips" is unknown`,
		ns+`/first TLSHostIgnored tls[1] with Secret "`+ns+`/spare" is not used`, ns+`/hidden PathIgnored rules[0].http.paths[1] ("/api")`)
	fixture.Equal(t, "a certificate with eight days left is listed", strings.Contains(out, "lasting"), false)
	contains(t, said(in, "status", "-o", "json"), fmt.Sprintf(`"ingresses": [ "%s/first", "%[1]s/hidden", "%[1]s/second" ]`, ns))

	in.Expose("app", pod.IP)
	in.Gateway.Await(request{Host: in.Host("first")}, http.StatusOK)
	fixture.Equal(t, "a Service with endpoints is listed", strings.Contains(said(in, "status"), "no endpoints"), false)
}
