package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestLeaderDiesAndGatewayRolls(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		_, pod := hello(in)
		leader, old := in.Controller, in.Gateway
		standby := in.StartController()
		in.StartGateway()
		rig.AwaitSync(2, leader, standby)
		fixture.Equal(t, "the standby leads", standby.Leads(), false)

		arrived, release := make(chan struct{}), make(chan struct{})
		in.Expose("slow", in.NewPod(t, func(http.ResponseWriter, *http.Request) { close(arrived); <-release }).IP)
		in.Serve(in.Route("slow", in.To("slow")))
		written, probes := versions(t, in, "new"), pod.Probes.Load()
		service := rig.NewClient(t, in.PublicIP)
		load := rig.StartLoad(t, 4, 5*time.Millisecond, func() error {
			return service.Try(request{Port: 80, Host: in.Host("hello"), Method: http.MethodPost}).Is(http.StatusOK)
		})

		leader.End(syscall.SIGKILL)
		in.Revision("new")
		in.Serve(in.Route("new", in.To("new")))

		var running sync.WaitGroup
		running.Go(func() {
			fixture.Equal(t, "the running request", old.Try(request{Host: in.Host("slow")}).Is(http.StatusOK), nil)
		})
		<-arrived
		in.StartGateway()
		hook := old.StartStopHook(1)
		fixture.Becomes(t, "the draining gateway is healthy", func() bool { return old.Healthy() == nil }, false)
		old.SetReady(false)
		fixture.Becomes(t, "the hook has twice found a request running", func() bool {
			before := old.Stat(`admin\.downstream_rq_total`)
			load.AwaitMore(600)
			return old.Stat(`admin\.downstream_rq_total`) > before+2
		}, true)
		close(release)
		running.Wait()
		<-hook.Exited
		old.Stop()

		load.Stop()
		fixture.Equal(t, "resource versions", versions(t, in, "new"), written)
		fixture.Equal(t, "probes", pod.Probes.Load(), probes)
	})
}

func TestStatsPortOnlyReads(t *testing.T) {
	t.Parallel()
	g := cluster.Install(t, rig.Options{}).Gateway
	for _, path := range []string{"/stats", "/stats/prometheus", "/ready"} {
		g.Expect(request{Port: rig.Stats, Path: path}, http.StatusOK)
	}
	for _, path := range []string{"/drain_listeners", "/healthcheck/fail", "/quitquitquit", "/config_dump", "/stats/../healthcheck/fail", "/stats/recentlookups/enable"} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			g.Expect(request{Port: rig.Stats, Path: path, Method: method}, http.StatusNotFound)
		}
	}
	fixture.NoError(t, g.Healthy())
}

func TestOlderEnvoyOnOurBootstrap(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Layout: rig.Layout{Envoy: rig.Envoy136}})
	hello(in)
	reloads := in.Gateway.Stat(`config_reload$`)
	in.Controller.Restart()
	rig.AwaitSync(1, in.Controller)
	in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusOK)
	fixture.Equal(t, "reloads", in.Gateway.Stat(`config_reload$`), reloads)
}

func TestSecondInstallation(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, first *rig.Installation) {
		second := cluster.Install(t, rig.Options{Env: []string{"SYSTEM_NAMESPACE=" + string(first.System)}})
		hello(first)
		hello(second)
		first.Gateway.Expect(request{Host: second.Host("hello")}, http.StatusNotFound)
		second.Gateway.Expect(request{Host: first.Host("hello")}, http.StatusNotFound)

		leases, err := cluster.Kube.CoordinationV1().Leases(string(first.System)).List(t.Context(), metav1.ListOptions{})
		fixture.NoError(t, err)
		fixture.Equal(t, "leases in the shared namespace", len(leases.Items), 2)
		fixture.Equal(t, "their duration, from config-leader-election", fmt.Sprint(*leases.Items[0].Spec.LeaseDurationSeconds), "6")
	})
}
