package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func handshake(g *rig.Gateway, port uint16, config *tls.Config) (tls.ConnectionState, error) {
	config.InsecureSkipVerify = true
	conn, err := tls.Dial("tcp", g.At(port), config)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer conn.Close()
	return conn.ConnectionState(), nil
}

// presents returns an error unless a new handshake shows the certificate, or fails if that is nil.
func presents(g *rig.Gateway, port uint16, name string, want *fixture.Certificate) error {
	state, err := handshake(g, port, &tls.Config{ServerName: name})
	if (err != nil) != (want == nil) || (err == nil && !state.PeerCertificates[0].Equal(want.Leaf)) {
		return fmt.Errorf("port %d does not present the expected certificate for %q (%w)", port, name, err)
	}
	return nil
}

func awaitCertificate(t *testing.T, g *rig.Gateway, port uint16, name string, want *fixture.Certificate) {
	t.Helper()
	fixture.Eventually(t, func() error { return presents(g, port, name, want) })
}

func TestCertificateChangesCutNothing(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		sockets := []socket{openWebsocket(t, in, streamsRoute(t, in, "plain"), rig.Public)}
		survives := func(name string, want *fixture.Certificate) {
			t.Helper()
			awaitCertificate(t, g, rig.PublicTLS, name, want)
			awaitDrained(t, in)
			for _, s := range sockets {
				s.echo()
			}
		}
		shared, renewed, other, fallback := fixture.NewCertificate(in.Host("*")), fixture.NewCertificate(in.Host("*")), fixture.NewCertificate("other"), fixture.NewCertificate("default")
		first, second, third := in.Route("first", in.To("plain-1")), in.Route("second", in.To("plain-1")), in.Route("third", in.To("plain-1"))
		first.Spec.TLS, second.Spec.TLS, third.Spec.TLS = in.TLS("shared", in.Host("*")), in.TLS("shared", in.Host("second")), in.TLS("other", in.Host("third"))
		in.Apply(in.Secret("shared", shared), in.Secret("other", other), in.System.Secret("default", fallback))

		in.Serve(first)
		fixture.NoError(t, presents(g, rig.PublicTLS, in.Host("first"), shared))
		fixture.NoError(t, presents(g, rig.PublicTLS, in.Host("second"), nil))
		survives(in.Host("first"), shared)
		sockets = append(sockets, openWebsocket(t, in, in.Host("first"), rig.PublicTLS))

		in.Apply(in.Secret("shared", renewed))
		survives(in.Host("first"), renewed)
		in.Serve(second, third)
		survives(in.Host("second"), renewed)
		in.Delete(third)
		survives(in.Host("third"), nil)

		in.Configure(settings{"certs-secret-name": "default"})
		survives("", fallback)
		in.Configure(nil)
		survives("", nil)

		// The last certificate of its own goes, while a connection uses the default.
		in.Configure(settings{"certs-secret-name": "default"})
		survives(in.Host("plain"), fallback)
		sockets[1] = openWebsocket(t, in, in.Host("plain"), rig.PublicTLS)
		in.Delete(first, second)
		survives(in.Host("first"), fallback)
		in.Apply(first)
		survives(in.Host("first"), renewed)
		in.Delete(first)
		in.Configure(nil)
		sockets = sockets[:1]
		survives(in.Host("first"), nil)
	})
}

func TestDefaultAndClusterLocalCertificates(t *testing.T) {
	opts := rig.Options{Env: []string{"CERTS_SECRET_NAME=public", "ENABLE_SECRET_INFORMER_FILTERING_BY_CERT_UID=true"}, Settings: settings{"cluster-cert-secret": "local"}}
	onBothLayouts(t, opts, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		ing, _ := hello(in)
		for range 2 { // Both Secrets are watched.
			public, local := fixture.NewCertificate("public"), fixture.NewCertificate("local")
			in.Apply(in.System.Secret("public", public), in.System.Secret("local", local))
			awaitCertificate(t, g, rig.PublicTLS, in.Host("hello"), public)
			awaitCertificate(t, g, rig.LocalTLS, in.LocalHost("hello"), local)
		}
		fixture.Equal(t, "ALPN", g.Expect(request{Port: rig.PublicTLS, Host: in.Host("hello"), HTTP2: true}, http.StatusOK).TLS.NegotiatedProtocol, "h2")
		g.Expect(request{Port: rig.LocalTLS, Host: in.LocalHost("hello")}, http.StatusOK)
		g.Expect(request{Port: rig.PublicTLS, Host: in.LocalHost("hello")}, http.StatusNotFound)

		own, public := fixture.NewCertificate(in.LocalHost("hello")), fixture.NewCertificate("elsewhere")
		ing.Spec.TLS = in.TLS("own", ing.Spec.Rules[0].Hosts...)
		in.Apply(in.Secret("own", own), in.Secret("elsewhere", public))
		in.Configure(settings{"certs-secret-name": "elsewhere", "certs-secret-namespace": string(in.Namespace)})
		in.Serve(ing)
		fixture.NoError(t, presents(g, rig.LocalTLS, in.LocalHost("hello"), own))
		awaitCertificate(t, g, rig.PublicTLS, in.LocalHost("hello"), public)

		// Another tenant's wildcard gets the names that nobody holds, and no others.
		wild, theirs := in.Ingress("wild", fixture.Rule([]string{"*.example.com"}, in.To("hello-1"))), fixture.NewCertificate("*.example.com")
		wild.Spec.TLS = in.TLS("theirs", "*.example.com")
		in.Apply(in.Secret("theirs", theirs))
		in.Serve(wild)
		fixture.NoError(t, presents(g, rig.PublicTLS, "free.example.com", theirs))
		fixture.NoError(t, presents(g, rig.PublicTLS, in.Host("hello"), public))
	})
}

func TestCipherSuitesAndCryptoMB(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, certificate := in.Gateway, fixture.NewCertificate("default")
		in.Apply(in.System.Secret("default", certificate))
		accepts := func(config *tls.Config) bool {
			_, err := handshake(g, rig.PublicTLS, config)
			return err == nil
		}
		suite := func(id uint16) *tls.Config {
			return &tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{id}}
		}
		chosen := settings{"certs-secret-name": "default", "cipher-suites": " ecdhe-ecdsa-aes256-gcm-sha384, "}
		in.Configure(chosen)
		awaitCertificate(t, g, rig.PublicTLS, "any", certificate)
		fixture.Equal(t, "the chosen suite", accepts(suite(tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384)), true)
		fixture.Equal(t, "another suite", accepts(suite(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256)), false)
		fixture.Equal(t, "TLS 1.1", accepts(&tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}), false)

		// This Envoy is not the contrib build, so it asks for the provider by name and the setting is withdrawn.
		in.ExpectRejections, chosen["enable-cryptomb"] = true, "true"
		in.Configure(chosen)
		in.Controller.AwaitLog(t, `"key":"enable-cryptomb"`)
		contains(t, g.Log(), "cryptomb")
		renewed := fixture.NewCertificate("default")
		in.Apply(in.System.Secret("default", renewed))
		awaitCertificate(t, g, rig.PublicTLS, "any", renewed)
	})
}

func TestInternalTLS(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, routing, bundled := in.Gateway, fixture.NewCertificate("routing CA"), fixture.NewCertificate("bundled CA")
		in.Apply(in.System.Secret("routing-serving-certs", routing.Issue("kn-routing")), in.System.ConfigMap("config-network", settings{"system-internal-tls": "Enabled"}))
		expose := func(name string, certificate *fixture.Certificate) {
			pod := in.NewPod(t, nil)
			pod.ServeTLS(t, certificate)
			in.Expose(name, pod.IP)
			in.Apply(in.Route(name, in.Path("/.well-known/acme-challenge/", name, 80), in.Path("", name, 443)))
		}
		expose("activator", routing.Issue("kn-routing"))
		expose("user", routing.Issue("kn-user-"+string(in.Namespace)))
		expose("neighbour", routing.Issue("kn-user-another"))
		expose("bundled", bundled.Issue("kn-routing"))
		in.Apply(in.H2CService("user"))

		for name, proto := range map[string]string{"activator": "HTTP/1.1", "user": "HTTP/2.0"} {
			fixture.Becomes(t, name+"'s connection", func() string {
				echo := g.Try(request{Host: in.Host(name)}).Echo()
				return echo.Proto + " " + tls.VersionName(echo.TLSVersion)
			}, proto+" TLS 1.3")
		}
		fixture.Equal(t, "the cluster keeps its name", g.Stat(`/activator\.ssl\.handshake`) > 0, true)
		fixture.Equal(t, "the solver's port", g.Expect(request{Host: in.Host("activator"), Path: "/.well-known/acme-challenge/x"}, http.StatusOK).Echo().Port, fixture.HTTPPort)
		for _, name := range []string{"neighbour", "bundled"} {
			in.AwaitStatus(in.Route(name), "Unknown", "ProbeFailed")
			g.Expect(request{Host: in.Host(name)}, http.StatusServiceUnavailable)
		}

		bundle := in.System.ConfigMap("bundle", settings{"ca.pem": string(bundled.PEM), "note": "not a certificate"})
		bundle.Labels = map[string]string{networking.TrustBundleLabelKey: "true"}
		in.Apply(bundle, in.ExternalName("mapped", in.LocalGateway()))
		in.AwaitReady(in.Route("bundled"))
		in.Serve(in.Route("mapped", in.Path("", "activator", 443)), in.DomainMapping("shop.test", "mapped"))
		g.Expect(request{Host: "shop.test"}, http.StatusOK)
	})
}
