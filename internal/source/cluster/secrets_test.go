package cluster

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kourier/kourier/test/fixture"
)

type unreadableCounter struct {
	Sink
	count int
}

func (c *unreadableCounter) SecretUnreadable(types.NamespacedName, error) { c.count++ }

func TestAnOutageIsNotBlamedOnASecret(t *testing.T) {
	var ready atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" || !ready.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	sink, name := &unreadableCounter{}, types.NamespacedName{Namespace: "ns", Name: "tls"}
	f := &secretFollower{client: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), sink: sink, followed: map[types.NamespacedName]int{name: 0}}
	for _, step := range []struct {
		ready       bool
		reads, want int
	}{{true, readAttempts - 1, 0}, {false, 10, 0}, {true, readAttempts - 1, 0}, {true, 1, 1}} {
		ready.Store(step.ready)
		for range step.reads {
			fixture.Equal(t, "the read is tried again", f.read(t.Context(), name) != nil, true)
		}
		fixture.Equal(t, "reports", sink.count, step.want)
	}
}
