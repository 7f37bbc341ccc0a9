package serving

import (
	"net/http"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/serving/echo"
)

const retryKey = "retry-on-upstream-transient-failures"

func TestRetriesHideADeadPeer(t *testing.T) {
	s := monopolizeServing(t, settings{retryKey: "true"})
	s.deploySteady(service{Name: "buffered"}, 1, throughActivators)
	pods := s.deploySteady(service{Name: "direct"}, 2, direct)

	survive := func(name string, kill func() crash) {
		retries := `^cluster\.` + string(s.Namespace) + "/" + name + `-00001\.upstream_rq_retry$`
		before := map[string]int{}
		for layout, g := range s.gateways {
			before[layout] = g.Stat(retries)
		}
		load := s.loadOn(s.Host(name))
		kill().awaitNoticed()
		load.Stop()
		for layout, g := range s.gateways {
			if g.Stat(retries) == before[layout] {
				t.Errorf("the %s gateway retried nothing for %s, so the crash tested nothing", layout, name)
			}
		}
	}
	survive("direct", func() crash { return s.killPod(pods[0]) })
	survive("buffered", s.killActivator)
}

// The gateway's peer is never the application, so it learns of the application's faults only as a 502.
func TestApplicationFaultsWithoutRetries(t *testing.T) {
	s := shareServing(t, nil)
	pods := s.deploySteady(service{Name: "hello"}, 2, direct)
	post := func(order echo.Order) request {
		return request{Host: s.Host("hello"), Method: http.MethodPost, Body: "order", Headers: order.Headers()}
	}

	s.onEachGateway(func(t *testing.T, g gateway) {
		refusal := echo.Order{ID: g.layout + " refusal", Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"7"}}, Body: "closed"}
		resp := g.Expect(post(refusal), refusal.Status)
		fixture.Equal(t, "body", resp.Body, refusal.Body)
		fixture.Equal(t, "Retry-After", resp.Header.Get("Retry-After"), "7")
		fixture.Equal(t, "arrivals of a refused request", s.arrivals(refusal.ID), 1)

		reset := echo.Order{ID: g.layout + " reset", Reset: true, Times: 1}
		g.Expect(post(reset), http.StatusBadGateway)
		fixture.Equal(t, "arrivals of a reset request", s.arrivals(reset.ID), 1)
		g.Expect(post(reset), http.StatusOK)
		fixture.Equal(t, "arrivals after a second try", s.arrivals(reset.ID), 2)
	})

	s.killApplication(pods[0]).awaitNoticed()
	s.onEachGateway(func(t *testing.T, g gateway) {
		for range 10 {
			fixture.Equal(t, "pod", g.echo(request{Host: s.Host("hello")}).Pod.String(), pods[1].Status.PodIP)
		}
	})
}
