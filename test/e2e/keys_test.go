package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// keyServer is an OpenID issuer on HTTPS, whose keys are behind a redirect, in another order each time.
type keyServer struct {
	url     string
	keys    atomic.Pointer[[]*fixture.Signer]
	down    atomic.Bool
	fetches atomic.Int64
}

func startKeyServer(t *testing.T, in *rig.Installation, name string, authority *fixture.Certificate) *keyServer {
	name += "." + string(in.Namespace) + ".test"
	s := &keyServer{url: "https://" + name}
	pod := in.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case s.down.Load():
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/.well-known/openid-configuration":
			_, _ = fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": "%[1]s/moved"}`, s.url)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/keys", http.StatusFound)
		case r.URL.Path == "/keys":
			var keys []string
			for _, key := range *s.keys.Load() {
				keys = append(keys, key.JWK())
			}
			if s.fetches.Add(1)%2 == 0 {
				slices.Reverse(keys)
			}
			_, _ = io.WriteString(w, `{"keys": [`+strings.Join(keys, ",")+"]}")
		default:
			http.NotFound(w, r)
		}
	})
	in.Name(pod.IP, name)
	pod.Serve(tls.NewListener(rig.Listen(t, pod.IP, 443), &tls.Config{Certificates: authority.Issue(name).Pair()}))
	s.publish(signers().login)
	return s
}

func (s *keyServer) publish(keys ...*fixture.Signer) { s.keys.Store(&keys) }

func (s *keyServer) entry(name string) string {
	return fmt.Sprintf("- {name: %s, issuer: '%s', audiences: '*', cache-duration: 1s}\n", name, s.url)
}

// call is a request over HTTPS with one of its tokens.
func (s *keyServer) call(host string, key *fixture.Signer) request {
	return request{Port: rig.PublicTLS, Host: host, Method: http.MethodGet, Headers: bearer(key.Token(fixture.Claims{"iss": s.url}))}
}

func trust(in *rig.Installation, authority *fixture.Certificate) {
	bundle := in.System.ConfigMap("bundle", settings{"ca.pem": string(authority.PEM)})
	bundle.Labels = settings{networking.TrustBundleLabelKey: "true"}
	in.Apply(bundle)
}

// secured returns a Route to a Service, with a certificate of its own.
func secured(in *rig.Installation, name, service string, annotations settings) *v1alpha1.Ingress {
	in.Apply(in.Secret(name, fixture.NewCertificate(in.Host(name))))
	ing := annotate(in.Route(name, in.To(service)), annotations)
	ing.Spec.TLS = in.TLS(name, in.Host(name))
	return ing
}

func awaitFailing(t *testing.T, c *rig.Controller, want string) {
	t.Helper()
	fixture.Becomes(t, "the failing issuers", func() (all string) {
		for _, each := range c.Status().FailingIssuers {
			all += fmt.Sprintf("%s %s %t; ", each.Issuer, each.Cause, each.HasKeys)
		}
		return all
	}, want)
}

func TestAnIssuerWithoutKeysIsNamed(t *testing.T) {
	key, authority := signers().login, fixture.NewCertificate("authority")
	onLayouts(t, everyLayout(), rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, c, server := in.Gateway, in.Controller, startKeyServer(t, in, "login", authority)
		silent := rig.Listen(t, in.NewAddress(), 80).Addr()
		others := fmt.Sprintf("- {name: slow, issuer: slow, audiences: '*', jwks-uri: 'http://%s/'}\n", silent) + inlineIssuer("partner", signers().partner)
		mistyped := strings.Replace(server.entry("login"), "}", ", jwks-uri: '"+server.url+"/kyes'}", 1)
		in.Configure(settings{"jwt-issuers": mistyped + others})
		hello(in)
		one, several := secured(in, "one", "hello-1", settings{"jwt-issuer": "login"}), secured(in, "several", "hello-1", settings{"jwt-issuer": "login, slow, partner"})
		in.Serve(one, several)
		g.Expect(request{Host: in.Host("several"), Headers: bearer(signers().partner.Token(nil))}, http.StatusOK)
		awaitFailing(t, c, "login untrusted false; slow unreachable false; ")
		trust(in, authority)
		awaitFailing(t, c, "login bad-status false; slow unreachable false; ")

		for _, r := range []request{
			server.call(in.Host("one"), key), server.call(in.Host("several"), key), {Host: in.Host("one"), Method: http.MethodGet},
			{Host: strings.ToUpper(in.Host("one")), Method: http.MethodGet, Headers: bearer(signers().partner.Token(nil))},
		} {
			contains(t, g.Expect(r, http.StatusServiceUnavailable).Body, "has given no keys")
			explanation := explained(t, in, r)
			fixture.Equal(t, "the explanation's status", explanation.Status, http.StatusServiceUnavailable)
			contains(t, explanation.Outcome, "login", "/kyes answers 404")
		}
		g.Expect(request{Host: in.Host("several")}, http.StatusUnauthorized)
		g.Expect(request{Host: in.Host("several"), Headers: bearer(key.Token(fixture.Claims{"iss": "partner"}))}, http.StatusUnauthorized)
		fixture.Becomes(t, "the warning", func() bool { return strings.HasPrefix(noticeOf(in, one), "IssuerUnavailable: the issuer login") }, true)
		fixture.Equal(t, "Ready", in.Stored(one).IsReady(), true)
		contains(t, fixture.Must(c.Kourier("status")), "login", "/kyes answers 404", "IssuerUnavailable")
		contains(t, c.Log(), "An issuer's keys cannot be fetched", "/kyes answers 404")
		fixture.Equal(t, "the metric", c.Metric("kourier_issuer_failing", `cause="bad-status",has_keys="false",issuer="login"`), 1)

		// The connection that was refused stays open, and gets the keys.
		opened := g.Stat(`^listener\..*_8443\.downstream_cx_total$`)
		in.Configure(settings{"jwt-issuers": server.entry("login") + others})
		fixture.Becomes(t, "the status", func() int { return g.Try(server.call(in.Host("several"), key)).Status }, http.StatusOK)
		g.Expect(server.call(in.Host("one"), key), http.StatusOK)
		fixture.Equal(t, "the connections so far", g.Stat(`^listener\..*_8443\.downstream_cx_total$`), opened)
		fixture.Becomes(t, "the warning", func() bool { return strings.Contains(noticeOf(in, one), "IssuerUnavailable") }, false)
		fixture.Equal(t, "the metric", c.Metric("kourier_issuer_failing", `issuer="login"`), 0)
	})
}

func TestNoValidTokenIsRefused(t *testing.T) {
	old, next, authority := signers().login, signers().impostor, fixture.NewCertificate("authority")
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, c, host := in.Gateway, in.Controller, in.Host("app")
		login, partner := startKeyServer(t, in, "login", authority), startKeyServer(t, in, "partner", authority)
		trust(in, authority)
		issuers := login.entry("login") + partner.entry("partner")
		in.Configure(settings{"jwt-issuers": issuers})
		hello(in)
		in.Serve(secured(in, "app", "hello-1", settings{"jwt-issuer": "login, partner"}))
		g.Await(login.call(host, old), http.StatusOK)
		// Envoy builds new keys into chains whose first listener is gone.
		in.Serve(secured(in, "other", "hello-1", nil))
		awaitDrained(t, in)

		var valid atomic.Pointer[request]
		valid.Store(new(login.call(host, old)))
		load := rig.StartLoad(t, 2, 5*time.Millisecond, func() error {
			anew := *valid.Load()
			anew.Close, anew.HTTP2 = true, true
			return errors.Join(g.Try(*valid.Load()).Is(http.StatusOK), g.Try(anew).Is(http.StatusOK))
		})
		rotate := func(server *keyServer) {
			t.Helper()
			server.publish(old, next)
			g.Await(server.call(host, next), http.StatusOK)
		}

		in.Configure(settings{"jwt-issuers": inlineIssuer("added", signers().stranger) + issuers})
		g.Await(request{Host: host, Headers: bearer(signers().stranger.Token(nil))}, http.StatusForbidden)

		login.down.Store(true)
		awaitFailing(t, c, "login unreachable true; ")
		load.AwaitMore(20)
		c.Restart()
		awaitFailing(t, c, "login unreachable false; ")
		rig.AwaitSync(1, c)
		rotate(partner)
		c.Restart()
		rig.AwaitSync(1, c)
		load.AwaitMore(20)

		login.down.Store(false)
		rotate(login)
		valid.Store(new(login.call(host, next)))
		pushes, reloads := func() float64 { return c.Metric("kourier_xds_pushes_total", "") }, func() int { return g.Stat(`\.token\.config_reload$`) }
		rig.AwaitSync(1, c)
		pushed, reloaded, fetched := pushes(), reloads(), login.fetches.Load()
		fixture.Becomes(t, "the same keys are fetched again", func() bool { return login.fetches.Load() > fetched+2 }, true)
		fixture.Equal(t, "responses to the gateway", pushes(), pushed)
		c.Restart()
		rig.AwaitSync(1, c)
		fixture.Equal(t, "how often the gateway has built the filter", reloads(), reloaded)

		login.publish(next)
		g.Await(login.call(host, old), http.StatusUnauthorized)
		load.Stop()
	})
}

func TestAGatewayThatKeepsItsRoutesStillGetsNewKeys(t *testing.T) {
	old, next, authority := signers().login, signers().impostor, fixture.NewCertificate("authority")
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		login := startKeyServer(t, in, "login", authority)
		trust(in, authority)
		in.Configure(settings{"jwt-issuers": login.entry("login") + inlineIssuer("partner", signers().partner)})
		hello(in)
		in.Serve(secured(in, "app", "hello-1", settings{"jwt-issuer": "login, partner"}))
		in.Gateway.Await(login.call(in.Host("app"), old), http.StatusOK)

		in.Configure(settings{"jwt-issuers": login.entry("login") + "- {name: partner}"})
		in.Controller.Restart()
		login.publish(next)
		in.Gateway.Await(login.call(in.Host("app"), next), http.StatusOK)
		fixture.Equal(t, "the keys for which routes are held", fmt.Sprint(in.Controller.Status().RoutesHeldFor), "[jwt-issuers]")
		in.Gateway.Expect(request{Host: in.Host("app"), Headers: bearer(signers().partner.Token(nil))}, http.StatusOK)
	})
}
