package serving

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/node"
	"github.com/kourier/kourier/test/rig"
	"github.com/kourier/kourier/test/serving/echo"
)

type (
	request     = rig.Request
	settings    = map[string]string
	annotations = map[string]string
)

// serving is one test's view of Serving: a namespace, and a Kourier of its own. Its methods fail the test on errors.
type serving struct {
	*rig.Installation
	// gateways has one of each layout, by the layout's name.
	gateways map[string]*rig.Gateway

	t            *testing.T
	node         *node.Node
	arrivalsFile string
	monopolized  bool
}

// shareServing is for a test that runs beside others. The settings are config-kourier's.
func shareServing(t *testing.T, kourier settings) *serving {
	t.Helper()
	t.Parallel()
	return start(t, kourier, oldestEnvoyFor(kourier))
}

// monopolizeServing is for a test that disturbs what all share, such as the activators. It must not be made parallel.
func monopolizeServing(t *testing.T, kourier settings) *serving {
	t.Helper()
	return monopolizeServingWith(t, kourier, oldestEnvoyFor(kourier))
}

// monopolizeServingWith also chooses the Envoy of the inherited gateway.
func monopolizeServingWith(t *testing.T, kourier settings, inherited string) *serving {
	t.Helper()
	s := start(t, kourier, inherited)
	s.monopolized = true
	return s
}

// oldestEnvoyFor returns the oldest that is sent all that some settings ask for.
func oldestEnvoyFor(kourier settings) string {
	if kourier[proxyErrorsKey] == "true" {
		return rig.Envoy137
	}
	return rig.Envoy136
}

func start(t *testing.T, kourier settings, inherited string) *serving {
	t.Helper()
	n, err := installServing()
	fixture.NoError(t, err)
	s := &serving{
		Installation: cluster.Install(t, rig.Options{Settings: kourier, Empty: true}), gateways: map[string]*rig.Gateway{},
		t: t, node: n, arrivalsFile: filepath.Join(t.TempDir(), "arrivals"),
	}
	fixture.NoError(t, os.WriteFile(s.arrivalsFile, nil, 0o600))
	s.Controller = s.StartController()
	for name, layout := range rig.LayoutsWith(inherited) {
		s.gateways[name] = s.LaunchGateway(rig.GatewayOptions{Layout: &layout})
	}
	for _, g := range s.gateways {
		g.AwaitHealthy()
		g.SetReady(true)
	}
	t.Cleanup(s.deleteAll)
	n.ReportTo(t, servingNamespace, string(s.Namespace))
	s.awaitServing()
	return s
}

func (s *serving) requireMonopoly() {
	s.t.Helper()
	if !s.monopolized {
		s.t.Fatal("this would disturb other tests: start with monopolizeServing")
	}
}

// onEachGateway runs a subtest for each layout, one after the other.
func (s *serving) onEachGateway(check func(t *testing.T, g gateway)) {
	for _, name := range slices.Sorted(maps.Keys(s.gateways)) {
		s.t.Run(name, func(t *testing.T) {
			g := s.gateways[name]
			check(t, gateway{Client: rig.NewClient(t, g.IP), layout: name, Stat: g.Stat, SecondHops: g.SecondHops})
		})
	}
}

// gateway is one of the gateways, with a client that fails the subtest rather than its parent.
type gateway struct {
	*rig.Client
	layout     string
	Stat       func(pattern string) int
	SecondHops func() int
}

// echo sends a request that must succeed, and returns it as the application saw it.
func (g gateway) echo(r request) echo.Echo { return echoOf(g.Expect(r, http.StatusOK)) }

// echoOf is empty if something other than the application answered.
func echoOf(resp rig.Response) (seen echo.Echo) {
	_ = json.Unmarshal([]byte(resp.Body), &seen)
	return seen
}

// arrivals returns how often a request with the ID in its echo.Order has reached an application.
func (s *serving) arrivals(id string) int { return fixture.Must(echo.Arrivals(s.arrivalsFile, id)) }

// loadOn sends POSTs, which Go's client never retries, to each host on each gateway. None may fail.
func (s *serving) loadOn(hosts ...string) *rig.Load {
	s.t.Helper()
	return rig.StartLoad(s.t, 4, 20*time.Millisecond, func() error {
		for layout, g := range s.gateways {
			for _, host := range hosts {
				if err := g.Try(request{Host: host, Method: http.MethodPost, Body: "load"}).Is(http.StatusOK); err != nil {
					return fmt.Errorf("%s on the %s gateway: %w", host, layout, err)
				}
			}
		}
		return nil
	})
}
