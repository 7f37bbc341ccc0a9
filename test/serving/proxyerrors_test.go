package serving

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
	"github.com/kourier/kourier/test/serving/echo"
)

const proxyErrorsKey = "retry-on-knative-proxy-errors"

// Knative's proxies turn a failed connection into a 502, and the retry setting alone retries no status.
func TestProxiesReportFailedDials(t *testing.T) {
	s := shareServing(t, settings{retryKey: "true"})
	s.expectDialErrors(service{Name: "plain"}, 8012)
	s.expectDialErrors(service{Name: "multiplexed", H2C: true}, 8013)
}

// expectDialErrors kills a Service's application and then the rest of its only pod, and checks what a client sees of each.
// The crashes go unnoticed for longer than any wait, so that the checks race with nothing.
func (s *serving) expectDialErrors(svc service, queueProxyPort int) {
	s.t.Helper()
	pod := s.deploySteady(svc, 1, throughActivators)[0]
	expectRefusal := func(address string) {
		s.onEachGateway(func(t *testing.T, g gateway) {
			// A connection from before the crash may fail in another way first.
			fixture.Becomes(t, "the proxy's report", func() string {
				return g.Expect(request{Host: s.Host(svc.Name), Method: http.MethodPost}, http.StatusBadGateway).Body
			}, "dial tcp "+address+": connect: connection refused\n")
		})
	}

	fixture.NoError(s.t, s.node.KillContainer(pod, applicationContainer, fixture.Patience))
	expectRefusal(fmt.Sprint("127.0.0.1:", applicationPort))
	fixture.NoError(s.t, s.node.KillPod(pod, fixture.Patience))
	expectRefusal(fmt.Sprint(pod.Status.PodIP, ":", queueProxyPort))
}

// victim is a Service of two pods, and the way in which one of them crashes.
type victim struct {
	service
	way  approach
	kill func(*corev1.Pod) crash
	// counter is the cluster's statistic which shows that the gateway met the crash.
	counter string
}

const (
	anyRetries = "upstream_rq_retry"
	// Only a retry after a proxy's 502 takes its wait from a header.
	retriesOf502 = "upstream_rq_retry_backoff_ratelimited"
)

func TestBothKeysHideEveryCrash(t *testing.T) {
	s := monopolizeServing(t, settings{retryKey: "true", proxyErrorsKey: "true"})
	s.expectNoLoss(
		victim{service{Name: "pod"}, direct, s.killPod, anyRetries},
		victim{service{Name: "app"}, direct, s.killApplication, retriesOf502},
		victim{service{Name: "buffered-pod"}, throughActivators, s.killPod, retriesOf502},
		victim{service{Name: "h2c-buffered-pod", H2C: true}, throughActivators, s.killPod, retriesOf502},
		victim{service{Name: "h2c-buffered-app", H2C: true}, throughActivators, s.killApplication, retriesOf502},
	)
	s.expectNoLoss(victim{service{Name: "activator"}, throughActivators, func(*corev1.Pod) crash { return s.killActivator() }, anyRetries})
}

// expectNoLoss deploys the victims, and crashes them all at once under load.
func (s *serving) expectNoLoss(victims ...victim) {
	s.t.Helper()
	doomed := map[string]*corev1.Pod{}
	for _, v := range victims {
		doomed[v.Name] = s.deploySteady(v.service, 2, v.way)[0]
	}
	// A load for each Service and gateway, so that a request which waits for its retry holds up no other's.
	loads := map[[2]string]*rig.Load{}
	for _, v := range victims {
		for layout, g := range s.gateways {
			loads[[2]string{v.Name, layout}] = rig.StartLoad(s.t, 16, 100*time.Millisecond, func() error {
				if err := g.Try(request{Host: s.Host(v.Name), Method: http.MethodPost, Body: "load"}).Is(http.StatusOK); err != nil {
					return fmt.Errorf("%s on the %s gateway: %w", v.Name, layout, err)
				}
				return nil
			})
		}
	}
	var crashes []crash
	for _, v := range victims {
		crashes = append(crashes, v.kill(doomed[v.Name]))
	}
	for _, c := range crashes {
		c.awaitNoticed()
	}
	for _, v := range victims {
		for layout, g := range s.gateways {
			retries := g.Stat(`^cluster\.` + string(s.Namespace) + "/" + v.Name + `-00001.*\.` + v.counter + "$")
			s.t.Logf("%s on the %s gateway: %d retries", v.Name, layout, retries)
			if retries == 0 {
				s.t.Errorf("the %s gateway has no %s for %s, so the crash tested nothing", layout, v.counter, v.Name)
			}
			loads[[2]string{v.Name, layout}].Stop()
		}
	}
}

func TestBothKeysRetryOnlyFailedConnections(t *testing.T) {
	s := shareServing(t, settings{retryKey: "true", proxyErrorsKey: "true"})
	s.deploySteady(service{Name: "plain"}, 1, throughActivators)
	s.deploySteady(service{Name: "multiplexed", H2C: true}, 1, direct)
	s.deploySteady(service{Name: "careful", Annotations: annotations{"kourier.knative.dev/retry-non-idempotent-requests": "false"}}, 1, throughActivators)
	asHTTPError := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}}

	s.onEachGateway(func(t *testing.T, g gateway) {
		expect := func(name string, order echo.Order, status, arrivals int) rig.Response {
			order.ID = fmt.Sprint(g.layout, " ", name, " ", order.Status)
			resp := g.Expect(request{Host: s.Host(name), Method: http.MethodPost, Body: "order", Headers: order.Headers()}, status)
			fixture.Equal(t, "arrivals of "+order.ID, s.arrivals(order.ID), arrivals)
			return resp
		}
		for _, name := range []string{"plain", "multiplexed"} {
			for _, status := range []int{http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable} {
				own := echo.Order{Status: status, Header: asHTTPError, Body: "dial tcp 10.96.4.4:5432: connect: connection refused\n"}
				fixture.Equal(t, "body", expect(name, own, status, 1).Body, own.Body)
			}
			expect(name, echo.Order{Reset: true, Times: 1}, http.StatusOK, 2)
		}
		expect("careful", echo.Order{Reset: true, Times: 1}, http.StatusBadGateway, 1)
	})
}
