package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// A registry tells the client where to send each layer, by a URL that it makes from the request.
func TestAPushToARegistryBehindAMapping(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		startRegistry(t, in)
		in.Serve(in.DomainMapping("registry.test", "registry"))
		push(t, fixture.Must(name.NewTag("registry.test:8080/team/app:v1", name.Insecure)), &http.Transport{DialContext: in.Gateway.DialContext})
	})
}

func TestAPushOverHTTPSToARegistryBehindAnIngress(t *testing.T) {
	in, _, _ := withIngresses(t, nil)
	const host = "registry.example.org"
	issued := fixture.NewCertificate(host)
	startRegistry(t, in)
	in.Apply(in.Secret("registry", issued))
	ing := fromNginx(in.IngressTo("registry", host, "/", "registry"), settings{"proxy-body-size": "0", "proxy-request-buffering": "off"})
	in.Publish(withTLS(ing, "registry", host))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, host, issued)
	in.Gateway.Await(request{Host: host, Path: "/v2/", Port: rig.PublicTLS}, http.StatusOK)
	roots := x509.NewCertPool()
	roots.AddCert(issued.Leaf)
	push(t, fixture.Must(name.NewTag(host+"/team/app:v1")), &http.Transport{DialContext: rig.NewClient(t, in.PublicIP).DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}})
}

func startRegistry(t *testing.T, in *rig.Installation) {
	folder, pod := t.TempDir(), in.NewHost(t)
	file := filepath.Join(folder, "config.yml")
	fixture.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}}", folder, pod.At(fixture.HTTPPort)), 0o600))
	pod.Run(t, []string{"OTEL_TRACES_EXPORTER=none"}, rig.Tool("docker-registry"), "serve", file)
	in.Expose("registry", pod.IP)
}

func push(t *testing.T, tag name.Tag, transport *http.Transport) {
	transport.DisableKeepAlives = true
	image, through := fixture.Must(random.Image(1<<20, 2)), remote.WithTransport(transport)
	fixture.NoError(t, remote.Write(tag, image, through))
	fixture.Equal(t, "the image that is there", fixture.Must(remote.Head(tag, through)).Digest, fixture.Must(image.Digest()))
}

func TestARewrittenHostIsForwarded(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		twoHops := in.DomainMapping("hops.test", "hello-1")
		twoHops.Spec.Rules[0].HTTP.Paths[0].RewriteHost = "plain.test"
		twoHops.Spec.Rules[0].HTTP.Paths[0].Splits = []v1alpha1.IngressBackendSplit{in.Split("hello", 50), in.Split("hello", 50)}
		in.Serve(in.DomainMapping("plain.test", "hello-1"), mappingTo(in, "mapped.test", "hello"), twoHops)
		told := func(host string) string {
			return fmt.Sprint(in.Gateway.Try(request{Host: host, Close: true, Headers: headers{"X-Forwarded-Host": "outer.test"}}).Echo().Header.Values("X-Forwarded-Host"))
		}
		for _, host := range []string{"plain.test", "plain.test:8080", "mapped.test", "hops.test"} {
			fixture.Equal(t, "X-Forwarded-Host", told(host), "["+host+"]")
		}
		in.Configure(settings{"trusted-hops-count": "1"})
		fixture.Becomes(t, "a trusted proxy's", func() string { return told("plain.test") }, "[outer.test]")
	})
}
