package xds

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/test/fixture"
)

// tableFor is the name under which a gateway gets a table's hosts.
func (l layout) tableFor(name string) string {
	if l == deltaScoped {
		return name
	}
	return proxy.PlainTable
}

func TestNewGatewayIsToldThatThereAreNoClusters(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) { start(t).connect(l).fetch(Cluster) })
}

func TestReconnectWithCurrentVersionsIsSentNothing(t *testing.T) {
	for _, l := range []layout{deltaScoped, deltaPlain} {
		t.Run(l.name, func(t *testing.T) {
			// Each store encodes its own resources, as a restarted controller does.
			fill := func(s *Store) *Store {
				s.Publish(put(cluster("a", 0), endpoints("a", 0), table("x.ns", 0, "a"), table("y.ns", 0, "a")))
				s.Publish(Update{Listeners: listeners(listener("http", 0))})
				return s
			}
			earlier, p := fill(NewStore()), start(t)
			fill(p.Store)
			c := p.connect(l)
			for _, kind := range []Kind{Cluster, Endpoints, Listener, Scope, Table} {
				req := request{kind: kind, versions: map[string]string{}}
				for _, r := range earlier.List(kind, l == deltaScoped) {
					req.versions[r.Name] = r.Version
					if kind == Endpoints || kind == Table {
						req.names = append(req.names, r.Name)
					}
				}
				if len(req.versions) > 0 {
					c.send(req)
				}
			}
			p.awaitInSync()

			p.Publish(put(table("x.ns", 1, "a")))
			if r := c.expect(Table, l.tableFor("x.ns")); !slices.Contains(r.hosts, "x.ns/1") {
				t.Errorf("the first response has the hosts %v", r.hosts)
			}
		})
	}
}

func TestEndpointChangeSendsOnlyThatAssignment(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) {
		p := start(t, cluster("a", 0), cluster("b", 0), endpoints("a", 0), endpoints("b", 0))
		c := p.connect(l)
		c.fetch(Cluster, "a", "b")
		c.fetch(Endpoints, "a", "b")

		p.Publish(put(cluster("a", 0), endpoints("a", 0), endpoints("b", 1)))
		c.ack(c.expect(Endpoints, "b"))
		p.Publish(put(endpoints("a", 1)))
		c.expect(Endpoints, "a")
		if heard, _ := p.heard(); len(heard) != 3 || heard[2] != "b" {
			t.Errorf("the observer heard of %v, want a and b, then b", heard)
		}
	})
}

func TestClusterIsRemovedAfterItsLastRoute(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) {
		p := start(t, staticCluster("a", 0), table("x.ns", 0, "a"))
		c := p.connect(l)
		c.fetch(Cluster, "a")
		c.fetch(Table, l.tableFor("x.ns"))

		update := put(table("x.ns", 1))
		update.Resources[Key{Cluster, "a"}] = nil
		p.Publish(update)
		c.ack(c.expect(Table, l.tableFor("x.ns")))
		if r := c.expect(Cluster); l.delta && !slices.Equal(r.removals, []string{"a"}) {
			t.Errorf("the removals are %v", r.removals)
		}
	})
}

func TestRoutesWaitForEveryBatchOfClusters(t *testing.T) {
	p := start(t, table("x.ns", 0))
	c := p.connect(deltaScoped)
	c.fetch(Cluster)
	c.fetch(Table, "x.ns")

	var clusters []*Resource
	for i := range clustersPerResponse + 1 {
		clusters = append(clusters, staticCluster(fmt.Sprint("c", i), 0))
	}
	p.Publish(put(append(clusters, table("x.ns", 1, namesOf(clusters)...))...))
	for _, size := range []int{clustersPerResponse, 1} {
		r := c.next()
		fixture.Equal(t, "the kind and size of a response", fmt.Sprint(r.kind, len(r.names)), fmt.Sprint(Cluster, size))
		c.ack(r)
	}
	c.expect(Table, "x.ns")
}

func TestUrgentTablesOvertakeBulkOnes(t *testing.T) {
	tables := func(edition int) (all []*Resource) {
		for i := range 5 * tablesPerResponse {
			all = append(all, table(fmt.Sprintf("%04d.ns", i), edition))
		}
		return all
	}
	p := start(t, append(tables(0), table("urgent.ns", 0))...)
	c := p.connect(deltaScoped)
	c.fetch(Cluster)
	c.subscribe(Table, append(namesOf(tables(0)), "urgent.ns")...)
	for range 6 {
		c.ack(c.next())
	}

	bulk := put(tables(1)...)
	bulk.Bulk = true
	p.Publish(bulk)
	first := c.next()
	p.Publish(put(table("urgent.ns", 1)))
	c.ack(first)
	if second := c.next(); len(second.names) != tablesPerResponse || !slices.Contains(second.names, "urgent.ns") {
		t.Errorf("the next response has %d tables, want %d with the urgent one among them", len(second.names), tablesPerResponse)
	}
}

func TestStalledGatewayDelaysNobodyAndBuildsNoBacklog(t *testing.T) {
	// These are far larger than the flow-control window, so the server blocks in sending the second.
	large := strings.Repeat("x", 1<<20)
	p := start(t, table("x.ns", 0), staticCluster(large, 0), endpoints(large, 0))
	stalled, healthy := p.connect(deltaScoped, grpc.WithStaticStreamWindowSize(1<<16)), p.connect(deltaScoped)
	for _, c := range []*client{stalled, healthy} {
		c.fetch(Cluster, large)
		c.fetch(Table, "x.ns")
		c.fetch(Endpoints, large)
	}
	p.Publish(put(staticCluster(large, 1), endpoints(large, 1)))
	healthy.ack(healthy.next())
	healthy.ack(healthy.next())

	const last = 100
	for edition := 1; edition <= last; edition++ {
		p.Publish(put(table("x.ns", edition)))
		healthy.ack(healthy.expect(Table, "x.ns"))
	}

	var resumed []string
	for !slices.Contains(resumed, fmt.Sprint("x.ns/", last)) {
		r := stalled.next()
		stalled.ack(r)
		resumed = append(resumed, r.hosts...)
	}
	if len(resumed) > 2 { // One edition may have been on its way already.
		t.Errorf("the stalled gateway resumed with %v", resumed)
	}
}

func TestUnknownTablesGetNoAnswer(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) {
		c := start(t, table("x.ns", 0), endpoints("marker", 0)).connect(l)
		c.fetch(Cluster)
		c.subscribe(Table, "external_services", "internal_services")
		c.fetch(Endpoints, "marker")
		c.fetch(Table, l.tableFor("x.ns"))
	})
}

func TestGatewaysAreListedWhileConnected(t *testing.T) {
	p := start(t)
	t.Run("connected", func(t *testing.T) {
		visitor := &plane{t: t, address: p.address}
		visitor.connect(deltaPlain).fetch(Cluster)
		if g := p.Gateways(); len(g) != 1 || g[0].EnvoyVersion != "1.37.0" || g[0].Protocol != "delta" || g[0].ScopedRoutes || g[0].InSync {
			t.Errorf("the gateways are %+v", g)
		}
	})
	fixture.Eventually(t, func() error {
		if g := p.Gateways(); len(g) > 0 {
			return fmt.Errorf("the gateways are still %+v", g)
		}
		return nil
	})
}

func TestReturningGatewayKeepsRemovedClustersUntilItHasNewRoutes(t *testing.T) {
	p := start(t, cluster("old", 0), endpoints("old", 0), table("x.ns", 0, "old"))
	rollout := put(cluster("new", 0), endpoints("new", 0), table("x.ns", 1, "new"))
	rollout.Resources[Key{Cluster, "old"}], rollout.Resources[Key{Endpoints, "old"}] = nil, nil
	p.Publish(rollout)
	p.connect(stateOfTheWorld).fetch(Cluster, "new")

	c := p.connect(stateOfTheWorld)
	c.send(request{kind: Cluster, version: responseVersion(nil)})
	c.ack(c.expect(Cluster, "new", "old"))
	c.fetch(Endpoints, "new", "old")
	c.fetch(Table, proxy.PlainTable)
	c.expect(Cluster, "new")
}

func TestOnlyAGatewayFromAnotherControllerIsSentFormerClusters(t *testing.T) {
	p := start(t, staticCluster("a", 0), table("x.ns", 0, "a"))
	former := staticCluster("former", 0)
	p.Publish(Update{FormerClusters: map[string][]*Resource{"mapping": {former}}})
	for _, version := range []string{"", responseVersion(nil)} {
		c := p.connect(stateOfTheWorld)
		c.send(request{kind: Cluster, version: version})
		c.expect(Cluster, "a")
	}

	// One that reconnects while it still has them counts as coming from another controller.
	c := p.connect(stateOfTheWorld)
	c.send(request{kind: Cluster, version: responseVersion([]*Resource{former})})
	c.ack(c.expect(Cluster, "a", "former"))
	c.fetch(Table, proxy.PlainTable)
	c.expect(Cluster, "a")
}

func TestTableInFlightKeepsItsClusterWhenTheGatewayAsksAgain(t *testing.T) {
	p := start(t, staticCluster("a", 0), table("x.ns", 0, "a"), endpoints("marker", 0))
	c := p.connect(deltaScoped)
	c.fetch(Cluster, "a")
	c.subscribe(Table, "x.ns")
	inFlight := c.expect(Table, "x.ns")
	c.send(request{kind: Table, unsubscribe: []string{"x.ns"}})
	c.subscribe(Table, "x.ns")

	// The gateway will apply that response, so a second one must wait for its answer.
	c.fetch(Endpoints, "marker")
	c.ack(inFlight)
	c.expect(Table, "x.ns")
}
