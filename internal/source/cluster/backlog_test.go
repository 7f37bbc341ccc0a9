package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/test/fixture"
)

func TestOnlyTheServerCanSayThatThereIsNoBacklog(t *testing.T) {
	const kind = `"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata`
	event := func(version int) string {
		return fmt.Sprintf(`{"type": "MODIFIED", "object": {%s", "metadata": {"resourceVersion": "%d"}}}`, kind, version)
	}
	// The server's latest version is 20. The function answers each short watch.
	for name, c := range map[string]struct {
		passed string
		watch  func(m *mirror, count int32) string
		behind bool
	}{
		"at the latest version":  {"20", nil, false},
		"no event in between":    {"9", func(*mirror, int32) string { time.Sleep(shortestWatch); return "" }, false},
		"only a later event":     {"9", func(*mirror, int32) string { return event(21) }, false},
		"an event that is stuck": {"9", func(*mirror, int32) string { return event(20) }, true},
		"an event that is late": {"9", func(m *mirror, count int32) string {
			if count == 3 {
				m.UpdateResourceVersion("20")
			}
			return event(20)
		}, false},
		"a watch that is cut":     {"9", func(*mirror, int32) string { return "" }, true},
		"a watch that is refused": {"9", func(*mirror, int32) string { return tooOld }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := &mirror{version: c.passed, contact: &contact{current: true}}
			var watches atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				if r.URL.Query().Has("watch") {
					_, _ = fmt.Fprint(w, c.watch(m, watches.Add(1)))
				} else {
					_, _ = fmt.Fprintf(w, `{%sList", "metadata": {"resourceVersion": "20"}}`, kind)
				}
			}))
			defer server.Close()
			client := &rest.Config{Host: server.URL}
			m.selection = configMapNamed(kubernetes.NewForConfigOrDie(client), "ns", "any")
			b := backlogs{names: metadata.NewForConfigOrDie(client), mirrors: map[source.Watch]*mirror{source.KourierConfig: m}}
			fixture.Equal(t, "behind", len(b.await(t.Context())) > 0, c.behind)
		})
	}
}
