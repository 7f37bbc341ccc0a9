package xds

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"go.uber.org/zap"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

// secureListeners has only the public TLS listener, with so many certificates.
func secureListeners(certificates int, edit func(*config.Config)) *Listeners {
	cfg := &config.Config{Environment: config.Environment{Ports: config.DefaultPorts()}, ListenAddresses: []netip.Addr{netip.IPv4Unspecified()}}
	edit(cfg)
	public := proxy.Certificates{ByName: map[string]string{}}
	for i := range certificates {
		public.ByName[fmt.Sprint("host", i)] = fmt.Sprint("ns/secret", i)
	}
	return NewListeners(func(tier envoy.Tier) []*listenerv3.Listener {
		all := proxy.Listeners(cfg, public, proxy.Certificates{}, tier)
		return slices.DeleteFunc(all, func(l *listenerv3.Listener) bool { return l.GetName() != "listener_8443" })
	})
}

func logging(template string) func(*config.Config) {
	return func(cfg *config.Config) { cfg.AccessLog = config.AccessLog{Enabled: true, Template: template} }
}

func TestEarlierChainsAreKeptWithinBounds(t *testing.T) {
	has := generations{}
	send := func(certificates int, edit func(*config.Config)) (chains int) {
		sent, _ := secureListeners(certificates, edit).of(listenerForm{tier: envoy.Scoped}).forGateway(has)
		has = generationsIn(map[string]string{sent[0].Name: sent[0].Version}) // As after a reconnection.
		var listener listenerv3.Listener
		fixture.NoError(t, sent[0].Any().UnmarshalTo(&listener))
		return len(listener.GetFilterChains()) - 1
	}
	fixture.Equal(t, "at first", send(2, logging("a")), 2)
	fixture.Equal(t, "after an edit", send(2, logging("b")), 4)
	fixture.Equal(t, "after it is undone", send(2, logging("a")), 4)
	for i := range 2 * mostEarlierGenerations {
		send(1, logging(fmt.Sprint(i)))
	}
	fixture.Equal(t, "after many", send(1, logging("a")), 1+mostEarlierGenerations)
	fixture.Equal(t, "with many certificates", send(400, logging("a")), 1200)
	fixture.Equal(t, "with too many", send(mostEarlierChains+1, logging("a")), mostEarlierChains+1)
	fixture.Equal(t, "after another edit", send(2, logging("b")), 4)
	fixture.Equal(t, "after one that guards depend on", send(2, func(cfg *config.Config) { cfg.TrustedHops = 1 }), 2)
}

// A gateway that reconnects while its listener warms may ask for the manager first.
func TestAManagerIsSentWheneverItIsAskedFor(t *testing.T) {
	p := start(t)
	p.Publish(Update{Listeners: secureListeners(2, logging("a"))})
	name := p.List(Extension, true)[0].Name
	c := p.connect(deltaScoped)
	c.subscribe(Extension, name)
	c.fetch(Cluster)
	c.subscribe(Listener)
	c.ack(c.expect(Extension, name))
	c.ack(c.expect(Listener, "listener_8443"))
	c.fetch(Extension, name)
}

func TestListenersMergeWhileAGatewayIsBusyAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const busy = 300 * time.Millisecond
		store, requests, responses := NewStore(), make(chan request), make(chan response, 10)
		server := NewServer(store, &recorder{}, metrics.Discard(), zap.NewNop().Sugar())
		st := server.connect(Gateway{}, true, func(r response) error { responses <- r; return nil })
		go func() { _ = st.run(t.Context(), requests) }()
		requests <- request{kind: Cluster}
		requests <- request{kind: Cluster, nonce: (<-responses).nonce}
		requests <- request{kind: Listener}
		store.Publish(Update{Listeners: listeners(listener("https", 0))})
		first := <-responses

		store.Publish(Update{Listeners: listeners(listener("https", 1))})
		time.Sleep(busy)
		requests <- request{kind: Listener, nonce: first.nonce}
		answered := time.Now()
		update := put(staticCluster("other", 0))
		update.Listeners = listeners(listener("https", 2))
		store.Publish(update)
		other := <-responses
		fixture.Equal(t, "what comes first", other.kind, Cluster)
		fixture.Equal(t, "its wait", time.Since(answered), 0)
		requests <- request{kind: Cluster, nonce: other.nonce}

		fixture.Equal(t, "the next listener", (<-responses).resources[0].Version, Encode(listener("https", 2)).Version)
		fixture.Equal(t, "the rest", time.Since(answered), busy)
	})
}
