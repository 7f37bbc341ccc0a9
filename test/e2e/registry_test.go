package e2e

import (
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
		folder, pod := t.TempDir(), in.NewHost(t)
		file := filepath.Join(folder, "config.yml")
		fixture.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}}", folder, pod.At(fixture.HTTPPort)), 0o600))
		pod.Run(t, []string{"OTEL_TRACES_EXPORTER=none"}, rig.Tool("docker-registry"), "serve", file)
		in.Expose("registry", pod.IP)
		in.Serve(in.DomainMapping("registry.test", "registry"))

		image, tag := fixture.Must(random.Image(1<<20, 2)), fixture.Must(name.NewTag("registry.test:8080/team/app:v1", name.Insecure))
		through := remote.WithTransport(&http.Transport{DialContext: in.Gateway.DialContext, DisableKeepAlives: true})
		fixture.NoError(t, remote.Write(tag, image, through))
		fixture.Equal(t, "the image that is there", fixture.Must(remote.Head(tag, through)).Digest, fixture.Must(image.Digest()))
	})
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
