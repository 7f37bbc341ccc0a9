package xds

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"go.uber.org/zap"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

func withSlots(count uint32) *config.Config {
	return &config.Config{Environment: config.Environment{Ports: config.DefaultPorts()}, ListenAddresses: []netip.Addr{netip.IPv4Unspecified()}, CertificateSlots: count}
}

// certificateFor makes one in a Secret that is named after its first host.
func certificateFor(cfg *config.Config, names ...string) *Resource {
	issued := (*fixture.Certificate)(nil).IssueWith(fixture.NewCertificate().Key, func(c *x509.Certificate) { c.DNSNames = names })
	secret := fixture.Namespace("ns").Secret(names[0], issued)
	parsed, _ := certificate.Parse(fixture.NameOf(secret), secret)
	return EncodeCertificate(parsed, cfg)
}

func TestASlotNeverHasCryptoMB(t *testing.T) {
	r := certificateFor(&config.Config{CryptoMB: true}, "shop.test")
	fixture.Equal(t, "in its own chain", bytes.Contains(r.encoded, []byte("cryptomb")), true)
	fixture.Equal(t, "in a slot", bytes.Contains(r.content.Encoded, []byte("cryptomb")), false)
}

func TestTheStoreSuggestsSlots(t *testing.T) {
	store, cfg, public := NewStore(), withSlots(2), proxy.Certificates{ByName: map[string]string{}}
	for i, want := range []int{0, 0, 1000} {
		host := fmt.Sprintf("shop%d.test", i)
		secret := certificateFor(cfg, host)
		public.ByName[host] = secret.Name
		update := put(secret)
		update.Listeners = new(Ports).Listeners(cfg, public, proxy.Certificates{})
		store.Publish(update)
		fixture.Equal(t, fmt.Sprint("the suggestion for ", i+1), store.SuggestedSlots(), want)
	}
}

// slotGateway accepts all that it is sent, but for listeners, which the test answers. It runs in a synctest bubble.
type slotGateway struct {
	requests  chan request
	responses chan response
	// listeners is the last response with some, and slots has the versions of the secrets in shared chains.
	listeners response
	slots     map[string]string
	// gateOpen means that it has been sent the only filter that it asks for.
	gateOpen bool
}

// idle lets some time pass.
func (g *slotGateway) idle(d time.Duration) {
	for end := time.After(d); ; {
		select {
		case <-end:
			return
		case r := <-g.responses:
			if r.kind == Listener {
				g.listeners = r
				continue
			}
			g.gateOpen = g.gateOpen || r.kind == Extension
			for _, secret := range r.resources {
				if _, isSlot := g.slots[secret.Name]; isSlot {
					g.slots[secret.Name] = secret.Version
				}
			}
			g.requests <- request{kind: r.kind, nonce: r.nonce}
		}
	}
}

func (g *slotGateway) publicTLS() *Resource {
	return g.listeners.resources[slices.IndexFunc(g.listeners.resources, func(r *Resource) bool { return r.Name == "listener_8443" })]
}

// subscribe asks for the gate and the secrets of the public TLS listener.
func (g *slotGateway) subscribe() {
	var listener listenerv3.Listener
	fixture.Must(0, g.publicTLS().Any().UnmarshalTo(&listener))
	var names []string
	for _, chain := range listener.GetFilterChains() {
		var context tlsv3.DownstreamTlsContext
		_ = chain.GetTransportSocket().GetTypedConfig().UnmarshalTo(&context) // The chain that refuses has none.
		for _, secret := range context.GetCommonTlsContext().GetTlsCertificateSdsSecretConfigs() {
			if names = append(names, secret.GetName()); strings.Contains(chain.GetName(), "shared") {
				g.slots[secret.GetName()] = ""
			}
		}
	}
	g.requests <- request{kind: Secret, names: names}
	g.requests <- request{kind: Extension, names: []string{strings.Fields(g.publicTLS().Version)[0]}}
}

func (g *slotGateway) hasSlotFor(host string) bool {
	for _, version := range g.slots {
		if strings.HasPrefix(version, host+" ") {
			return true
		}
	}
	return false
}

// connect starts a stream of a replica that has this certificate for slotHost, for a gateway that has listeners with some versions.
func (g *slotGateway) connect(t *testing.T, secret *Resource, versions map[string]string) *Store {
	store, responses := NewStore(), make(chan response, 100)
	g.requests, g.responses = make(chan request), responses
	st := NewServer(store, &recorder{}, metrics.Discard(), zap.NewNop().Sugar()).connect(Gateway{}, true, func(r response) error { responses <- r; return nil })
	st.listenerForm = listenerForm{tier: envoy.Scoped, slots: true}
	go func(requests chan request) { _ = st.run(t.Context(), requests) }(g.requests)
	update := put(secret)
	update.Listeners = new(Ports).Listeners(withSlots(1), proxy.Certificates{ByName: map[string]string{slotHost: secret.Name}}, proxy.Certificates{})
	store.Publish(update)
	g.requests <- request{kind: Cluster}
	g.requests <- request{kind: Listener, versions: versions}
	g.idle(10 * slotDelay)
	return store
}

const (
	slotHost  = "shop.test"
	slotDelay = defaultRemovalDelay
	portTaken = "Error adding listener_8444: cannot bind"
)

// onEachAnswer runs a test for each way of answering listeners, and says whether the one with slots is then applied.
func onEachAnswer(t *testing.T, test func(t *testing.T, g *slotGateway, answer func(), applied bool)) {
	for complaint, applied := range map[string]bool{"": true, portTaken: true, portTaken + "...(truncated)": false, "Error updating listener_8443: no": false, "no": false} {
		t.Run(complaint, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := &slotGateway{slots: map[string]string{}}
				test(t, g, func() {
					g.requests <- request{kind: Listener, nonce: g.listeners.nonce, rejected: complaint != "", complaint: complaint}
				}, applied)
			})
		})
	}
}

func TestASlotIsEmptiedOnlyOnceItsListenerHasTakenOver(t *testing.T) {
	onEachAnswer(t, func(t *testing.T, g *slotGateway, answer func(), applied bool) {
		store := g.connect(t, certificateFor(withSlots(1), slotHost), nil)
		// With its version forgotten, the other listener is part of the next response too.
		g.requests <- request{kind: Listener, nonce: g.listeners.nonce, rejected: true, complaint: portTaken}
		g.subscribe()
		g.idle(10 * slotDelay)

		store.Publish(put(certificateFor(withSlots(1), slotHost, "*.example.com")))
		g.idle(10 * slotDelay)
		fixture.Equal(t, "it has its slot while the listener with its own chain is unanswered", g.hasSlotFor(slotHost), true)
		answer()
		g.idle(slotDelay)
		fixture.Equal(t, "it has it while that may be starting", g.hasSlotFor(slotHost), true)
		g.idle(10 * slotDelay)
		fixture.Equal(t, "it has it in the end", g.hasSlotFor(slotHost), !applied)
	})
}

func TestAListenerStartsOnlyInTheVersionThatItsSlotsAreFor(t *testing.T) {
	onEachAnswer(t, func(t *testing.T, g *slotGateway, answer func(), applied bool) {
		g.connect(t, certificateFor(withSlots(1), slotHost), nil)
		earlier := g.listeners
		g.connect(t, certificateFor(withSlots(1), slotHost, "*.example.com"), map[string]string{g.publicTLS().Name: g.publicTLS().Version})
		g.requests <- request{kind: Listener, nonce: g.listeners.nonce, rejected: true, complaint: portTaken}
		g.listeners = earlier
		g.subscribe()
		g.idle(10 * slotDelay)
		fixture.Equal(t, "the earlier one may start", g.gateOpen, false)
		answer()
		g.idle(10 * slotDelay)
		fixture.Equal(t, "the next may start", g.gateOpen, applied)
	})
}

func TestAListenerFromAnEarlierStreamStartsIfItIsStillRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, secret := &slotGateway{slots: map[string]string{}}, certificateFor(withSlots(1), slotHost)
		g.connect(t, secret, nil)
		versions := map[string]string{}
		for _, listener := range g.listeners.resources {
			versions[listener.Name] = listener.Version
		}
		g.connect(t, secret, versions)
		g.subscribe()
		g.idle(10 * slotDelay)
		fixture.Equal(t, "it may start", g.gateOpen, true)
	})
}
