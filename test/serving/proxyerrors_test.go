package serving

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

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
			becomes(t, "the proxy's report", func() string {
				return g.Expect(request{Host: s.Host(svc.Name), Method: http.MethodPost}, http.StatusBadGateway).Body
			}, "dial tcp "+address+": connect: connection refused\n")
		})
	}

	must(s.t, s.node.KillContainer(pod, applicationContainer, fixture.Patience))
	expectRefusal(fmt.Sprint("127.0.0.1:", applicationPort))
	must(s.t, s.node.KillPod(pod, fixture.Patience))
	expectRefusal(fmt.Sprint(pod.Status.PodIP, ":", queueProxyPort))
}
