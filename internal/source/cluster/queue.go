package cluster

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
)

const (
	workers        = 16
	requestTimeout = 30 * time.Second
)

// queue holds the names of objects that need a request to the API server.
type queue struct {
	workqueue.TypedRateLimitingInterface[types.NamespacedName]
	log *zap.SugaredLogger
}

func newQueue(log *zap.SugaredLogger) queue {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](50*time.Millisecond, 5*time.Second)
	return queue{workqueue.NewTypedRateLimitingQueue(backOff), log}
}

// work handles names until the context ends. It retries a failure, and logs only the first of a series.
func (q queue) work(ctx context.Context, failure string, handle func(context.Context, types.NamespacedName) error) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, closed := q.Get(); !closed; name, closed = q.Get() {
				attempt, cancel := context.WithTimeout(ctx, requestTimeout)
				if err := handle(attempt, name); err == nil || ctx.Err() != nil {
					q.Forget(name)
				} else {
					if q.NumRequeues(name) == 0 {
						q.log.Warnw(failure, "object", name.String(), "error", err)
					}
					q.AddRateLimited(name)
				}
				cancel()
				q.Done(name)
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	running.Wait()
}
