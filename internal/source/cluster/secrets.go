package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/kourier/kourier/internal/source"
)

const (
	// readTimeout is short, so that a start with a Secret that hangs is over before the liveness probe gives up.
	readTimeout = 10 * time.Second
	// readAttempts is how many reads in a row must fail, while the API server is ready, for the Secret to be at fault.
	readAttempts = 3
	// shortestFault is how long those failures must last too, or a blip at a start would take certificates from gateways.
	shortestFault = 5 * time.Second
)

// secretFollower reads the Secrets that are referred to. One watch, of metadata and with no cache,
// says when to read one again, so other Secrets cost nothing however large they are.
type secretFollower struct {
	client  kubernetes.Interface
	names   metadata.ResourceInterface
	sink    Sink
	reads   queue
	contact *contact

	mu sync.Mutex
	// followed has each Secret's latest failures.
	followed map[types.NamespacedName]failureRun
}

// failureRun is the reads of one Secret that have failed in a row.
type failureRun struct {
	count int
	since time.Time
}

func newSecretFollower(client kubernetes.Interface, names metadata.Interface, sink Sink, log *zap.SugaredLogger) *secretFollower {
	return &secretFollower{
		client:   client,
		names:    names.Resource(corev1.SchemeGroupVersion.WithResource("secrets")),
		sink:     sink,
		reads:    newQueue(log),
		contact:  contactOf(source.Secrets, sink),
		followed: map[types.NamespacedName]failureRun{},
	}
}

// FollowSecret implements controller.Source.
func (f *secretFollower) FollowSecret(name types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followed[name] = failureRun{}
	f.reads.Add(name)
}

// ForgetSecret implements controller.Source.
func (f *secretFollower) ForgetSecret(name types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.followed, name)
}

func (f *secretFollower) follows(name types.NamespacedName) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, followed := f.followed[name]
	return followed
}

func (f *secretFollower) run(ctx context.Context) {
	var watching sync.WaitGroup
	watching.Go(func() { wait.UntilWithContext(ctx, f.watch, time.Second) })
	f.reads.work(ctx, "Cannot read a Secret, and keeping its last value if it has one", f.read)
	watching.Wait()
}

// watch returns when it has lost its place.
func (f *secretFollower) watch(ctx context.Context) {
	now, err := f.names.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		f.failed(ctx, err)
		return
	}
	// Any of them may have changed while nothing watched.
	catchUp := sync.OnceFunc(f.readAll)
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := f.names.Watch(ctx, options)
			if err != nil {
				f.failed(ctx, err)
				return nil, err
			}
			catchUp()
			return f.contact.track(events), nil
		},
	})
	if err != nil {
		f.failed(ctx, err)
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if object, ok := event.Object.(*metav1.PartialObjectMetadata); ok && f.follows(nameOf(object)) {
			f.readAgain(nameOf(object))
		}
	}
}

func (f *secretFollower) failed(ctx context.Context, cause error) {
	if ctx.Err() == nil {
		f.contact.failed(cause)
	}
}

func (f *secretFollower) readAllUnlessWatched() {
	if !f.contact.isCurrent() {
		f.readAll()
	}
}

func (f *secretFollower) readAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readAgain(slices.Collect(maps.Keys(f.followed))...)
}

func (f *secretFollower) readAgain(names ...types.NamespacedName) {
	f.sink.SecretsOutdated(names...)
	for _, name := range names {
		f.reads.Add(name)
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
	attempt, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stored, err := f.client.CoreV1().Secrets(name.Namespace).Get(attempt, name.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		f.sink.Delete(secret)
	case err != nil:
		f.sink.SecretReadFailed(name, err)
		// In an outage every read fails, and a replica that started without certificates would take them from its gateways.
		failures := f.countFailure(name, apierrors.IsForbidden(err) || f.serverIsReady(ctx))
		if failures.count >= readAttempts && time.Since(failures.since) >= shortestFault {
			f.sink.SecretUnreadable(name, err)
		}
		return err
	default:
		secret.Data, secret.UID, secret.ResourceVersion = stored.Data, stored.UID, stored.ResourceVersion
		f.sink.Set(secret)
	}
	f.countFailure(name, false)
	return nil
}

// serverIsReady asks the check that covers etcd and the encryption of Secrets, and that every account may read.
func (f *secretFollower) serverIsReady(ctx context.Context) bool {
	return f.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
}

// countFailure returns the Secret's run of failures, which ends unless this read was one.
func (f *secretFollower) countFailure(name types.NamespacedName, failure bool) failureRun {
	f.mu.Lock()
	defer f.mu.Unlock()
	run, followed := f.followed[name]
	switch {
	case !followed:
		return run
	case !failure:
		run = failureRun{}
	case run.count == 0:
		run = failureRun{count: 1, since: time.Now()}
	default:
		run.count++
	}
	f.followed[name] = run
	return run
}
