package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/test/fixture"
)

const partialKind = `"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata`

func partialObject(name string, version int) string {
	return fmt.Sprintf(`{%s", "metadata": {"name": %q, "resourceVersion": "%d"}}`, partialKind, name, version)
}

// isBehind asks about a mirror at version 9, with one object of version 5. The server is at version 20.
func isBehind(t *testing.T, restOfList string, watch func(w http.ResponseWriter, m *mirror)) bool {
	t.Helper()
	m := &mirror{version: "9", contact: &contact{current: true}, objects: map[types.NamespacedName]metav1.Object{{Name: "a"}: &metav1.ObjectMeta{ResourceVersion: "5"}}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			watch(w, m)
			return
		}
		fixture.Equal(t, "the list may come from a stale cache", r.URL.Query().Has("resourceVersion"), false)
		_, _ = fmt.Fprintf(w, `{%sList", "metadata": {"resourceVersion": "20"%s}`, partialKind, restOfList)
	}))
	defer server.Close()
	client := &rest.Config{Host: server.URL}
	m.selection = configMapNamed(kubernetes.NewForConfigOrDie(client), "ns", "any")
	b := backlogs{names: metadata.NewForConfigOrDie(client), mirrors: map[source.Watch]*mirror{source.KourierConfig: m}}
	return len(b.await(t.Context())) > 0
}

func TestAShortListShowsABacklog(t *testing.T) {
	t.Parallel()
	for name, items := range map[string]string{
		"no change": partialObject("a", 5), "an edit": partialObject("a", 15), "a deletion": "", "a replacement": partialObject("b", 15),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture.Equal(t, "behind", isBehind(t, `}, "items": [`+items+"]", nil), name != "no change")
		})
	}
}

func TestAWatchShowsTheBacklogOfALongList(t *testing.T) {
	t.Parallel()
	send := func(text string) func(http.ResponseWriter, *mirror) {
		return func(w http.ResponseWriter, _ *mirror) { _, _ = fmt.Fprint(w, text) }
	}
	event := func(version int) string { return `{"type": "MODIFIED", "object": ` + partialObject("a", version) + "}" }
	lastItsTime := func(w http.ResponseWriter, _ *mirror) {
		_ = http.NewResponseController(w).Flush()
		time.Sleep(shortestWatch)
	}
	for name, c := range map[string]struct {
		watch  func(http.ResponseWriter, *mirror)
		behind bool
	}{
		"no event in between":      {lastItsTime, false},
		"only a later event":       {send(event(21)), false},
		"an event that is late":    {func(w http.ResponseWriter, m *mirror) { send(event(20))(w, m); m.UpdateResourceVersion("20") }, false},
		"an event that is stuck":   {send(event(20)), true},
		"a watch that ends early":  {send(""), true},
		"a watch that is refused":  {send(tooOld), true},
		"a watch that is cut late": {func(w http.ResponseWriter, m *mirror) { lastItsTime(w, m); panic(http.ErrAbortHandler) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture.Equal(t, "behind", isBehind(t, `, "continue": "more"}`, c.watch), c.behind)
		})
	}
}
