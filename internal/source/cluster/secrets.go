package cluster

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// secretFollower reads the Secrets that are referred to. One watch, of metadata and with no cache,
// says when to read one again, so other Secrets cost nothing however large they are.
type secretFollower struct {
	client kubernetes.Interface
	names  metadata.ResourceInterface
	sink   Sink
	reads  queue
	// listFailed belongs to the watching goroutine.
	listFailed bool

	mu       sync.Mutex
	followed sets.Set[types.NamespacedName]
}

func newSecretFollower(client kubernetes.Interface, names metadata.Interface, sink Sink, log *zap.SugaredLogger) *secretFollower {
	return &secretFollower{
		client:   client,
		names:    names.Resource(corev1.SchemeGroupVersion.WithResource("secrets")),
		sink:     sink,
		reads:    newQueue(log),
		followed: sets.New[types.NamespacedName](),
	}
}

// FollowSecret implements controller.Source.
func (f *secretFollower) FollowSecret(name types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followed.Insert(name)
	f.reads.Add(name)
}

// ForgetSecret implements controller.Source.
func (f *secretFollower) ForgetSecret(name types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followed.Delete(name)
}

func (f *secretFollower) follows(name types.NamespacedName) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.followed.Has(name)
}

func (f *secretFollower) run(ctx context.Context) {
	var watching sync.WaitGroup
	watching.Go(func() { wait.UntilWithContext(ctx, f.watch, time.Second) })
	f.reads.work(ctx, "Cannot read a Secret, and keeping its last value", f.read)
	watching.Wait()
}

// watch returns when it has lost its place.
func (f *secretFollower) watch(ctx context.Context) {
	now, err := f.names.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil && !f.listFailed && ctx.Err() == nil {
		f.reads.log.Warnw("Cannot list Secrets, and will see no renewal until that works", "error", err)
	}
	f.listFailed = err != nil
	if f.listFailed {
		return
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: f.names.Watch})
	if err != nil {
		f.reads.log.Warnw("Cannot watch Secrets", "error", err)
		return
	}
	defer watcher.Stop()

	f.mu.Lock()
	for name := range f.followed {
		f.reads.Add(name) // It may have changed while nothing watched.
	}
	f.mu.Unlock()
	for event := range watcher.ResultChan() {
		if object, ok := event.Object.(*metav1.PartialObjectMetadata); ok && f.follows(nameOf(object)) {
			f.reads.Add(nameOf(object))
		}
	}
}

func (f *secretFollower) read(ctx context.Context, name types.NamespacedName) error {
	if !f.follows(name) {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	// The client would refuse such a name for ever, and the first snapshot would wait for it.
	if len(validation.IsDNS1123Label(name.Namespace))+len(validation.IsDNS1123Subdomain(name.Name)) > 0 {
		f.sink.Delete(secret)
		return nil
	}
	stored, err := f.client.CoreV1().Secrets(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		f.sink.Delete(secret)
	case err != nil:
		return err
	default:
		secret.Data, secret.ResourceVersion = stored.Data, stored.ResourceVersion
		f.sink.Set(secret)
	}
	return nil
}
