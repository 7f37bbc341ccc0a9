// Package soak keeps two controllers and two gateways under load and churn while things break. All the while an outsider
// calls a guarded host, and asks for a private key.
package soak

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

var (
	duration = flag.Duration("duration", 0, "go on for at least this long, and until each right and watch has failed; at 0, only one of each does")
	seed     = flag.Uint64("seed", 1, "chooses the changes, and a long run's order of faults")
	cluster  *rig.Cluster
)

func TestMain(m *testing.M) { rig.Main(m, &cluster) }

// routes is how many Routes take the load.
const routes = 8

var settings = map[string]string{
	"retry-on-upstream-transient-failures": "true", "service-access-log-errors-only": "true",
	"policy-defaults": "- {selector: serving.knative.dev/service=" + guardedRoute + ", enforced: true, set: {allow-source-ranges: " + nobodyHere + "}}",
}

type soak struct {
	*rig.Installation
	*rand.Rand
	t           *testing.T
	load        *rig.Load
	controllers [2]*rig.Controller
	// Each controller reaches the API server through a proxy of its own.
	apis    [2]*rig.APIProxy
	rights  turns[rig.Right]
	watches turns[string]
	// One gateway is of each layout. A request holds its slot's lock, so none is sent to a gateway that is down.
	gateways [2]struct {
		sync.RWMutex
		*rig.Gateway
	}
	pods [3]*rig.Pod
	// routing is the pods' certificate for internal TLS.
	routing     *fixture.Certificate
	internalTLS bool
	// revisions has each Route's current one, and passing the Ingresses that will be deleted again.
	revisions [routes]string
	passing   []*v1alpha1.Ingress
	names     int
}

func TestSoak(t *testing.T) {
	s := &soak{t: t, Rand: rand.New(rand.NewPCG(*seed, 0)), Installation: cluster.Install(t, rig.Options{Empty: true, Settings: settings})}
	s.rights.all, s.watches.all = watchRightsFirst(s.Rights()), rig.Watches
	for i := range s.controllers {
		s.apis[i] = s.NewAPIProxy()
		s.controllers[i] = s.StartControllerBehind(s.apis[i])
	}
	s.routing = fixture.NewCertificate("routing CA").Issue("kn-routing")
	s.Apply(s.System.Secret("routing-serving-certs", s.routing))
	for i := range s.pods {
		s.pods[i] = s.newPod()
	}
	for i := range s.gateways {
		s.startGateway(i)
	}
	s.Apply(s.Secret("tls", fixture.NewCertificate(s.Host("*"))))
	for i := range routes {
		s.rollOut(i)
	}
	s.load = rig.StartLoad(t, 4, 10*time.Millisecond, s.request)
	outsider := s.startOutsider()

	faults := map[string]func(){
		"a controller is killed": s.killController, "the API server and etcd restart": s.restartAPI, "xDS stalls": s.stallXDS,
		"a gateway restarts": s.restartGateway, "a backend dies": s.killBackend,
		"a right is taken away": s.revokeRights, "a watch breaks": s.breakWatches, "internal TLS is switched": s.switchInternalTLS,
		"a controller is cut off": s.cutOffController, "config-kourier is replaced": s.replaceSettings,
	}
	names, counts := slices.Sorted(maps.Keys(faults)), map[string]int{}
	for started := time.Now(); len(counts) == 0 || time.Since(started) < *duration || !s.rights.done() || !s.watches.done(); {
		// The order of the names is the quickest: after the API server's restart, watches are slower to try again.
		if *duration > 0 {
			s.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		}
		for _, name := range names {
			t.Log(time.Now().Format("15:04:05.000"), name)
			faults[name]()
			counts[name]++
			if *duration > 0 { // Each fault makes changes of its own, which is enough for a short run.
				s.churn()
			}
		}
	}
	s.churn()
	s.load.Stop()
	outsider.stop()
	t.Logf("faults: %v; Ingresses and revisions made: %d", counts, s.names)

	rig.AwaitSync(len(s.gateways), s.controllers[:]...)
	for _, c := range s.controllers {
		fixture.Eventually(t, func() error {
			if status := c.Status(); status.Ingresses != routes+1+len(s.passing) || len(status.NotReady) > 0 {
				return fmt.Errorf("want %d Ingresses, all Ready: %+v", routes+1+len(s.passing), status)
			}
			return nil
		})
	}
	for i, revision := range s.revisions {
		s.expectEverywhere(route(i), revision)
	}
}

func route(i int) string { return fmt.Sprint("route", i) }

func (s *soak) request() error {
	return s.send(s.Host(route(rand.IntN(routes))), http.StatusOK)
}

// send calls a host through either gateway, by HTTP or HTTPS.
func (s *soak) send(host string, status int) error {
	i := rand.IntN(len(s.gateways))
	if !s.gateways[i].TryRLock() {
		i = 1 - i
		s.gateways[i].RLock()
	}
	defer s.gateways[i].RUnlock()
	r := rig.Request{Host: host, Port: []uint16{rig.Public, rig.PublicTLS}[rand.IntN(2)], Method: http.MethodPost, Body: "body"}
	if err := s.gateways[i].Try(r).Is(status); err != nil {
		return fmt.Errorf("%s on gateway %d: %w", host, i, err)
	}
	return nil
}

func (s *soak) newName() string {
	s.names++
	return fmt.Sprint("n", s.names)
}

func (s *soak) expose(revision string) {
	s.Expose(revision, s.pods[0].IP, s.pods[1].IP, s.pods[2].IP)
}

func (s *soak) expectEverywhere(name, revision string) {
	for _, g := range s.ReadyGateways() {
		if got := g.Expect(rig.Request{Host: s.Host(name)}, http.StatusOK).Echo().Header.Get("Knative-Serving-Revision"); got != revision {
			s.t.Errorf("%s is Ready with %s, but gateway %s sends it to %s", name, revision, g.IP, got)
		}
	}
}

// startRollOut returns the rest of it: the wait for Ready, and the end of the old revision.
func (s *soak) startRollOut(i int) (finish func()) {
	old, next := s.revisions[i], s.newName()
	s.revisions[i] = next
	s.expose(next)
	port := int32(80)
	if s.internalTLS {
		port = 443
	}
	ing := s.Route(route(i), s.Path("", next, port))
	ing.Spec.TLS = s.TLS("tls")
	s.Apply(ing)
	return func() {
		s.AwaitReady(s.Route(route(i)))
		if old != "" {
			s.Delete(s.Service(old), s.Slice(old))
		}
		s.expectEverywhere(route(i), next)
	}
}

func (s *soak) rollOut(i int) { s.startRollOut(i)() }

func (s *soak) churn() {
	for range 3 {
		s.rollOut(s.IntN(routes))
		name := s.newName()
		s.expose(name)
		s.passing = append(s.passing, s.Route(name, s.To(name)))
		s.Apply(s.passing[len(s.passing)-1])
		if len(s.passing) > 10 {
			gone := s.passing[0]
			s.Delete(gone, s.Service(gone.Name), s.Slice(gone.Name))
			s.passing = s.passing[1:]
		}
	}
}

func (s *soak) killController() {
	victim := s.controllers[s.IntN(len(s.controllers))]
	victim.End(syscall.SIGKILL)
	s.churn()
	victim.Restart()
}

func (s *soak) restartAPI() {
	finish := s.startRollOut(s.IntN(routes))
	for _, api := range s.apis {
		api.Close()
	}
	if err := s.RestartAPI(); err != nil {
		s.t.Fatal(err)
	}
	for _, api := range s.apis {
		api.Open()
	}
	finish()
}

func (s *soak) stallXDS() {
	resume := s.XDS.Stall(s.gateways[s.IntN(len(s.gateways))].IP)
	finish := s.startRollOut(s.IntN(routes))
	s.load.AwaitMore(1000)
	resume()
	finish()
}

func (s *soak) restartGateway() {
	i := s.IntN(len(s.gateways))
	slot := &s.gateways[i]
	slot.Lock()
	defer slot.Unlock()
	slot.Stop()
	finish := s.startRollOut(s.IntN(routes))
	s.Unlist(slot.IP)
	s.startGateway(i)
	finish()
}

func (s *soak) startGateway(i int) {
	g := s.LaunchGateway(rig.GatewayOptions{Layout: new(rig.Layouts()[[]string{"scoped", "swapped"}[i]])})
	g.AwaitHealthy()
	g.SetReady(true)
	s.gateways[i].Gateway = g
}

func (s *soak) newPod() *rig.Pod {
	pod := s.NewPod(s.t, nil)
	pod.ServeTLS(s.t, s.routing)
	return pod
}

// switchInternalTLS turns it on or off. Routes name the other port from their next rollout.
func (s *soak) switchInternalTLS() {
	s.internalTLS = !s.internalTLS
	s.Apply(s.System.ConfigMap("config-network", map[string]string{"system-internal-tls": map[bool]string{true: "Enabled", false: "Disabled"}[s.internalTLS]}))
	s.rollOut(s.IntN(routes))
	for _, g := range s.ReadyGateways() {
		for i := range routes {
			fixture.Becomes(s.t, "TLS to the pod", func() bool { return g.Try(rig.Request{Host: s.Host(route(i))}).Echo().TLSVersion != 0 }, s.internalTLS)
		}
	}
}

// killBackend leaves a dead pod in the slices for a while, as a node that has failed does.
func (s *soak) killBackend() {
	i := s.IntN(len(s.pods))
	s.pods[i].Kill()
	s.churn()
	s.pods[i] = s.newPod()
	for _, ing := range s.passing {
		s.expose(ing.Name)
	}
	for r, revision := range s.revisions {
		s.expose(revision)
		for _, g := range s.ReadyGateways() {
			s.awaitPod(g, route(r), s.pods[i].IP)
		}
	}
}

func (s *soak) awaitPod(g *rig.Gateway, name string, pod netip.Addr) {
	fixture.Eventually(s.t, func() error {
		if g.Try(rig.Request{Host: s.Host(name)}).Echo().Pod != pod {
			return fmt.Errorf("gateway %s does not use pod %s", g.IP, pod)
		}
		return nil
	})
}
