package xds

import (
	"maps"
	"slices"
	"testing"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/kourier/kourier/internal/metrics"
)

// TestModel drives a stream without gRPC, so that rapid chooses every interleaving and can replay it.
func TestModel(t *testing.T) {
	for _, layout := range layouts {
		t.Run(layout.name, rapid.MakeCheck(func(t *rapid.T) {
			w := newWorld(t, describe("model", layout.node(), layout.delta, Doubts{}))
			t.Repeat(map[string]func(*rapid.T){
				"route":       w.changeRoute,
				"unroute":     w.removeRoute,
				"edit":        w.edit,
				"listeners":   w.changeListeners,
				"resubscribe": w.resubscribe,
				"reconnect":   func(*rapid.T) { w.reconnect() },
				"wait":        func(*rapid.T) { w.wait() },
				"request":     func(*rapid.T) { w.deliverRequest() },
				"response":    func(*rapid.T) { w.deliverResponse() },
				"wake":        func(*rapid.T) { w.wake() },
				"exchange":    func(t *rapid.T) { w.exchange(rapid.IntRange(1, 12).Draw(t, "turns")) },
			})
			w.settle()
			w.heal()
			w.settle()
			w.checkCurrent()
		}))
	}
}

var (
	clusterNames  = []string{"a", "b", "c", "d"}
	tableNames    = []string{"fallback", "x.ns", "y.ns", "z.ns"}
	listenerNames = []string{"http", "https", "probe"}
	// flaws says what is wrong with each edition. The sound ones are few, so that changes often undo each other.
	flaws    = []flaw{sound, sound, sound, invalid, malformed}
	editions = rapid.IntRange(0, len(flaws)-1)
)

// world is a controller, one stream and its gateway.
type world struct {
	t       *rapid.T
	server  *Server
	gateway Gateway
	stream  *stream
	envoy   *modelEnvoy
	// responses are on their way to the gateway.
	responses []response
	elapsed   time.Duration

	editions  map[Key]int
	routes    map[string][]string
	listening []string
	flaws     map[string]flaw

	// A state-of-the-world response must list every cluster to keep, and a new stream cannot repeat one that was
	// removed, or replaced by a flawed one, while the gateway was away. Such a cluster is doomed, and lost once
	// deleted. These are the only routes without a cluster that the model excuses.
	doomed, lost sets.Set[string]
}

func newWorld(t *rapid.T, gateway Gateway) *world {
	w := &world{
		t: t, gateway: gateway, server: NewServer(NewStore(), &recorder{}, metrics.Discard(), zap.NewNop().Sugar()),
		editions: map[Key]int{}, routes: map[string][]string{"fallback": nil}, listening: listenerNames[:1],
		flaws: map[string]flaw{}, lost: sets.New[string](),
	}
	w.server.removalDelay, w.server.longestRest = time.Hour, 0
	w.envoy = newModelEnvoy(gateway, w.flawOf)
	w.publish()
	w.publishListeners()
	w.reconnect()
	w.exchange(rapid.IntRange(0, 12).Draw(t, "head start"))
	return w
}

func (w *world) flawOf(r *Resource) flaw {
	worst := w.flaws[r.Version]
	for _, h := range r.hosts {
		worst = max(worst, w.flaws[h.version])
	}
	return worst
}

func (w *world) changeRoute(t *rapid.T) {
	w.routes[rapid.SampledFrom(tableNames).Draw(t, "table")] = rapid.SliceOfN(rapid.SampledFrom(clusterNames), 0, 2).Draw(t, "clusters")
	w.publish()
}

func (w *world) removeRoute(t *rapid.T) {
	delete(w.routes, rapid.SampledFrom(tableNames[1:]).Draw(t, "table"))
	w.publish()
}

func (w *world) edit(t *rapid.T) {
	kind, names := rapid.SampledFrom([]Kind{Cluster, Endpoints, Table}).Draw(t, "kind"), clusterNames
	if kind == Table {
		names = tableNames
	}
	w.editions[Key{kind, rapid.SampledFrom(names).Draw(t, "name")}] = editions.Draw(t, "edition")
	w.publish()
}

func (w *world) changeListeners(t *rapid.T) {
	w.listening = listenerNames[:rapid.IntRange(1, len(listenerNames)).Draw(t, "count")]
	w.editions[Key{Listener, rapid.SampledFrom(w.listening).Draw(t, "name")}] = editions.Draw(t, "edition")
	w.publishListeners()
}

// heal replaces the flawed resources only, so a sound one that was lost along with them stays lost.
func (w *world) heal() {
	maps.DeleteFunc(w.editions, func(_ Key, edition int) bool { return flaws[edition] != sound })
	w.publish()
	w.publishListeners()
}

func (w *world) publish() {
	update := put()
	for _, name := range clusterNames {
		update.Resources[Key{Cluster, name}], update.Resources[Key{Endpoints, name}] = nil, nil
	}
	add := func(r *Resource) {
		update.Resources[r.Key] = r
		version := r.Version
		if r.Kind == Table {
			version = r.hosts[0].version
		}
		w.flaws[version] = flaws[w.editions[r.Key]]
	}
	for _, name := range tableNames {
		update.Resources[Key{Table, name}] = nil
	}
	for name, clusters := range w.routes {
		add(table(name, w.editions[Key{Table, name}], clusters...))
		for _, name := range clusters {
			if edition := w.editions[Key{Cluster, name}]; edition == 2 {
				add(staticCluster(name, edition))
			} else {
				add(cluster(name, edition))
				add(endpoints(name, w.editions[Key{Endpoints, name}]))
			}
		}
	}
	w.server.store.Publish(update)
}

func (w *world) publishListeners() {
	var all []*listenerv3.Listener
	for _, name := range w.listening {
		edition := w.editions[Key{Listener, name}]
		all = append(all, listener(name, edition))
		w.flaws[Encode(listener(name, edition)).Version] = flaws[edition]
	}
	w.server.store.Publish(Update{Listeners: listeners(all...)})
}

func (w *world) resubscribe(t *rapid.T) {
	kind := rapid.SampledFrom([]Kind{Endpoints, Table}).Draw(t, "kind")
	if names := sets.List(w.envoy.watched[kind]); len(names) > 0 {
		w.envoy.resubscribe(kind, rapid.SampledFrom(names).Draw(t, "name"))
	}
}

func (w *world) reconnect() {
	if w.stream != nil {
		w.server.disconnect(w.stream)
	}
	w.responses, w.doomed = nil, nil
	w.stream = w.server.connect(w.gateway, w.envoy.delta, func(r response) error {
		if r.kind == Cluster && w.doomed == nil && !w.envoy.delta {
			repeatable := slices.DeleteFunc(slices.Clone(r.resources), func(r *Resource) bool { return w.flawOf(r) != sound })
			w.doomed = sets.KeySet(w.envoy.held[Cluster]).Delete(namesOf(repeatable)...)
		}
		w.responses = append(w.responses, r)
		return nil
	})
	w.envoy.reconnect()
}

func (w *world) advance() {
	if err := w.stream.advance(); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wait() {
	w.elapsed += 2 * w.server.removalDelay
	w.stream.removeDueClusters(time.Now().Add(w.elapsed))
	w.advance()
}

func (w *world) wake() bool {
	select {
	case <-w.stream.inbox.wake:
		w.advance()
		return true
	default:
		return false
	}
}

func (w *world) deliverRequest() bool {
	if len(w.envoy.outbox) == 0 {
		return false
	}
	req := w.envoy.outbox[0]
	w.envoy.outbox = w.envoy.outbox[1:]
	w.t.Logf("-> %+v", req)
	w.stream.receive(req)
	w.advance()
	return true
}

func (w *world) deliverResponse() bool {
	if len(w.responses) == 0 {
		return false
	}
	r := w.responses[0]
	w.responses = w.responses[1:]
	w.t.Logf("<- %s %s: %v, removing %v", r.kind, r.nonce, namesOf(r.resources), r.removals)
	w.envoy.receive(r)

	clusters := w.envoy.held[Cluster]
	for name := range w.doomed {
		if clusters[name] == nil {
			w.doomed.Delete(name)
			w.lost.Insert(name)
		}
	}
	w.lost = w.lost.Difference(sets.KeySet(clusters))
	for _, table := range w.envoy.held[Table] {
		for name := range table.clusters() {
			if clusters[name] == nil && !w.lost.Has(name) {
				w.t.Fatalf("table %s routes to cluster %s, which the gateway lacks", table.Name, name)
			}
		}
	}
	return true
}

// exchange reports whether both sides fell silent within some turns.
func (w *world) exchange(turns int) bool {
	for range turns {
		if woke, asked, answered := w.wake(), w.deliverRequest(), w.deliverResponse(); !woke && !asked && !answered {
			return true
		}
	}
	return false
}

func (w *world) settle() {
	for range 3 {
		if !w.exchange(500) {
			w.t.Fatal("the exchange never ends")
		}
		w.wait()
	}
}

func (w *world) checkCurrent() {
	for kind := range kindCount {
		want, got := w.server.store.List(kind, w.gateway.ScopedRoutes), w.envoy.held[kind]
		if len(got) != len(want) || slices.ContainsFunc(want, func(r *Resource) bool { return !r.sameAs(got[r.Name]) }) {
			w.t.Fatalf("%s: the gateway's %v are not the current %v", kind, slices.Sorted(maps.Keys(got)), namesOf(want))
		}
	}
	if !w.server.store.Gateways()[0].InSync {
		w.t.Fatalf("the gateway is current but not in sync; its rejections are %v", w.stream.inbox.rejections)
	}
}
