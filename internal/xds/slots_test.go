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
			for _, secret := range r.resources {
				if _, isSlot := g.slots[secret.Name]; isSlot {
					g.slots[secret.Name] = secret.Version
				}
			}
			g.requests <- request{kind: r.kind, nonce: r.nonce}
		}
	}
}

// subscribe asks for the secrets of the public TLS listener.
func (g *slotGateway) subscribe() {
	var listener listenerv3.Listener
	i := slices.IndexFunc(g.listeners.resources, func(r *Resource) bool { return r.Name == "listener_8443" })
	fixture.Must(0, g.listeners.resources[i].Any().UnmarshalTo(&listener))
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
	g.requests <- request{kind: Extension, names: []string{strings.Fields(g.listeners.resources[i].Version)[0]}}
}

func (g *slotGateway) hasSlotFor(host string) bool {
	for _, version := range g.slots {
		if strings.HasPrefix(version, host+" ") {
			return true
		}
	}
	return false
}

func TestASlotIsEmptiedOnlyOnceItsListenerHasTakenOver(t *testing.T) {
	for _, rejected := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			const host = "shop.test"
			store, cfg := NewStore(), withSlots(1)
			g := &slotGateway{requests: make(chan request), responses: make(chan response, 100), slots: map[string]string{}}
			server := NewServer(store, &recorder{}, metrics.Discard(), zap.NewNop().Sugar())
			st := server.connect(Gateway{}, true, func(r response) error { g.responses <- r; return nil })
			st.listenerForm = listenerForm{tier: envoy.Scoped, slots: true}
			go func() { _ = st.run(t.Context(), g.requests) }()
			update := put(certificateFor(cfg, host))
			update.Listeners = new(Ports).Listeners(cfg, proxy.Certificates{ByName: map[string]string{host: "ns/" + host}}, proxy.Certificates{})
			store.Publish(update)
			long := 10 * server.removalDelay
			g.requests <- request{kind: Cluster}
			g.requests <- request{kind: Listener}
			g.idle(long)
			g.requests <- request{kind: Listener, nonce: g.listeners.nonce}
			g.subscribe()
			g.idle(long)

			store.Publish(put(certificateFor(cfg, host, "*.example.com")))
			g.idle(long)
			fixture.Equal(t, "it has its slot while the listener with its own chain is unanswered", g.hasSlotFor(host), true)
			g.requests <- request{kind: Listener, nonce: g.listeners.nonce, rejected: rejected}
			g.idle(server.removalDelay)
			fixture.Equal(t, "it has it while that may be starting", g.hasSlotFor(host), true)
			g.idle(long)
			fixture.Equal(t, "it has it in the end", g.hasSlotFor(host), rejected)
		})
	}
}
