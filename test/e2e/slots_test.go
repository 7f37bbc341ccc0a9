package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// fewSlots makes 64 chains with three slots each.
const fewSlots, fewChains = "15", 64

// hostsInChain returns some names that share one of those.
func hostsInChain(chain uint64, count int) (names []string) {
	for i := 0; len(names) < count; i++ {
		if name := fmt.Sprintf("shop%d.example.org", i); xxhash.Sum64String(name)%fewChains == chain {
			names = append(names, name)
		}
	}
	return names
}

// domainIn returns an Ingress that leads a host to the Service a, with the certificate in a Secret.
func domainIn(namespace fixture.Namespace, host, secret string) *v1alpha1.Ingress {
	ing := namespace.Ingress(strings.Replace(host, "*", "any", 1), fixture.Rule([]string{host}, namespace.To("a")))
	ing.Spec.TLS = namespace.TLS(secret, host)
	return ing
}

// serveDomain puts the certificate in a Secret with the name of the host's Ingress.
func serveDomain(in *rig.Installation, host string, c *fixture.Certificate) *v1alpha1.Ingress {
	ing := domainIn(in.Namespace, host, strings.Replace(host, "*", "any", 1))
	in.Apply(in.Secret(ing.Name, c))
	in.Serve(ing)
	return ing
}

// awaitSlots waits for the hosts in slots, the certificates with their own chain, and those of them that found no room.
func awaitSlots(t *testing.T, in *rig.Installation, want string) {
	t.Helper()
	fixture.Becomes(t, "the use of slots", func() string {
		if gateways := in.Controller.Status().Gateways; len(gateways) == 1 && gateways[0].CertificateSlots != nil {
			return fmt.Sprint(*gateways[0].CertificateSlots)
		}
		return "none"
	}, want)
}

func TestCertificatesShareChainsOnlyWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"certificate-slots": fewSlots}})
	g, names, distant := in.Gateway, hostsInChain(0, 6), hostsInChain(1, 2)
	in.Revision("a")
	shown := map[string]*fixture.Certificate{"": nil, names[5]: nil}
	check := func(usage string) {
		t.Helper()
		awaitSlots(t, in, usage)
		awaitDrained(t, in)
		for name, want := range shown {
			fixture.NoError(t, presents(g, rig.PublicTLS, name, want))
		}
	}
	serve := func(host string, c *fixture.Certificate) *v1alpha1.Ingress {
		shown[host] = c
		return serveDomain(in, host, c)
	}
	// Envoy prefers ECDSA, so a neighbour's certificate would win over this one. Its Secret is the first by name, and so the probe port's.
	serve(names[0], fixture.NewCertificate().IssueWith(fixture.Must(rsa.GenerateKey(rand.Reader, 2048)), func(c *x509.Certificate) { c.DNSNames = names[:1] }))
	serve("a.example.net", fixture.NewCertificate("a.example.net"))
	check("{2 0 0}")

	updates := listenerUpdates(g)
	leaving := serve(names[1], fixture.NewCertificate(names[1], distant[0]))
	serve(distant[0], fixture.NewCertificate(distant[0]))
	check("{4 0 0}")
	in.Delete(leaving)
	shown[names[1]] = nil
	check("{3 0 0}")
	fixture.Equal(t, "the listener's updates", listenerUpdates(g), updates)

	serve(names[1], fixture.NewCertificate(names[1], names[0], names[5]))
	serve(distant[1], fixture.NewCertificate(distant[1], "*.example.org"))
	check("{3 2 0}")
	for _, name := range names[2:5] {
		serve(name, fixture.NewCertificate(name))
	}
	check("{5 3 1}")
	contains(t, strings.Join(strings.Fields(said(in, "status")), " "), "FOR LACK OF ROOM", " 5 3 1 ")

	// A default certificate is for all other names and spellings. It also lists a tenant's host, whose slot it would overrule.
	fallback := fixture.NewCertificate("default", names[0])
	in.Apply(in.System.Secret("default", fallback))
	in.Configure(settings{"certificate-slots": fewSlots, "certs-secret-name": "default"})
	awaitCertificate(t, g, rig.PublicTLS, names[5], fallback)
	shown[""], shown[names[5]], shown[strings.ToUpper(names[2])] = fallback, fallback, fallback
	check("{4 4 1}")

	// A tenant's wildcard takes no host from its slot.
	wild := fixture.NewCertificate("*.example.org")
	serveDomain(in, "*.example.org", wild)
	shown[names[5]] = wild
	check("{4 5 1}")

	updates = listenerUpdates(g)
	in.Controller.Restart()
	check("{4 5 1}")
	fixture.Equal(t, "the listener's updates after a restart", listenerUpdates(g), updates)
	fixture.Equal(t, "the statistics of secrets", g.Fetch(rig.Admin, "/stats?filter=^sds"), "")
}

func TestACommonNameTakesNoNeighboursHost(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"certificate-slots": fewSlots, "certs-secret-name": "default"}})
	in.Revision("a")
	names := hostsInChain(0, 3)
	// Envoy goes by the common name where it finds no alternative names, and prefers these ECDSA keys to the hosts' own RSA.
	named := func(commonName string, extensions []pkix.Extension) *fixture.Certificate {
		return fixture.NewCertificate().IssueWith(fixture.NewCertificate().Key, func(c *x509.Certificate) {
			c.Subject.CommonName, c.ExtraExtensions = commonName, extensions
		})
	}
	in.Apply(in.System.Secret("default", named(names[0], nil)))
	shown, key := map[string]*fixture.Certificate{names[2]: named(names[1], malformedNames(names[2]))}, fixture.Must(rsa.GenerateKey(rand.Reader, 2048))
	for _, name := range names[:2] {
		shown[name] = fixture.NewCertificate().IssueWith(key, func(c *x509.Certificate) { c.DNSNames = []string{name} })
	}
	for _, name := range names {
		serveDomain(in, name, shown[name])
	}
	for name, want := range shown {
		fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, name, want))
	}
	awaitSlots(t, in, "{1 2 0}")
}

func TestEveryKindOfObjectUsesSlots(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{GatewayAPI: true, Ingresses: true, Settings: settings{"certificate-slots": fewSlots}})
	in.Revision("a")
	certificates := map[string]*fixture.Certificate{}
	for _, name := range []string{"knative.test", "ingress.test", "set.test", "gateway.test"} {
		certificates[name] = fixture.NewCertificate(name)
		in.Apply(in.Secret(name, certificates[name]), in.GatewayNamespace.Secret(name, certificates[name]))
	}
	in.Serve(domainIn(in.Namespace, "knative.test", "knative.test"))
	in.Publish(withTLS(in.IngressTo("site", "ingress.test", "/", "a"), "ingress.test", "ingress.test"))
	const listener = "{name: own, protocol: HTTPS, port: 443, hostname: %[1]s, tls: {certificateRefs: [{name: %[1]s}]}}"
	set := in.ListenerSet("set", in.GatewayNamespace, "["+fmt.Sprintf(listener, "set.test")+"]")
	shared := rig.Current(in, in.GatewayNamespace.APIGateway("kourier", oneListener))
	shared.Spec.Listeners = append(shared.Spec.Listeners, in.APIGateway("more", "listeners: ["+fmt.Sprintf(listener, "gateway.test")+"]").Spec.Listeners...)
	in.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(in.Namespace), Labels: settings{"kourier.knative.dev/listeners": "true"}}}, set, shared)
	in.AwaitCondition(set, "Programmed", "True", "Programmed")
	in.AwaitCondition(shared, "Programmed", "True", "Programmed")
	awaitSlots(t, in, "{4 0 0}")
	for name, want := range certificates {
		fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, name, want))
	}
}

// An inherited gateway ignores the setting.
func TestTurningSlotsOnUpAndOffLosesNoRequest(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, names, certificates := in.Gateway, hostsInChain(0, 5), map[string]*fixture.Certificate{}
		in.Expose("a", streamsPod(t).IP)
		for _, name := range names[:4] {
			certificates[name] = fixture.NewCertificate(name)
		}
		certificates[names[4]] = fixture.NewCertificate("*.example.org")
		for name, c := range certificates {
			serveDomain(in, name, c)
		}
		in.Serve(in.Route("plain", in.To("a")))
		spared := []socket{openWebsocket(t, in, in.Host("plain"), rig.Public), openWebsocket(t, in, names[4], rig.PublicTLS)}
		load := rig.StartLoad(t, 2, 10*time.Millisecond, func() (errs error) {
			for name, want := range certificates {
				resp := g.Try(request{Port: rig.PublicTLS, Host: name, Close: true})
				if err := resp.Is(http.StatusOK); err != nil || !resp.TLS.PeerCertificates[0].Equal(want.Leaf) {
					errs = errors.Join(errs, fmt.Errorf("%s failed, or had another certificate (%w)", name, err))
				}
			}
			return errs
		})
		estimate := func() int64 { return in.Controller.Status().ConfigurationMemory.UsedBytes }
		without := estimate()
		for _, step := range []struct{ slots, usage string }{{fewSlots, "{3 2 1}"}, {"300", "{4 1 0}"}, {"0", "none"}, {"300", "{4 1 0}"}} {
			in.Configure(settings{"certificate-slots": step.slots})
			if g.StateOfTheWorld {
				step.usage = "none"
			}
			awaitSlots(t, in, step.usage)
			awaitDrained(t, in)
			load.AwaitMore(10)
			for _, s := range spared {
				s.echo()
			}
		}
		fixture.Becomes(t, "the KiB by which the estimate has fallen, for all but the wildcard", func() int64 { return (without - estimate()) >> 10 }, 4*(170-74))
		in.Configure(settings{"certificate-slots": "300", "service-access-log-template": "later"})
		awaitLogged(t, g, request{Port: rig.PublicTLS, Host: names[0]}, "later\n")
		load.Stop()
	})
}

func TestARejectedCertificateBlocksNoOtherInItsChain(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"certificate-slots": fewSlots}})
	in.ExpectRejections = true
	in.Revision("a")
	g, names := in.Gateway, hostsInChain(0, 3)
	good, renewed := fixture.NewCertificate(names[0]), fixture.NewCertificate(names[1])
	bad := serveDomain(in, names[0], good)
	serveDomain(in, names[1], fixture.NewCertificate(names[1]))

	// It fits a slot, and Envoy objects to its empty common name.
	in.Apply(in.Secret(names[0], good.IssueWith(good.Key, func(c *x509.Certificate) {
		c.DNSNames, c.Subject.ExtraNames = names[:1], []pkix.AttributeTypeAndValue{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: ""}}
	})))
	fixture.Becomes(t, "the notice", func() string {
		return in.Stored(bad).Status.GetCondition(v1alpha1.IngressConditionNetworkConfigured).Reason
	}, "RenewalIgnored")
	serveDomain(in, names[2], fixture.NewCertificate(names[2]))
	fixture.NoError(t, presents(g, rig.PublicTLS, names[0], good))
	awaitSlots(t, in, "{3 0 0}")
	rig.AwaitSync(1, in.Controller)

	// A new replica sends it together with another's renewal, and a new gateway gets it among all.
	in.Controller.End(syscall.SIGTERM)
	in.Apply(in.Secret(names[1], renewed))
	in.Controller.Restart()
	contains(t, in.AwaitStatus(bad, "False", "InvalidSecret"), "a gateway rejected it")
	awaitCertificate(t, g, rig.PublicTLS, names[1], renewed)
	restartBoth(in)
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, names[1], renewed))
	awaitSlots(t, in, "{2 0 0}")

	// Cipher suites that Envoy rejects leave the port with slots that work.
	in.Configure(settings{"certificate-slots": fewSlots, "cipher-suites": "NO-SUCH-SUITE"})
	awaitInvalidSettings(t, in, "cipher-suites")
	serveDomain(in, names[0], good)
	awaitDrained(t, in)
	_, err := handshake(in.Gateway, rig.PublicTLS, &tls.Config{ServerName: names[1], MaxVersion: tls.VersionTLS12})
	fixture.NoError(t, err)
}

func TestSlotsWorkWhileAnotherListenersPortIsTaken(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"certificate-slots": fewSlots}})
	in.ExpectRejections = true
	in.Revision("a")
	g, host := in.Gateway, hostsInChain(0, 1)[0]
	c := fixture.NewCertificate(host)
	serveDomain(in, host, c)
	g.End(syscall.SIGKILL)
	var squatter net.Listener
	fixture.Eventually(t, func() error {
		return g.Do(func() (err error) {
			squatter, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", rig.LocalTLS))
			return err
		})
	})
	t.Cleanup(func() { _ = squatter.Close() })
	g.Relaunch()
	fixture.Eventually(t, g.Healthy)
	awaitCertificate(t, g, rig.PublicTLS, host, c)
}

func TestAGatewayThatKeepsItsRoutesHasItsSlotsRenewed(t *testing.T) {
	t.Parallel()
	chosen := settings{"certificate-slots": fewSlots}
	in := cluster.Install(t, rig.Options{Settings: chosen})
	in.Revision("a")
	host := hostsInChain(0, 1)[0]
	serveDomain(in, host, fixture.NewCertificate(host))
	awaitDrained(t, in)
	updates := listenerUpdates(in.Gateway)

	// A new replica cannot tell whether there were slots.
	in.Controller.End(syscall.SIGTERM)

	in.Configure(settings{"certificate-slots": "plenty"})
	in.Controller.Restart()
	fixture.Equal(t, "it keeps its routes", awaitArrival(t, in.Controller), true)
	renewed := fixture.NewCertificate(host)
	in.Apply(in.Secret(host, renewed))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, host, renewed)
	in.Configure(chosen)
	awaitSlots(t, in, "{1 0 0}")
	awaitDrained(t, in)
	fixture.Equal(t, "the listener's updates", listenerUpdates(in.Gateway), updates)
}

func TestStatusSuggestsMoreSlots(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"certificate-slots": "1"}})
	in.Revision("a")
	for _, name := range []string{"a.example.org", "b.example.org"} {
		serveDomain(in, name, fixture.NewCertificate(name))
	}
	contains(t, said(in, "status"), `Set certificate-slots: "1000" in config-kourier`)
}

func TestAStaleReplicaTakesNoSlotBack(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"certificate-slots": fewSlots}})
	in.Revision("a")
	names := hostsInChain(0, 2)
	for _, name := range names {
		serveDomain(in, name, fixture.NewCertificate(name))
	}
	r := withSecondReplica(t, in)
	fixture.Becomes(t, "the Ingresses that the second replica has seen", func() int { return r.stale.Status().Ingresses }, 2)
	r.api.Break("secrets/" + names[0])
	renewed, later := fixture.NewCertificate(names[0]), fixture.NewCertificate(names[1])
	in.Apply(in.Secret(names[0], renewed))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, names[0], renewed)
	r.good.End(syscall.SIGTERM)
	awaitArrival(t, r.stale)
	in.Apply(in.Secret(names[1], later))
	awaitCertificate(t, in.Gateway, rig.PublicTLS, names[1], later)
	fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, names[0], renewed))
}
