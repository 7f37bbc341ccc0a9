package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/kourier/kourier/internal/source"
)

// A watch cannot say how far behind it is, and a pause in its events proves nothing: a throttled process or a lost packet
// makes one in the middle of a backlog. So the objects are listed, consistently, since the API server's cache may be behind too.
//
// A short list is compared with the mirror. Of a long one, only its version is of use. That is the whole cluster's, which no
// event of a quiet kind would ever reach, so a second, short watch shows whether any event lies between the mirror's version and it.
// That watch comes from the cache, and so does a consistent list since Kubernetes 1.31, once the cache has caught up.

const (
	// backlogTimeout is how long a mirror has to catch up.
	backlogTimeout = 3 * time.Second
	// backlogInterval is how often one that is behind is looked at.
	backlogInterval = 50 * time.Millisecond
	// shortList is how many objects are worth comparing.
	shortList = 500
	// shortestWatch is the least that the API server can be asked for.
	shortestWatch = time.Second
)

// backlogs waits for the events that are on their way to the mirrors.
type backlogs struct {
	names metadata.Interface

	// mu is held through a round of waiting, so that a hundred gateways that connect at once share two rounds.
	mu      sync.Mutex
	mirrors map[source.Watch]*mirror
	// begun and behind are of the last round.
	begun  time.Time
	behind []source.Watch
}

func (b *backlogs) follow(mirrors map[source.Watch]*mirror) (unfollow func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.Copy(b.mirrors, mirrors)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		maps.DeleteFunc(b.mirrors, func(watch source.Watch, m *mirror) bool { return mirrors[watch] == m })
	}
}

// await returns when each mirror has passed on all that happened before the call, or is among those that it returns.
func (b *backlogs) await(ctx context.Context) (behind []source.Watch) {
	called := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.begun.After(called) {
		return b.behind
	}
	b.begun = time.Now()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), backlogTimeout) // Others share the result.
	defer cancel()
	var waiting sync.WaitGroup
	late := make(chan source.Watch, len(b.mirrors))
	for watch, m := range b.mirrors {
		waiting.Go(func() {
			if !m.contact.isCurrent() || b.awaitMirror(ctx, m) != nil {
				late <- watch
			}
		})
	}
	waiting.Wait()
	close(late)
	for watch := range late {
		behind = append(behind, watch)
	}
	b.behind = behind
	return behind
}

func (b *backlogs) awaitMirror(ctx context.Context, m *mirror) error {
	latest, err := b.names.Resource(m.client.APIVersion().WithResource(m.resource)).Namespace(m.namespace).
		List(ctx, metav1.ListOptions{FieldSelector: m.fields, LabelSelector: m.labels, Limit: shortList})
	if m.isUndefined(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, backlogInterval, true, func(ctx context.Context) (bool, error) {
		passed := m.passedOn()
		if passed == "" { // Its CRD has only just come.
			return false, nil
		}
		if order, err := resourceversion.CompareResourceVersion(passed, latest.ResourceVersion); err != nil || order >= 0 {
			return true, err
		}
		if latest.Continue == "" {
			return m.holdsExactly(latest.Items), nil
		}
		next, err := m.versionAfter(ctx, passed)
		if next == "" {
			return true, err
		}
		order, err := resourceversion.CompareResourceVersion(next, latest.ResourceVersion)
		return order > 0, err
	})
}

// versionAfter returns that of the first event after a version. It is empty if the server ends a watch, on time, without any.
// It reads the stream itself, since client-go's watch ends in the same way when its connection is cut.
func (s selection) versionAfter(ctx context.Context, version string) (string, error) {
	begun := time.Now()
	stream, err := s.client.Get().Namespace(s.namespace).Resource(s.resource).SetHeader("Accept", "application/json").VersionedParams(&metav1.ListOptions{
		Watch: true, ResourceVersion: version, FieldSelector: s.fields, LabelSelector: s.labels, TimeoutSeconds: new(int64(shortestWatch.Seconds())),
	}, metav1.ParameterCodec).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	var event struct {
		Type   watch.EventType              `json:"type"`
		Object metav1.PartialObjectMetadata `json:"object"`
	}
	switch err := json.NewDecoder(stream).Decode(&event); {
	case errors.Is(err, io.EOF) && time.Since(begun) >= shortestWatch:
		return "", nil
	case err != nil:
		return "", err
	case event.Type == watch.Error:
		return "", errors.New("the server refuses the watch")
	default:
		return event.Object.ResourceVersion, nil
	}
}
