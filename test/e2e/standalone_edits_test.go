package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// save replaces a file in one step, so that no pause of a busy machine can show half of it.
func (s standalone) save(name, text string) {
	s.write(name+"~", text)
	fixture.NoError(s.t, os.Rename(filepath.Join(s.dir, name+"~"), filepath.Join(s.dir, name)))
}

func TestStandaloneMovesBetweenLiveEndpointsWithoutLoss(t *testing.T) {
	t.Parallel()
	const ns = fixture.Namespace("default")
	for _, envoy := range []string{"envoy", rig.Envoy136} {
		t.Run(envoy, func(t *testing.T) {
			first, second := cluster.NewPod(t, nil), cluster.NewPod(t, nil)
			s, r := startStandalone(t, t.TempDir(), envoy, "--listen", "0.0.0.0"), request{Host: ns.Host("app")}
			move := func(name string, pod *rig.Pod, port uint16, probe string) {
				service, slice := ns.Service(name), ns.Slice(name, pod.IP)
				service.Annotations = settings{"kourier.knative.dev/readiness-probe": probe}
				slice.Ports[0].Port = new(int32(port))
				s.save("app.yaml", rig.Documents(ns.Route("app", ns.To(name)), service, slice))
				fixture.Becomes(t, "the new endpoint answers", func() bool {
					echo := s.Try(r).Echo()
					return echo.Pod == pod.IP && echo.Port == port
				}, true)
			}
			move("one", first, fixture.HTTPPort, "")
			load := rig.StartLoad(t, 4, time.Millisecond, func() error { return s.Try(r).Is(http.StatusOK) })

			move("one", second, fixture.HTTPPort, "")
			move("one", first, fixture.HTTPPort, "successThreshold: 4")
			move("one", first, fixture.H2CPort, "successThreshold: 4")
			move("one", second, fixture.HTTPPort, "initialDelaySeconds: 2")
			move("renamed", first, fixture.HTTPPort, "successThreshold: 4")
			load.Stop()
		})
	}
}

func TestStandaloneServesAnEditedSecretWithItsOldVersion(t *testing.T) {
	t.Parallel()
	const ns = fixture.Namespace("default")
	pod, route := cluster.NewPod(t, nil), ns.Route("app", ns.To("app"))
	route.Spec.TLS = ns.TLS("app", ns.Host("app"))
	s := startStandalone(t, t.TempDir(), "envoy", "--listen", "0.0.0.0")
	for _, mark := range []string{"first.test", "second.test"} {
		secret := ns.Secret("app", fixture.NewCertificate(ns.Host("app"), mark))
		secret.ResourceVersion = "7"
		s.save("app.yaml", rig.Documents(route, secret, ns.Service("app"), ns.Slice("app", pod.IP)))
		fixture.Eventually(t, func() error {
			return s.Await(request{Port: rig.PublicTLS, Host: ns.Host("app")}, http.StatusOK).TLS.PeerCertificates[0].VerifyHostname(mark)
		})
	}
}

func TestStandaloneFollowsLinks(t *testing.T) {
	t.Parallel()
	const ns = fixture.Namespace("default")
	top, pod := t.TempDir(), cluster.NewPod(t, nil)
	route := func(path, name string) {
		path = filepath.Join(top, path)
		fixture.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		fixture.NoError(t, os.WriteFile(path, []byte(rig.Documents(ns.Route(name, ns.To(name)), ns.Service(name), ns.Slice(name, pod.IP))), 0o600))
	}
	link := func(path, target string) {
		fixture.NoError(t, os.Symlink(target, filepath.Join(top, "new")))
		fixture.NoError(t, os.Rename(filepath.Join(top, "new"), filepath.Join(top, path)))
	}
	route("volume/..1/routes/app.yaml", "mounted")
	link("volume/..data", "..1")
	link("volume/routes", "..data/routes")
	link("current", "volume")
	s := startStandalone(t, filepath.Join(top, "current"), "envoy", "--listen", "0.0.0.0")
	serves := func(name string, status int) { s.Await(request{Host: ns.Host(name)}, status) }
	serves("mounted", http.StatusOK)

	route("volume/..2/routes/app.yaml", "updated")
	link("volume/..data", "..2")
	serves("updated", http.StatusOK)
	serves("mounted", http.StatusNotFound)

	route("elsewhere/app.yaml", "linked")
	route("release/other.yaml", "other")
	link("release/app.yaml", "../elsewhere/app.yaml")
	link("current", "release")
	serves("linked", http.StatusOK)
	serves("updated", http.StatusNotFound)

	route("elsewhere/app.yaml", "edited")
	serves("edited", http.StatusOK)
}
