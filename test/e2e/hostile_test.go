package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// chance makes seeded choices.
type chance struct{ *rand.Rand }

func newChance(seed uint64) chance { return chance{rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](c chance, choices ...T) T { return choices[c.IntN(len(choices))] }

// text is one of the usual values, and now and then something nasty.
func (c chance) text(usual ...string) string {
	if c.IntN(6) > 0 {
		return pick(c, usual...)
	}
	return pick(c, "", " ", "%", "100%", "%REQ(", "%DOWNSTREAM_PEER_CERT%", "a\r\nb: c", "\x00", "\t", "é世界", "K", "*", "**", "*.*", "a*.test", "a.*.test", "a.*",
		"..", ".", ":", ":authority", "Host", "a b", "x-envoy-retry-on", "Content-Length", "/", "//", "/?q", "/#", "/[(", "[::1]", "a.test:x", "-1", "0/s", "1/0",
		"internalkourier", "x.kube-system.svc", strings.Repeat("a", 300), strings.Repeat("%", 8192), strings.Repeat("a.", 9000))
}

func (c chance) headers() map[string]string {
	all := map[string]string{}
	for range c.IntN(3) {
		all[c.text("A", "a", "K-Network-Hash", "User-Agent", "X-Forwarded-For")] = c.text("v", "override")
	}
	return all
}

func (c chance) hosts(in *rig.Installation) (hosts []string) {
	for range c.IntN(4) {
		own := fmt.Sprintf("h%d.test", c.IntN(600))
		hosts = append(hosts, c.text(own, own, strings.ToUpper(own), own+":80", own+".", "*."+own, strings.TrimSuffix(own, ".test"), in.Host("healthy"), "*.example.com"))
	}
	return hosts
}

func (c chance) path(in *rig.Installation) v1alpha1.HTTPIngressPath {
	path := v1alpha1.HTTPIngressPath{
		Path: c.text("", "/", "/a", "/.well-known/acme-challenge/x"), RewriteHost: c.text("", "", "other.test"),
		AppendHeaders: c.headers(), Headers: map[string]v1alpha1.HeaderMatch{}, Splits: []v1alpha1.IngressBackendSplit{},
	}
	for name, value := range c.headers() {
		path.Headers[name] = v1alpha1.HeaderMatch{Exact: value}
	}
	for _, percent := range pick(c, []int{100}, []int{100}, []int{0}, []int{50, 50}, []int{0, 100}, []int{0, 0}, []int{-5, 105}, []int{1 << 32, 100}, nil) {
		split := in.Split(c.text("app", "app", "outside", "back", "absent"), percent)
		split.ServicePort, split.AppendHeaders = pick(c, split.ServicePort, split.ServicePort, intstr.FromString(c.text("http")), intstr.FromInt32(-1)), c.headers()
		path.Splits = append(path.Splits, split)
	}
	return path
}

func (c chance) ingress(in *rig.Installation, name string, secrets int) *v1alpha1.Ingress {
	ing := in.Ingress(name)
	for range c.IntN(3) + 1 {
		rule := fixture.Rule(c.hosts(in), c.path(in), c.path(in))
		rule.Visibility = v1alpha1.IngressVisibility(c.text("", "ExternalIP", "ClusterLocal"))
		ing.Spec.Rules = append(ing.Spec.Rules, pick(c, rule, rule, rule, v1alpha1.IngressRule{Hosts: rule.Hosts}))
		ing.Spec.TLS = append(ing.Spec.TLS, in.TLS(c.text(fmt.Sprint("secret", c.IntN(secrets))), pick(c, rule.Hosts, c.hosts(in))...)...)
	}
	ing.Spec.HTTPOption = v1alpha1.HTTPOption(c.text("Enabled", "Redirected"))
	if c.IntN(3) == 0 {
		annotate(ing, settings{
			"paths": c.text("/a", "/", "/a//b/../", "/%2e") + "=" + c.text("healthy", "absent") + ", /b=healthy", "strip-prefix": c.text("true", "false"),
			"sticky-cookie": c.text("c", strings.Repeat(".", 56)), "rate-limit-per-client": c.text("1/s", "1000000000/h"),
			"allow-source-ranges": c.text("::/0", "10.1.2.3/0, ::ffff:1.2.3.4/64"),
			"jwt-issuer":          c.text("login"), pick(c, "jwt-claims", "jwt-audiences"): c.text("a", "a.b") + "=" + c.text("1", "true"),
		})
	}
	return annotate(ing, settings{
		pick(c, "rate-limit", "cors-max-age"):               c.text("1/s", "1000000000/h", "9999999h"),
		pick(c, "cors-allow-origins", "cors-allow-headers"): c.text("*", "https://a.test"),
		pick(c, "grpc-web", retrySwitch, "disable-http2"):   c.text("true"),

		pick(c, "timeout", "max-request-body"): c.text("1", "0.0001", "8760h", "1Ti"),
		pick(c, "redirect-to", "compression"):  c.text("gzip", "https://a.test/"+c.text("b"), "http://"+c.text("[::1]:80")),
		"response-headers":                     c.text("A", "Strict-Transport-Security", "Set-Cookie") + ":" + c.text("v"),
	})
}

// hostileSecrets has every kind of key with every odd certificate, and then damaged files.
func hostileSecrets(in *rig.Installation) (secrets []*corev1.Secret) {
	_, edwards, _ := ed25519.GenerateKey(nil)
	keys := []crypto.Signer{edwards, fixture.Must(rsa.GenerateKey(cryptorand.Reader, 1024)), fixture.Must(rsa.GenerateKey(cryptorand.Reader, 2048))}
	for _, curve := range []elliptic.Curve{elliptic.P224(), elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		keys = append(keys, fixture.Must(ecdsa.GenerateKey(curve, cryptorand.Reader)))
	}
	add := func(c fixture.Certificate) {
		secrets = append(secrets, in.Secret(fmt.Sprint("secret", len(secrets)), &c))
	}
	for _, key := range keys {
		for _, edit := range []func(*x509.Certificate){
			func(*x509.Certificate) {},
			func(c *x509.Certificate) { c.DNSNames = nil },
			func(c *x509.Certificate) { c.DNSNames, c.EmailAddresses = nil, []string{"a@a.test"} },
			func(c *x509.Certificate) { c.DNSNames, c.Subject.CommonName = nil, "\x00*" },
			func(c *x509.Certificate) { c.DNSNames = []string{"", "*", "A.test", "a.test", "*.*"} },
			func(c *x509.Certificate) { c.DNSNames, c.URIs = nil, []*url.URL{{Scheme: "spiffe", Host: "a"}} },
			func(c *x509.Certificate) { c.DNSNames, c.IPAddresses = nil, []net.IP{net.IPv6loopback} },
			func(c *x509.Certificate) { c.NotAfter = c.NotBefore },
			func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement },
			func(c *x509.Certificate) {
				c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}, Value: []byte{0x30, 3, 2, 1, 5}}}
			},
		} {
			add(*(*fixture.Certificate)(nil).IssueWith(key, func(c *x509.Certificate) { c.DNSNames = []string{"a.test"}; edit(c) }))
		}
	}
	good, other := fixture.NewCertificate("a.test"), fixture.NewCertificate("b.test")
	for _, chain := range [][]byte{
		nil, []byte("junk"), good.PEM[:200], other.PEM, slices.Concat(good.PEM, other.PEM[:200]), slices.Concat(good.PEM, good.KeyPEM),
		slices.Concat([]byte("\xff\x00 note\n"), good.PEM, other.PEM), []byte(strings.ReplaceAll(string(good.PEM), "\n", "\r\n")), slices.Repeat(good.PEM, 400),
	} {
		add(fixture.Certificate{PEM: chain, KeyPEM: good.KeyPEM})
	}
	return secrets
}

func TestHundredsOfHostileObjects(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", signers().login)}}, func(t *testing.T, in *rig.Installation) {
		healthy := serveOverTLS(t, in, "healthy")
		load := loadOn(t, in.Host("healthy"), in.Gateway)
		in.Revision("app")
		in.Apply(in.ExternalName("outside", "nowhere.test"), in.ExternalName("back", in.LocalGateway()))
		secrets := hostileSecrets(in)
		for _, secret := range secrets {
			ing := in.Route(secret.Name, in.To("app"))
			ing.Spec.TLS = in.TLS(secret.Name)
			in.Apply(secret, ing)
		}
		c := newChance(1)
		for i := range 300 {
			in.Apply(c.ingress(in, fmt.Sprint("hostile", i), len(secrets)))
		}
		serveOverTLS(t, in, "beside")
		rig.AwaitSync(1, in.Controller)
		load.Stop()

		restartBoth(in)
		serveOverTLS(t, in, "after")
		fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host("healthy"), healthy))
		for _, c := range []string{"status", "explain h1.test"} {
			fixture.Equal(t, "a key in the output of "+c, strings.Contains(fixture.Must(in.Controller.Kourier(strings.Fields(c)...))+in.Controller.Log(), "PRIVATE KEY"), false)
		}
	})
}
