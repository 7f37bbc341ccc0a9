package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func pemOf(label string, der ...[]byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: slices.Concat(der...)})
}

func replaced(text []byte, old, next string) []byte {
	if !bytes.Contains(text, []byte(old)) {
		panic(fmt.Sprintf("there is no %q to replace", old))
	}
	return bytes.ReplaceAll(text, []byte(old), []byte(next))
}

// plainCertificate is self-signed, and has the parts that oddities alter.
func plainCertificate() *fixture.Certificate {
	return (*fixture.Certificate)(nil).IssueWith(fixture.NewCertificate().Key, func(c *x509.Certificate) {
		c.SerialNumber, c.Subject.CommonName, c.DNSNames = big.NewInt(0x7f123456), "plain", []string{"plain-name.test"}
		c.NotBefore, c.NotAfter = time.Date(1940, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2140, 1, 1, 0, 0, 0, 0, time.UTC)
		c.ExtraExtensions = []pkix.Extension{
			{Id: asn1.ObjectIdentifier{1, 2, 1, 2, 3, 4, 5, 6}, Value: []byte("value")}, {Id: asn1.ObjectIdentifier{1, 2, 1, 2, 3, 4, 5, 7}, Value: []byte("value")},
		}
	})
}

// oddities are the replacements that make certificates which Envoy loads, though they break some rule.
var oddities = map[string][2]string{
	"negative-serial":    {"\x02\x04\x7f\x12\x34\x56", "\x02\x04\x80\x12\x34\x56"},
	"unprintable-name":   {"\x13\x05plain", "\x13\x05pl_@n"},
	"visible-name":       {"\x13\x05plain", "\x1a\x05plain"},
	"octet-name":         {"\x13\x05plain", "\x04\x05plain"},
	"loose-boolean":      {"\x55\x1d\x0f\x01\x01\xff", "\x55\x1d\x0f\x01\x01\x01"},
	"time-zone":          {"\x18\x0f19400101000000Z\x18\x0f21400101000000Z", "\x17\x11200101000000+0100\x17\x0d490101000000Z"},
	"latin-alt-name":     {"plain-name.test", "pl\xe4in-name.test"},
	"repeated-extension": {"\x2a\x01\x02\x03\x04\x05\x07", "\x2a\x01\x02\x03\x04\x05\x06"},
	"huge-oid":           {"\x2a\x01\x02\x03\x04\x05\x07", "\x69\x81\x82\x83\x84\x85\x07"},
	"bad-extension":      {"\x2a\x01\x02\x03\x04\x05\x07\x04\x05value", "\x2b\x06\x01\x05\x05\x07\x01\x04\x05value"},
}

// writings are the ways in which people write a certificate down.
var writings = map[string]func(der []byte) []byte{
	"der": func(der []byte) []byte { return der },
	"windows": func(der []byte) []byte {
		return slices.Concat([]byte("\ufeff"), replaced(pemOf("CERTIFICATE", der), "\n", "\r\n"))
	},
	"indented": func(der []byte) []byte {
		return replaced(slices.Concat([]byte("\n"), pemOf("CERTIFICATE", der)), "\n", "\n \t")
	},
	"pasted":   func(der []byte) []byte { return replaced(pemOf("CERTIFICATE", der), "\n", "\u00a0\n") },
	"one-line": func(der []byte) []byte { return replaced(pemOf("CERTIFICATE", der), "\n", " ") },
	"unended":  func(der []byte) []byte { return bytes.TrimSpace(pemOf("CERTIFICATE", der)) },
	"noted": func(der []byte) []byte {
		return slices.Concat([]byte("subject=CN = a\n-----\n"), pemOf("CERTIFICATE", der))
	},
	"commented": func(der []byte) []byte {
		return slices.Concat([]byte("# "), replaced(pemOf("CERTIFICATE", der), "\n", "\n# "), []byte("\n"), pemOf("CERTIFICATE", der))
	},
	"x509": func(der []byte) []byte { return pemOf("X509 CERTIFICATE", der) },
	"trusted": func(der []byte) []byte {
		return pemOf("TRUSTED CERTIFICATE", der, []byte("\x30\x0c\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01"))
	},
}

func TestSecretsAsPeopleHaveThem(t *testing.T) {
	root, rsaKey := plainCertificate(), fixture.Must(rsa.GenerateKey(rand.Reader, 2048))
	leaf, rsaLeaf := root.Issue("leaf"), root.IssueWith(rsaKey, func(c *x509.Certificate) { c.Subject.CommonName = "rsa" })
	sec1, both := fixture.Must(x509.MarshalECPrivateKey(leaf.Key.(*ecdsa.PrivateKey))), slices.Concat(leaf.KeyPEM, leaf.PEM, root.PEM)
	// Those without a Leaf cannot be fetched by Go's client, and are proved by Ready alone.
	files := map[string]*fixture.Certificate{
		"reversed":      {Leaf: leaf.Leaf, PEM: slices.Concat(root.PEM, leaf.PEM), KeyPEM: leaf.KeyPEM},
		"one-file":      {Leaf: leaf.Leaf, PEM: both, KeyPEM: both},
		"no-key-file":   {Leaf: leaf.Leaf, PEM: both},
		"ec-parameters": {Leaf: leaf.Leaf, PEM: leaf.PEM, KeyPEM: slices.Concat(pemOf("EC PARAMETERS", []byte("\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")), pemOf("EC PRIVATE KEY", sec1))},
		"der-key":       {Leaf: rsaLeaf.Leaf, PEM: rsaLeaf.PEM, KeyPEM: x509.MarshalPKCS1PrivateKey(rsaKey)},
		"indented-key":  {Leaf: leaf.Leaf, PEM: leaf.PEM, KeyPEM: slices.Concat([]byte("\ufeff  "), replaced(leaf.KeyPEM, "\n", "\r\n  "))},
	}
	for name, write := range writings {
		files[name] = &fixture.Certificate{Leaf: leaf.Leaf, PEM: slices.Concat(write(leaf.Leaf.Raw), write(root.Leaf.Raw)), KeyPEM: leaf.KeyPEM}
	}
	hugeKey := &rsa.PublicKey{N: new(big.Int).SetBytes(bytes.Repeat([]byte{0xff}, 1280)), E: 65537}
	hugeIssuer := fixture.Must(x509.CreateCertificate(rand.Reader, root.Leaf, root.Leaf, hugeKey, root.Key))
	files["huge-issuer"] = &fixture.Certificate{PEM: slices.Concat(leaf.PEM, pemOf("CERTIFICATE", hugeIssuer)), KeyPEM: leaf.KeyPEM}
	refused := map[string]error{} // The leaves that Go cannot parse.
	for name, change := range oddities {
		odd := pemOf("CERTIFICATE", replaced(root.Leaf.Raw, change[0], change[1]))
		files[name+"-root"] = &fixture.Certificate{PEM: slices.Concat(leaf.PEM, odd), KeyPEM: leaf.KeyPEM}
		if _, err := x509.ParseCertificate(replaced(root.Leaf.Raw, change[0], change[1])); err != nil {
			refused[name+"-leaf"] = err
		}
		files[name+"-leaf"] = &fixture.Certificate{PEM: odd, KeyPEM: root.KeyPEM}
	}
	fixture.Equal(t, "why a negative serial number is refused", refused["negative-serial-leaf"], nil)
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app")
		var routes []*v1alpha1.Ingress
		for name, file := range files {
			in.Apply(in.Secret(name, file))
			route := in.Route(name, in.To("app"))
			route.Spec.TLS = in.TLS(name, in.Host(name))
			if cause := refused[name]; cause != nil {
				in.Apply(route)
				contains(t, in.AwaitStatus(route, corev1.ConditionFalse, "InvalidSecret"), "tls.crt: block 1 cannot be parsed", cause.Error())
				continue
			}
			routes = append(routes, route)
		}
		in.Serve(routes...)
		for name, file := range files {
			if file.Leaf != nil {
				fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host(name), file))
			}
		}
	})
}

func trustBundle(in *rig.Installation, name string, files map[string][]byte) *corev1.ConfigMap {
	bundle := in.System.ConfigMap(name, nil)
	bundle.Labels, bundle.BinaryData = map[string]string{networking.TrustBundleLabelKey: "true"}, files
	return bundle
}

// everyDamage returns copies of a certificate in which each byte in turn is changed, in several ways.
func everyDamage(der []byte) (text []byte) {
	for i := range der {
		for _, flipped := range []byte{0x01, 0x1f, 0x80} {
			damaged := slices.Clone(der)
			damaged[i] ^= flipped
			text = append(text, pemOf("CERTIFICATE", damaged)...)
		}
	}
	return text
}

func TestTrustBundlesAsPeopleHaveThem(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		files, routes := map[string][]byte{}, []*v1alpha1.Ingress{}
		backend := func(name string, root *fixture.Certificate) *v1alpha1.Ingress {
			pod := in.NewPod(t, nil)
			pod.ServeTLS(t, root.Issue("kn-routing"))
			in.Expose(name, pod.IP)
			return in.Route(name, in.Path("", name, 443))
		}
		for name, write := range writings {
			root := plainCertificate()
			files[name], routes = slices.Concat(write(plainCertificate().Leaf.Raw), write(root.Leaf.Raw)), append(routes, backend(name, root))
		}
		broken := everyDamage(fixture.NewCertificate("a").Leaf.Raw)
		for name, change := range oddities {
			root := plainCertificate()
			odd := pemOf("CERTIFICATE", replaced(root.Leaf.Raw, change[0], change[1]))
			if name == "negative-serial" {
				files[name], routes = odd, append(routes, backend(name, root))
			} else {
				broken = append(broken, odd...)
			}
		}
		// Envoy refuses all roots for one bad one, so the backends prove that it takes whatever is let through of these.
		damaged := trustBundle(in, "damaged", map[string][]byte{"ca.pem": broken})
		in.Apply(damaged, trustBundle(in, "roots", files), in.System.ConfigMap("config-network", settings{"system-internal-tls": "Enabled"}))
		in.Controller.AwaitLog(t, "is not all used")
		in.Serve(routes...)
		problems := in.Controller.Status().InvalidSettings
		fixture.Equal(t, "invalid settings", len(problems), 1)
		contains(t, strings.Join(problems, "\n"), `key "ca.pem" of the trust bundle "damaged"`, "block 1 is not an intact certificate")
	})
}
