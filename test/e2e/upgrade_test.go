package e2e

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func buildReleased() error {
	cmd := exec.Command("make", "--silent", "released")
	cmd.Dir, cmd.Stderr = rig.Repository(), os.Stderr
	return cmd.Run()
}

// version is a controller's binary, and the folder with its manifests.
type version struct{ binary, manifests string }

var released = version{rig.Repository("bin", "released", "kourier"), rig.Repository("bin", "released", "config")}

func TestUpgradeFromTheReleaseAndBack(t *testing.T) {
	_, chosen := countingAuthorizer(t)
	authorizer := netip.MustParseAddrPort(chosen["extauthz-host"])
	cluster.Name(authorizer.Addr(), "authorizer.upgrade.test")
	chosen["extauthz-host"], chosen[retrySwitch] = fmt.Sprint("authorizer.upgrade.test:", authorizer.Port()), "true"
	chosen["jwt-issuers"] = fmt.Sprintf("- {name: login, issuer: login, jwks: '%s'}", fixture.NewSigner("login").JWKS())
	chosen["policy-defaults"] = "- {selector: serving.knative.dev/service=private, enforced: true, set: {jwt-issuer: login, jwt-audiences: private}}"
	opts := rig.Options{Binary: released.binary, Manifests: released.manifests, Settings: chosen}
	onBothLayouts(t, opts, func(t *testing.T, in *rig.Installation) {
		pod, check := serveEveryFeature(in)
		written, probes := versions(t, in, "new"), pod.Probes.Load()
		// The release knows nothing of our socket options. Envoy replaces its sockets to drop them, and resets what waits in their queues.
		var goingBack atomic.Bool
		steady := func(workers int, interval time.Duration, send func(*rig.Gateway) error) *rig.Load {
			return rig.StartLoad(t, workers, interval, func() (err error) {
				for _, g := range in.ReadyGateways() {
					failure := send(g)
					if reset := goingBack.Load() && errors.Is(failure, syscall.ECONNRESET); !reset && !isReleasesImpatience(g, failure) {
						err = errors.Join(err, failure)
					}
				}
				return err
			})
		}
		load := steady(2, 10*time.Millisecond, check)
		connecting := steady(2, 5*time.Millisecond, func(g *rig.Gateway) error {
			return g.Try(request{Host: in.Host("app"), Method: http.MethodPost, Close: true}).Is(http.StatusOK)
		})

		controller, gateway := in.Controller, in.Gateway
		for i, next := range []version{{rig.Binary(), rig.Repository("config")}, released} {
			goingBack.Store(next == released)
			in.Switch(next.binary, next.manifests)
			previous := controller
			controller = in.StartController()
			in.RouteXDS(controller.At(18000))
			previous.End(syscall.SIGTERM)
			rig.AwaitSync(1, controller)
			fixture.Becomes(t, "the new replica leads", controller.Leads, true)
			// The gateways are rolled after the controller, so each must work with the other version's.
			revision := fmt.Sprint("new-", i)
			in.Revision(revision)
			in.Serve(in.Route("new", in.To(revision)))
			awaitNoDraining(t, gateway)
			goingBack.Store(false)
			load.AwaitMore(20)
			gateway.Await(request{Host: in.Host("limited")}, http.StatusTooManyRequests)

			retired := gateway
			gateway = in.StartGateway()
			retired.SetReady(false)
			load.AwaitMore(20)
			retired.Stop()
		}
		load.Stop()
		connecting.Stop()
		fixture.Equal(t, "resource versions", versions(t, in, "new"), written)
		fixture.Equal(t, "probes", pod.Probes.Load(), probes)
	})
}

// isReleasesImpatience reports whether a request was refused because the release gives the authorizer only 100 ms, which a busy machine can pass.
// Only the release answers a failed check with an empty 403.
func isReleasesImpatience(g *rig.Gateway, failure error) bool {
	return failure != nil && strings.Contains(failure.Error(), `got 403 ""`) && g.Stat(`^cluster\.extAuthz\.upstream_rq_per_try_timeout$`) > 0
}

func awaitNoDraining(t *testing.T, g *rig.Gateway) {
	t.Helper()
	fixture.Becomes(t, "draining listeners", func() int { return g.Stat(`total_(listeners|filter_chains)_draining`) }, 0)
}

// serveEveryFeature serves a Route with TLS and policies, and a mapping to it. check says whether a gateway serves them as it should.
func serveEveryFeature(in *rig.Installation) (pod *rig.Pod, check func(*rig.Gateway) error) {
	const mapped, origin = "shop.test", "https://app.test"
	certificate := fixture.NewCertificate(in.Host("app"), mapped)
	pod = in.Revision("app-1")
	route := annotate(in.Route("app", in.To("app-1")), settings{"cors-allow-origins": origin})
	mapping := in.DomainMapping(mapped, "app")
	route.Spec.TLS, mapping.Spec.TLS = in.TLS("tls", in.Host("app")), in.TLS("tls", mapped)
	in.Apply(in.Secret("tls", certificate), in.ExternalName("app", in.LocalGateway()))
	in.Serve(route, mapping, in.Route("private", in.To("app-1")), annotate(in.Route("limited", in.To("app-1")), settings{"rate-limit": "1/h"}))

	return pod, func(g *rig.Gateway) error {
		for _, r := range []request{
			{Host: in.Host("app")}, {Host: in.Host("app"), Port: rig.PublicTLS}, {Host: in.LocalHost("app"), Port: rig.Local},
			{Host: mapped}, {Host: mapped, Port: rig.PublicTLS},
		} {
			r.Method, r.Headers = http.MethodPost, headers{"Origin": origin}
			resp := g.Try(r)
			err := errors.Join(resp.Is(http.StatusOK), fixture.Differs("the pod", resp.Echo().Pod, pod.IP),
				fixture.Differs("the authorizer's header", resp.Echo().Header.Get("X-User"), "of "+r.Host),
				fixture.Differs("the allowed origin", resp.Header.Get("Access-Control-Allow-Origin"), origin))
			if resp.TLS != nil {
				err = errors.Join(err, fixture.Differs("the certificate", sha256.Sum256(resp.TLS.PeerCertificates[0].Raw), sha256.Sum256(certificate.Leaf.Raw)))
			}
			if err != nil {
				return fmt.Errorf("%s on port %d: %w", r.Host, r.Port, err)
			}
		}
		return g.Try(request{Host: in.Host("private")}).Is(http.StatusUnauthorized)
	}
}

// firstRelease has the oldest bootstrap and manifests that an installation may still have.
const firstRelease = "f15a8b5777d762ec80cbddae8ffe9dcdb863579a"

func TestTheFirstReleasesManifestsWork(t *testing.T) {
	t.Parallel()
	manifests := t.TempDir()
	unpack := exec.Command("bash", "-o", "pipefail", "-c", `git archive "$0:config" | tar -x -C "$1"`, firstRelease, manifests)
	unpack.Dir, unpack.Stderr = rig.Repository(), os.Stderr
	fixture.NoError(t, unpack.Run())
	serveOverTLS(t, cluster.Install(t, rig.Options{Manifests: manifests}), "app")
}

// The list is checked against the release too, so that it cannot be edited to fit.
func TestReleasedMetricsRemain(t *testing.T) {
	t.Parallel()
	for name, binary := range map[string]string{"released": released.binary, "current": rig.Binary()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := cluster.Install(t, rig.Options{Binary: binary})
			in.Revision("app-1")
			route := in.Route("app", in.To("app-1"))
			route.Spec.TLS = in.TLS("tls")
			in.Apply(in.Secret("tls", fixture.NewCertificate(in.Host("app"))))
			in.Serve(route)
			for _, series := range []string{
				"kourier_ingresses ready= reason=", "kourier_ingress_ready_duration_seconds_bucket", "kourier_probes_total passed=",
				"kourier_gateways", "kourier_xds_pushes_total kind=", "kourier_xds_ack_duration_seconds_bucket",
				"kourier_xds_rejections_total", "kourier_invalid_settings", "kourier_certificate_expiry_seconds", "kourier_watch_broken watch=",
			} {
				parts := strings.Fields(series)
				fixture.Becomes(t, series+" exists", func() bool { return len(scrapeMetrics(in).series(parts[0], parts[1:]...)) > 0 }, true)
			}
		})
	}
}

func TestUpgradeWithInternalTLS(t *testing.T) {
	onBothLayouts(t, rig.Options{Binary: released.binary, Manifests: released.manifests}, func(t *testing.T, in *rig.Installation) {
		pod, certificate := in.Revision("app-1"), fixture.NewCertificate("routing CA").Issue("kn-routing")
		pod.ServeTLS(t, certificate)
		in.Apply(in.System.Secret("routing-serving-certs", certificate), in.System.ConfigMap("config-network", settings{"system-internal-tls": "Enabled"}))
		in.Serve(in.Route("app", in.Path("", "app-1", 443)))
		// The release may see the Ingress before the setting, and is then Ready while it still speaks plaintext.
		in.Gateway.Await(request{Host: in.Host("app")}, http.StatusOK)
		rig.AwaitSync(1, in.Controller)
		load := rig.StartLoad(t, 4, time.Millisecond, func() error {
			return in.Gateway.Try(request{Host: in.Host("app"), Method: http.MethodPost}).Is(http.StatusOK)
		})
		in.Switch(rig.Binary(), rig.Repository("config"))
		next := in.StartController()
		in.RouteXDS(next.At(18000))
		in.Controller.End(syscall.SIGTERM)
		rig.AwaitSync(1, next)
		load.Stop()
	})
}

func TestAnUpgradeRefusesNoTokenWhileKeysAreFirstFetched(t *testing.T) {
	key := signers().login
	onBothLayouts(t, rig.Options{Binary: released.binary, Manifests: released.manifests}, func(t *testing.T, in *rig.Installation) {
		// The issuer answers the new controller only once the gateway has come to it.
		moved, move := context.WithCancel(t.Context())
		issuer := in.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
			if r.UserAgent() == "kourier" {
				<-moved.Done()
			}
			_, _ = io.WriteString(w, key.JWKS())
		})
		in.Configure(settings{"jwt-issuers": fmt.Sprintf("- {name: login, issuer: '%s', jwks-uri: 'http://%s:%d/'}", key.Issuer, issuer.IP, fixture.HTTPPort)})
		in.Revision("app-1")
		in.Serve(annotate(in.Route("app", in.To("app-1")), settings{"jwt-issuer": "login", "jwt-audiences": "app"}))
		call := request{Host: in.Host("app"), Headers: bearer(key.Token(fixture.Claims{"aud": "app"})), Close: true}
		in.Gateway.Await(call, http.StatusOK)
		awaitNoDraining(t, in.Gateway)
		load := rig.StartLoad(t, 2, 5*time.Millisecond, func() error { return in.Gateway.Try(call).Is(http.StatusOK) })

		in.Switch(rig.Binary(), rig.Repository("config"))
		next := in.StartController()
		in.RouteXDS(next.At(18000))
		in.Controller.End(syscall.SIGTERM)
		fixture.Becomes(t, "the gateway asks for keys", func() bool {
			return strings.Contains(in.Gateway.Fetch(rig.Admin, "/stats?filter=token"), "token.update_attempt")
		}, true)
		load.AwaitMore(10)
		move()
		fixture.Becomes(t, "listeners that wait", func() int { return in.Gateway.Stat(`total_listeners_warming`) }, 0)
		load.Stop()
	})
}
