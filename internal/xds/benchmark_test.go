package xds

import (
	"fmt"
	"strconv"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/pkg/server/stream/v3"
	"go.uber.org/zap"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

// catalog is a control plane with one delta gateway, and no network between them.
type catalog interface {
	// add returns once the gateway has each service's cluster, endpoints and table.
	add(services ...string)
	remove(service string)
}

// BenchmarkNewService measures from building a service's three messages to their encoded responses.
func BenchmarkNewService(b *testing.B) {
	for _, size := range []int{100, 10_000} {
		services := make([]string, size)
		for i := range services {
			services[i] = fmt.Sprintf("service-%d.ns", i)
		}
		measure := func(b *testing.B, c catalog) {
			c.add(services...)
			b.ReportAllocs()
			for b.Loop() {
				c.add("new.ns")
				b.StopTimer()
				c.remove("new.ns")
				b.StartTimer()
			}
		}
		b.Run(fmt.Sprint("Store/", size), func(b *testing.B) { measure(b, newStoreCatalog(b)) })
		b.Run(fmt.Sprint("SnapshotCache/", size), func(b *testing.B) { measure(b, newCacheCatalog(b)) })
	}
}

type storeCatalog struct {
	*stream
	b      *testing.B
	outbox []request
	sent   int
}

func newStoreCatalog(b *testing.B) *storeCatalog {
	c := &storeCatalog{b: b, outbox: []request{{kind: Cluster}, {kind: Scope}}}
	server := NewServer(NewStore(), &recorder{}, metrics.Discard(), zap.NewNop().Sugar())
	server.removalDelay = 0
	c.stream = server.connect(Gateway{tier: envoy.Scoped}, true, func(r response) error {
		for _, resource := range r.resources {
			c.sent += min(1, len(resource.Any().GetValue()))
		}
		switch r.kind {
		case Cluster:
			c.outbox = append(c.outbox, request{kind: Endpoints, names: namesOf(r.resources), unsubscribe: r.removals})
		case Scope:
			c.outbox = append(c.outbox, request{kind: Table, names: namesOf(r.resources), unsubscribe: r.removals})
		default:
		}
		c.outbox = append(c.outbox, request{kind: r.kind, nonce: r.nonce})
		return nil
	})
	return c
}

func (c *storeCatalog) exchange() {
	for {
		if err := c.advance(); err != nil {
			c.b.Fatal(err)
		}
		if len(c.outbox) == 0 {
			return
		}
		c.receive(c.outbox[0])
		c.outbox = c.outbox[1:]
	}
}

func (c *storeCatalog) add(services ...string) {
	var resources []*Resource
	for _, name := range services {
		resources = append(resources, Encode(proxy.Cluster{Name: name, Endpoints: name}.Build()), endpoints(name, 0), table(name, 0, name))
	}
	c.sent = 0
	c.store.Publish(put(resources...))
	if c.exchange(); c.sent != 4*len(services) { // The fourth is the scope.
		c.b.Fatalf("sent %d resources for %d services", c.sent, len(services))
	}
}

func (c *storeCatalog) remove(name string) {
	c.store.Publish(Update{Resources: map[Key]*Resource{{Cluster, name}: nil, {Endpoints, name}: nil, {Table, name}: nil}})
	c.exchange()
	c.removeDueClusters(c.removals[name])
	c.exchange()
}

// cacheCatalog keeps the messages of unchanged services, and subscribes by wildcard; both favour the cache.
type cacheCatalog struct {
	b             *testing.B
	cache         cache.SnapshotCache
	version       int
	services      map[string][3]types.Resource
	subscriptions [3]streamv3.Subscription
}

var cachedKinds = [3]Kind{Cluster, Endpoints, Table}

func newCacheCatalog(b *testing.B) *cacheCatalog {
	c := &cacheCatalog{b: b, cache: cache.NewSnapshotCache(false, cache.IDHash{}, nil), services: map[string][3]types.Resource{}}
	for i := range c.subscriptions {
		c.subscriptions[i] = streamv3.NewDeltaSubscription([]string{"*"}, nil, nil, true)
	}
	return c
}

func (c *cacheCatalog) add(services ...string) {
	for _, name := range services {
		table := proxy.NewRouteTable(name, virtualHost(name, 0, name))
		c.services[name] = [3]types.Resource{proxy.Cluster{Name: name, Endpoints: name}.Build(), proxy.NewLoadAssignment(name, address(0)), table}
	}
	if sent := c.exchange(); sent != 3*len(services) {
		c.b.Fatalf("sent %d resources for %d services", sent, len(services))
	}
}

func (c *cacheCatalog) remove(name string) {
	delete(c.services, name)
	c.exchange()
}

func (c *cacheCatalog) exchange() (sent int) {
	resources := map[string][]types.Resource{}
	for _, service := range c.services {
		for i, kind := range cachedKinds {
			resources[kinds[kind].typeURL] = append(resources[kinds[kind].typeURL], service[i])
		}
	}
	c.version++
	if err := c.cache.SetSnapshot(c.b.Context(), "gateway", fixture.Must(cache.NewSnapshot(strconv.Itoa(c.version), resources))); err != nil {
		c.b.Fatal(err)
	}
	responses := make(chan cache.DeltaResponse, 1)
	for i, kind := range cachedKinds {
		fixture.Must(c.cache.CreateDeltaWatch(&cache.DeltaRequest{Node: &corev3.Node{Id: "gateway"}, TypeUrl: kinds[kind].typeURL}, c.subscriptions[i], responses))
		response := <-responses
		sent += len(fixture.Must(response.GetDeltaDiscoveryResponse()).GetResources())
		c.subscriptions[i].SetReturnedResources(response.GetReturnedResources())
	}
	return sent
}
