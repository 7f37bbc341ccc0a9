package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// awaitInvalidSettings waits until the keys with a problem are these, joined by spaces.
func awaitInvalidSettings(t *testing.T, in *rig.Installation, want string) {
	t.Helper()
	fixture.Becomes(t, "the invalid settings", func() string {
		var keys []string
		for _, message := range in.Controller.Status().InvalidSettings {
			keys = append(keys, strings.TrimSuffix(strings.Fields(message)[0], ":"))
		}
		return strings.Join(keys, " ")
	}, want)
}

func TestABadSettingCostsNoOther(t *testing.T) {
	const template = "service-access-log-template"
	good := settings{
		template: "good %REQ(:PATH)%", "listen-ip-addresses": "0.0.0.0, ::", "cipher-suites": "ECDHE-ECDSA-AES256-GCM-SHA384", "certs-secret-name": "default",
	}
	onBothLayouts(t, rig.Options{Settings: good}, func(t *testing.T, in *rig.Installation) {
		in.ExpectRejections = true
		certificate := fixture.NewCertificate("default")
		in.Apply(in.System.Secret("default", certificate))
		awaitCertificate(t, in.Gateway, rig.PublicTLS, "any", certificate)
		for _, bad := range [][2]string{
			{template, "%START_TIME% %DOWNSTREAM_REMOTE_ADDRESS"},
			{"listen-ip-addresses", "192.0.2.1"},
			{template, "%REQ(cannot bind?cipher?cryptomb)%"},
			{"cipher-suites", "STREAMINFO, BIND ADDRESS"},
			{template, "%DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT(socket):x%"},
			{"enable-cryptomb", "true"},
		} {
			written := maps.Clone(good)
			written[bad[0]] = bad[1]
			in.Configure(written)
			awaitInvalidSettings(t, in, bad[0])
			rig.AwaitSync(1, in.Controller)
			awaitInvalidSettings(t, in, bad[0])
			awaitCertificate(t, in.Gateway, rig.PublicTLS, "any", certificate)
		}
		mended := maps.Clone(good)
		mended[template] = "mended"
		in.Configure(mended)
		awaitInvalidSettings(t, in, "")
		awaitLogged(t, in.Gateway, request{Port: rig.PublicTLS, Host: "any"}, "mended\n")
	})
}

// rejectedByEnvoy returns a certificate whose only name is beside a malformed one, which the controller does not look into.
// CryptoMB does not take its curve, so it is sent in the usual form whatever that setting.
func rejectedByEnvoy() *fixture.Certificate {
	return fixture.NewCertificate().IssueWith(fixture.Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), func(c *x509.Certificate) {
		c.ExtraExtensions = malformedNames("a")
	})
}

// malformedNames are alternative names in which Go finds a host of up to a hundred letters, and Envoy nothing.
func malformedNames(host string) []pkix.Extension {
	names := slices.Concat([]byte{0x30, byte(len(host) + 4), 0x82, byte(len(host))}, []byte(host), []byte{0xa4, 0})
	return []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 17}, Value: names}}
}

func TestABadRenewalKeepsTheLastGoodCertificate(t *testing.T) {
	opts := rig.Options{Settings: settings{"certs-secret-name": "default", "enable-cryptomb": "true"}}
	onBothLayouts(t, opts, func(t *testing.T, in *rig.Installation) {
		in.ExpectRejections = true
		g, host := in.Gateway, in.Host("hello")
		issue := func() *fixture.Certificate {
			key := fixture.Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
			return fixture.NewCertificate().IssueWith(key, func(c *x509.Certificate) { c.DNSNames = []string{host} })
		}
		good, renewed := issue(), issue()
		write := func(c *fixture.Certificate) { in.Apply(in.Secret("own", c), in.System.Secret("default", c)) }
		ing, _ := hello(in)
		serves := func(want *fixture.Certificate, reason, cause, invalidSettings string) {
			t.Helper()
			fixture.Becomes(t, "the notice", func() bool {
				configured := in.Stored(ing).Status.GetCondition(v1alpha1.IngressConditionNetworkConfigured)
				return configured.Reason == reason && strings.Contains(configured.Message, cause)
			}, true)
			in.AwaitReady(ing)
			awaitInvalidSettings(t, in, invalidSettings)
			awaitCertificate(t, g, rig.PublicTLS, host, want)
			awaitCertificate(t, g, rig.PublicTLS, "any", want)
		}
		write(good)
		ing.Spec.TLS = in.TLS("own", host)
		in.Serve(ing)
		serves(good, "", "", "")

		write(&fixture.Certificate{PEM: renewed.PEM, KeyPEM: good.KeyPEM})
		serves(good, "RenewalIgnored", "not the certificate's private key", "certs-secret-name")
		write(rejectedByEnvoy())
		serves(good, "RenewalIgnored", "a gateway rejected it", "certs-secret-name")

		// Envoy refuses every new listener for as long as the last version that it was sent of a secret is a rejected one.
		rig.AwaitSync(1, in.Controller)
		in.Configure(settings{"certs-secret-name": "default", "enable-cryptomb": "true", "service-access-log-template": "later"})
		awaitLogged(t, g, request{Port: rig.PublicTLS, Host: host}, "later\n")

		write(renewed)
		serves(renewed, "", "", "")
		in.Delete(in.Secret("own", renewed), in.System.Secret("default", renewed))
		awaitCertificate(t, g, rig.PublicTLS, host, nil)
	})
}

// Envoy accepts a secret that it has just rejected, if it is sent the same bytes again.
func TestARejectedCertificateIsFoundAmongOthers(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.ExpectRejections = true
		for _, name := range []string{"bad", "good"} {
			serveOverTLS(t, in, name)
		}
		in.Controller.End(syscall.SIGTERM)
		renewed := fixture.NewCertificate(in.Host("good"))
		in.Apply(in.Secret("bad", rejectedByEnvoy()), in.Secret("good", renewed))
		in.Controller.Restart()
		contains(t, in.AwaitStatus(in.Route("bad"), "False", "InvalidSecret"), "a gateway rejected it")
		awaitCertificate(t, in.Gateway, rig.PublicTLS, in.Host("good"), renewed)
		serveOverTLS(t, in, "later")
	})
}
