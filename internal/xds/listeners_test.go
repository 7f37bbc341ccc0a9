package xds

import (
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

func secureListeners(hideServer bool) *Listeners {
	cfg := &config.Config{Environment: config.Environment{Ports: config.DefaultPorts()}, ListenAddresses: []netip.Addr{netip.IPv4Unspecified()}, HideServerHeader: hideServer}
	return NewListeners(func(tier envoy.Tier) []*listenerv3.Listener {
		all := proxy.Listeners(cfg, proxy.Certificates{ByName: map[string]string{"a": "ns/a", "b": "ns/b"}}, proxy.Certificates{}, tier)
		return slices.DeleteFunc(all, func(l *listenerv3.Listener) bool { return l.GetName() != "listener_8443" })
	})
}

func TestOnlyScopedListenersShareAManagerNamedForItsContent(t *testing.T) {
	nameOf := func(l *Listeners) string { return l.of(listenerForm{tier: envoy.Scoped}).managers[0].Name }
	fixture.Equal(t, "the same manager's name", nameOf(secureListeners(false)), nameOf(secureListeners(false)))
	fixture.Equal(t, "another has another name", nameOf(secureListeners(true)) != nameOf(secureListeners(false)), true)
	fixture.Equal(t, "managers with the plain table", len(secureListeners(false).of(listenerForm{}).managers), 0)
}

// A gateway that reconnects while its listener warms may ask for the manager first.
func TestAManagerIsSentWheneverItIsAskedFor(t *testing.T) {
	p := start(t)
	p.Publish(Update{Listeners: secureListeners(false)})
	name := p.List(Manager, true)[0].Name
	c := p.connect(deltaScoped)
	c.subscribe(Manager, name)
	c.fetch(Cluster)
	c.fetch(Listener, "listener_8443")
	c.ack(c.expect(Manager, name))
	c.fetch(Manager, name)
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
