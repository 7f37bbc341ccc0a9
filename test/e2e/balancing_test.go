package e2e

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestLeastRequestSparesABusyPod(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		const requests = 300
		var held sync.WaitGroup
		var stuck atomic.Int32
		arrived, release := make(chan struct{}), make(chan struct{})
		quick := func(http.ResponseWriter, *http.Request) { arrived <- struct{}{} }
		busy := in.NewPod(t, func(w http.ResponseWriter, r *http.Request) { stuck.Add(1); quick(w, r); <-release })
		in.Expose("app-1", busy.IP, in.NewPod(t, quick).IP, in.NewPod(t, quick).IP)
		in.Serve(in.Route("turns", in.To("app-1")), annotate(in.Route("least", in.To("app-1")), settings{"load-balancing": " LEAST_REQUEST"}))
		in.Serve(mappingTo(in, "least.test", "least"))
		share := func(host string) int32 {
			for range requests {
				held.Go(func() { fixture.Equal(t, "the status", in.Gateway.Try(request{Host: host}).Status, http.StatusOK) })
				<-arrived
			}
			return stuck.Swap(0)
		}
		fixture.Equal(t, "in turns", share(in.Host("turns")), requests/3)
		// It gets a request when all three draws fall on it: about 11 times. The bound is eight standard deviations away.
		for _, host := range []string{in.Host("least"), "least.test"} {
			if got := share(host); got > 40 {
				t.Errorf("the busy pod got %d of %d requests for %s", got, requests, host)
			}
		}
		close(release)
		held.Wait()
	})
}

// A dead pod has no unfinished request, so it is the one that least-request prefers.
func TestLeastRequestLosesNothingToADeadPod(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{retrySwitch: "true"}}, func(t *testing.T, in *rig.Installation) {
		for name, living := range map[string]int{"two": 1, "three": 2} {
			doomed := in.NewPod(t, nil)
			slice := in.Slice(name, doomed.IP)
			for range living {
				slice.Endpoints = append(slice.Endpoints, in.Slice(name, in.NewPod(t, nil).IP).Endpoints...)
			}
			in.Apply(in.Service(name), slice)
			in.Serve(annotate(in.Route(name, in.To(name)), settings{"load-balancing": "least-request"}))
			load := rig.StartLoad(t, 64, time.Millisecond, func() error {
				return in.Gateway.Try(request{Host: in.Host(name), Method: http.MethodPost}).Is(http.StatusOK)
			})
			load.AwaitMore(200)
			doomed.Kill()
			load.AwaitMore(1000)
			load.Stop()
			fixture.Equal(t, "requests were retried", in.Gateway.Stat(name+`/.*least-request\.upstream_rq_retry$`) > 0, true)
		}
	})
}

func TestWebsocketsAndGRPCShareAService(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		pod := streamsPod(t)
		in.Apply(in.H2CService("a"), in.Slice("a", pod.IP), in.H2CService("b"), in.Slice("b", pod.IP))
		halves := in.Path("", "a", 81)
		halves.Splits = []v1alpha1.IngressBackendSplit{halves.Splits[0], in.Path("", "b", 81).Splits[0]}
		halves.Splits[0].Percent, halves.Splits[1].Percent = 50, 50
		in.Serve(in.Route("app", in.Path("", "a", 81)), annotate(in.Route("rich", halves), settings{
			"sticky-cookie": "c", "load-balancing": "least-request", "grpc-web": "true", retrySwitch: "true", "retry-non-idempotent-requests": "false", "timeout": "1m",
		}))
		twoHops := in.DomainMapping("hops.test", "app")
		twoHops.Spec.Rules[0].HTTP.Paths[0].Splits = []v1alpha1.IngressBackendSplit{in.Split("app", 50), in.Split("app", 50)}
		in.Serve(mappingTo(in, "app.test", "app"), twoHops)
		for _, host := range []string{in.Host("app"), in.Host("rich"), "app.test", "hops.test"} {
			openWebsocket(t, in, host, rig.Public)
			converse(t, in.Gateway, host)
			fixture.Equal(t, "other requests", in.Gateway.Expect(request{Host: host}, http.StatusOK).Echo().Proto, "HTTP/2.0")
		}
		openWebsocket(t, in, in.LocalHost("app"), rig.Local)

		in.Serve(annotate(in.Route("office", in.Path("", "a", 81)), settings{"allow-source-ranges": nobody}))
		in.Gateway.Expect(request{Host: in.Host("office"), Headers: headers{"Connection": "Upgrade", "Upgrade": "websocket"}}, http.StatusForbidden)
	})
}
