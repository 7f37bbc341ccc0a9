package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const rangesKey = "xds-allow-source-ranges"

// awaitNamed waits until the log, status and the metric name a stranger, and give the cure.
func awaitNamed(t *testing.T, c *rig.Controller, address string) {
	t.Helper()
	c.AwaitLog(t, fmt.Sprintf(`refused xDS","address":%q`, address))
	contains(t, c.Log(), "mutual TLS", rangesKey)
	contains(t, fixture.Must(c.Kourier("status")), "The client at "+address+" was refused", "mutual TLS", rangesKey)
	fixture.Equal(t, "the metric", c.Metric("kourier_xds_strangers", fmt.Sprintf("address=%q", address)), 1)
}

func TestAStrangerGetsNothingAndChangesNothing(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		certificate, stranger, c := serveOverTLS(t, in, "app"), in.NewHost(t), in.Controller
		ask := func() *rig.KeyStream {
			return fixture.Must(stranger.AskForKey(t.Context(), in.XDSAddress(), string(in.Namespace)+"/app"))
		}
		// A tenant can write a slice with any label, but not in the gateways' namespace.
		in.Apply(in.Slice(config.LocalService, stranger.IP))

		refused := ask()
		refused.Reject()
		_, err := refused.Next()
		fixture.Equal(t, "the stranger's answer", status.Code(err), codes.PermissionDenied)
		contains(t, fmt.Sprint(err), rangesKey)
		awaitNamed(t, c, stranger.IP.String())
		fixture.Equal(t, "rejections", c.Metric("kourier_xds_rejections_total", ""), 0)
		fixture.Equal(t, "gateways", len(c.Status().Gateways), 1)
		fixture.NoError(t, presents(in.Gateway, rig.PublicTLS, in.Host("app"), certificate))

		// The same client is served for just as long as it is a gateway's pod, or in a listed range.
		for _, way := range []struct{ admit, expel func() }{
			{func() { in.List(stranger.IP) }, func() { in.Unlist(stranger.IP) }},
			{func() { in.Configure(settings{rangesKey: stranger.IP.String()}) }, func() { in.Configure(nil) }},
		} {
			way.admit()
			admitted := ask()
			fixture.Equal(t, "it gets the key", fixture.Must(admitted.Next()), true)
			fixture.Equal(t, "strangers", len(c.Status().Strangers), 0)
			way.expel()
			_, err = admitted.Next()
			fixture.Equal(t, "the end of its stream", status.Code(err), codes.PermissionDenied)
		}
	})
}

func TestANewGatewayIsServedAsSoonAsItIsListed(t *testing.T) {
	onBothLayouts(t, rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		c, g := in.StartController(), in.LaunchGateway(rig.GatewayOptions{Unlisted: true})
		fixture.Becomes(t, "its streams", func() int { return streams(g) }, 1)
		fixture.Equal(t, "gateways before it is listed", len(c.Status().Gateways), 0)
		in.List(g.IP)
		g.AwaitHealthy()
		fixture.Equal(t, "its streams, a second of which would have waited for Envoy's back-off", streams(g), 1)
		fixture.Equal(t, "strangers", len(c.Status().Strangers), 0)
	})
}

func TestDeletingTheGatewaysServiceCutsNoGatewayOff(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		in.Delete(in.GatewayNamespace.Slice(config.LocalService))
		moveTo(t, in, "hello", "hello-1")
		in.Gateway.Relaunch()
		in.Gateway.Await(request{Host: in.Host("hello")}, http.StatusOK)
	})
}

func TestASwapThroughARelayThatHidesAddresses(t *testing.T) {
	onBothLayouts(t, rig.Options{Empty: true, HiddenGateways: true}, func(t *testing.T, in *rig.Installation) {
		pod, ing := in.Revision("app-1"), in.Route("app", in.To("app-1"))
		in.Apply(ing)
		stopUpstream := serveAsUpstream(t, in, pod.IP)
		g := in.StartGateway()
		load := loadOn(t, in.Host("app"), g)
		routedBy := func() string {
			return g.Expect(request{Host: in.Host("app"), Close: true}, http.StatusOK).Header.Get("By")
		}

		c := in.StartController()
		stopUpstream()
		awaitNamed(t, c, rig.NodeIP)
		fixture.Equal(t, "who routes", routedBy(), "upstream")
		// KourierGatewaysUnserved compares these two.
		fixture.Equal(t, "ready gateways", c.Metric("kourier_ready_gateways", ""), 1)
		fixture.Equal(t, "connected gateways", c.Metric("kourier_gateways", ""), 0)

		in.Configure(settings{rangesKey: rig.NodeIP + "/32"})
		fixture.Becomes(t, "who routes", routedBy, "")
		in.AwaitReady(ing)
		load.Stop()
		fixture.Equal(t, "connected gateways", c.Metric("kourier_gateways", ""), 1)
		fixture.Equal(t, "strangers", c.Metric("kourier_xds_strangers", ""), 0)
	})
}
