package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/source"
)

// A watch cannot say how far behind it is, and a pause in its events proves nothing: a throttled process or a lost packet
// makes one in the middle of a backlog. So the API server is asked for its latest version of each kind. That may be
// of an object that we do not select, which no event of ours would ever reach. So a second, short watch shows whether
// any event lies between the mirror's version and that one.

const (
	// backlogTimeout is how long a mirror has to catch up.
	backlogTimeout = 3 * time.Second
	// backlogInterval is how often one that is behind is looked at.
	backlogInterval = 50 * time.Millisecond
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

func (b *backlogs) follow(mirrors map[source.Watch]*mirror) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mirrors = mirrors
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
	kind := b.names.Resource(m.client.APIVersion().WithResource(m.resource))
	// Version 0 and one name make this a single lookup in the server's cache, which also feeds the watches. Any name will do.
	latest, err := kind.Namespace(cmp.Or(m.namespace, metav1.NamespaceDefault)).List(ctx, metav1.ListOptions{
		ResourceVersion: "0", FieldSelector: "metadata.name=kourier",
	})
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, backlogInterval, true, func(ctx context.Context) (bool, error) {
		passed := m.passedOn()
		if order, err := resourceversion.CompareResourceVersion(passed, latest.ResourceVersion); err != nil || order >= 0 {
			return true, err
		}
		next, found, err := firstEvent(ctx, kind.Namespace(m.namespace), metav1.ListOptions{
			ResourceVersion: passed, FieldSelector: m.fields, LabelSelector: m.labels,
		})
		if !found {
			return true, err
		}
		order, err := resourceversion.CompareResourceVersion(next, latest.ResourceVersion)
		return order > 0, err
	})
}

// firstEvent returns the version of a watch's first event. There is none if the server ends the watch, on time, without one.
func firstEvent(ctx context.Context, objects metadata.ResourceInterface, options metav1.ListOptions) (version string, found bool, err error) {
	options.TimeoutSeconds = ptr.To(int64(shortestWatch.Seconds()))
	begun := time.Now()
	events, err := objects.Watch(ctx, options)
	if err != nil {
		return "", false, err
	}
	defer events.Stop()
	event, open := <-events.ResultChan()
	switch {
	case !open && time.Since(begun) < shortestWatch:
		return "", false, errors.New("the watch was cut")
	case !open:
		return "", false, ctx.Err()
	case event.Type == watch.Error:
		return "", false, apierrors.FromObject(event.Object)
	default:
		return event.Object.(metav1.Object).GetResourceVersion(), true, nil
	}
}
