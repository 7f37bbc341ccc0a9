package files

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kourier/kourier/test/fixture"
)

// probedApp counts the tries of each path, and fails those that start with /down. It keeps
// no connection open, so that it can be probed on synctest's clock.
type probedApp struct {
	port  uint16
	mu    sync.Mutex
	tries map[string]int
}

func newProbedApp(t *testing.T) *probedApp {
	app := &probedApp{tries: map[string]int{}}
	app.port = fixture.Serve(t, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		app.mu.Lock()
		defer app.mu.Unlock()
		app.tries[r.URL.Path]++
		w.Header().Set("Connection", "close")
		if strings.HasPrefix(r.URL.Path, "/down") {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})).Address.Port()
	return app
}

// servedPorts lists the port of each endpoint that the gate lets through.
func servedPorts(gate *endpointGate) (ports []uint16) {
	for _, object := range gate.filter() {
		if slice, ok := object.Object.(*discoveryv1.EndpointSlice); ok {
			ports = append(ports, slices.Repeat([]uint16{uint16(*slice.Ports[0].Port)}, len(slice.Endpoints))...)
		}
	}
	return ports
}

func TestOldEndpointsStayUntilTheNewOnesHaveAVerdict(t *testing.T) {
	old, next := newProbedApp(t), newProbedApp(t)
	for name, c := range map[string]struct {
		probe         string
		atOnce, later []uint16
	}{
		"up":                {"httpGet: {}", []uint16{next.port}, []uint16{next.port}},
		"down":              {"httpGet: {path: /down}", nil, nil},
		"slow to turn up":   {"{httpGet: {}, periodSeconds: 2, successThreshold: 3}", []uint16{old.port}, []uint16{next.port}},
		"slow to turn down": {"{httpGet: {path: /down}, initialDelaySeconds: 4}", []uint16{old.port}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate := newEndpointGate(zap.NewNop().Sugar())
				defer gate.close()
				serves := func(when string, want []uint16) {
					if got := servedPorts(gate); !slices.Equal(got, want) {
						t.Errorf("%s the ports are %d, want %d", when, got, want)
					}
				}
				gate.load(t.Context(), mustDecode(t, probedBackend("httpGet: {}", old.port)))
				serves("at first", []uint16{old.port})
				for range 2 {
					gate.load(t.Context(), mustDecode(t, probedBackend(c.probe, next.port)))
					serves("after a save", c.atOnce)
				}
				time.Sleep(5 * time.Second)
				serves("later", c.later)
				fixture.Equal(t, "the endpoints still probed", len(gate.byKey), 1)
			})
		})
	}
}

func TestEndpointsThatAreDownShareABudget(t *testing.T) {
	const seconds = 2
	for _, c := range []struct{ down, fewestEach int }{{8, seconds * 20}, {50, seconds * 4}} {
		app := newProbedApp(t)
		text := probedBackend("httpGet: {path: /up}", app.port)
		for i := range c.down {
			backend := probedBackend(fmt.Sprintf("httpGet: {path: /down%d}", i), app.port)
			text += "---\n" + strings.ReplaceAll(backend, "name: a", fmt.Sprint("name: a", i))
		}
		synctest.Test(t, func(t *testing.T) {
			gate := newEndpointGate(zap.NewNop().Sugar())
			defer gate.close()
			gate.load(t.Context(), mustDecode(t, text))
			time.Sleep(seconds*time.Second + ms)
		})

		fixture.Equal(t, "the tries of the endpoint that is up", app.tries["/up"], 1+seconds)
		total := 0
		for i := range c.down {
			tries := app.tries[fmt.Sprint("/down", i)]
			total += tries
			if tries < c.fewestEach {
				t.Errorf("of %d endpoints, one had %d tries, want at least %d", c.down, tries, c.fewestEach)
			}
		}
		if limit := c.down + (1+seconds*20)*turnsPerRound; total > limit {
			t.Errorf("%d endpoints had %d tries, want at most %d", c.down, total, limit)
		}
	}
}

func TestAnEndpointIsAnnouncedOnlyOnceItsSaveIsServed(t *testing.T) {
	app := newProbedApp(t)
	untried := strings.ReplaceAll(probedBackend("{httpGet: {}, initialDelaySeconds: 3600}", app.port), "name: a", "name: b")
	_, sink := follow(t, probedBackend("httpGet: {}", app.port)+"---\n"+untried)
	sink.awaitLog(t, fmt.Sprintf("Service default/a now uses endpoint 127.0.0.1:%d", app.port))
	sink.mu.Lock()
	defer sink.mu.Unlock()
	fixture.Equal(t, "it is handed on by then", slices.Contains(slices.Collect(maps.Values(sink.gists)), "[127.0.0.1]"), true)
}
