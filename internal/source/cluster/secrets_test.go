package cluster

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kourier/kourier/test/fixture"
)

type failureCounter struct {
	Sink
	failed, unreadable int
}

func (c *failureCounter) SecretReadFailed(types.NamespacedName, error) { c.failed++ }
func (c *failureCounter) SecretUnreadable(types.NamespacedName, error) { c.unreadable++ }

// failingServer answers 500, except to /readyz while it is ready. It has no socket, so it runs on synctest's clock.
type failingServer struct{ ready bool }

func (s *failingServer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.URL.Path != "/readyz" || !s.ready {
		w.WriteHeader(http.StatusInternalServerError)
	}
	return w.Result(), nil
}

func TestNeitherAnOutageNorABlipIsBlamedOnASecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, sink, name := &failingServer{}, &failureCounter{}, types.NamespacedName{Namespace: "ns", Name: "tls"}
		f := &secretFollower{
			client: kubernetes.NewForConfigOrDie(&rest.Config{Host: "127.0.0.1", Transport: server, QPS: -1}),
			sink:   sink, followed: map[types.NamespacedName]failureRun{name: {}},
		}
		for _, step := range []struct {
			what        string
			ready       bool
			apart       time.Duration
			reads, want int
		}{
			{"a blip", true, shortestFault / 20, 10, 0},
			{"an outage", false, shortestFault, 10, 0},
			{"too few failures", true, shortestFault, readAttempts - 1, 0},
			{"a lasting fault", true, 0, 1, 1},
		} {
			server.ready, sink.failed = step.ready, 0
			for range step.reads {
				time.Sleep(step.apart)
				fixture.Equal(t, "the read is tried again", f.read(t.Context(), name) != nil, true)
			}
			fixture.Equal(t, "failed reads in "+step.what, sink.failed, step.reads)
			fixture.Equal(t, "verdicts after "+step.what, sink.unreadable, step.want)
		}
	})
}
