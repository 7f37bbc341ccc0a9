package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kourier/kourier/test/fixture"
)

// The rig's API server is too old to send a list as a watch, so this one does.
func TestMirrorFollowsAListSentAsAWatch(t *testing.T) {
	events := make(chan string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case event := <-events:
				_, _ = fmt.Fprintln(w, event)
				if event == tooOld {
					return
				}
			case <-r.Context().Done():
				return
			}
		}
	}))
	t.Cleanup(server.Close)

	heard := make(chan string, 100)
	var parts atomic.Int32
	m := &mirror{
		listing:   func() { parts.Add(1) },
		selection: configMapNamed(kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), "ns", "any"),
		contact:   &contact{lost: func(error) { heard <- "current false" }, regained: func() { heard <- "current true" }},
		change: func(deleted, set []metav1.Object) {
			for _, o := range deleted {
				heard <- "remove " + o.GetName()
			}
			for _, o := range set {
				heard <- fmt.Sprint("set ", o.GetName(), o.GetAnnotations())
			}
		},
	}
	var running sync.WaitGroup
	running.Go(func() { m.run(t.Context()) })
	t.Cleanup(running.Wait)

	for _, step := range []struct{ send, want []string }{
		{[]string{added("a", 1), listEnds}, []string{"set amap[]", "current true"}},
		{[]string{added("b", 2)}, []string{"set bmap[]"}},
		{[]string{tooOld}, []string{"current false"}},
		{[]string{added("a", 1), added("c", 3), listEnds}, []string{"remove b", "set cmap[]", "current true"}},
	} {
		for _, event := range step.send {
			events <- event
		}
		fixture.Eventually(t, func() error {
			if len(heard) < len(step.want) {
				return fmt.Errorf("waiting for %q", step.want)
			}
			return nil
		})
		for _, want := range step.want {
			if got := <-heard; got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
	fixture.Equal(t, "the listed objects that counted as progress", parts.Load(), 3)
}

const (
	tooOld   = `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}`
	listEnds = `{"type": "BOOKMARK", "object": {"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": {"resourceVersion": "9", "annotations": {"k8s.io/initial-events-end": "true"}}}}`
)

func added(name string, version int) string {
	return fmt.Sprintf(`{"type": "ADDED", "object": {"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": {"namespace": "ns", "name": %q, "resourceVersion": "%d", "annotations": {"unread": "text"}}}}`, name, version)
}
