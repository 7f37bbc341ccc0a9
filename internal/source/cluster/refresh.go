package cluster

import (
	"context"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// When the packets to the API server vanish, no watch ends or fails. They all just fall silent, as in a quiet cluster.

const (
	// answerTimeout is how long Refresh waits for the API server, and then for the end of a backlog.
	answerTimeout = 2 * time.Second
	// shortestLull is the gap between two events after which the watches are taken to have no backlog.
	shortestLull = 50 * time.Millisecond
)

// NoticeSilenceSooner has client-go ping a silent connection, and drop it, within 7 s and not its usual 45.
// Variables are the only way to say so, and it reads them as each client is made. The operator's own values win.
func NoticeSilenceSooner() error {
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "2", "HTTP2_PING_TIMEOUT_SECONDS": "5"} {
		if os.Getenv(name) == "" {
			if err := os.Setenv(name, seconds); err != nil {
				return err
			}
		}
	}
	return nil
}

// Refresh implements controller.Source.
func (s *Source) Refresh(ctx context.Context, withBacklog bool) (inTouch bool) {
	asked := time.Now()
	if !s.answers(ctx) {
		return false
	}
	if withBacklog {
		// An answer that was slow may have waited behind events, or for the network to return.
		s.awaitLull(ctx, max(shortestLull, time.Since(asked)))
	}
	s.readAllUnlessWatched()
	return true
}

// answers asks the API server on the connection that the watches share. Any status will do. A busy server does not
// queue this path, and etcd is left out, so that load alone does not put every replica in doubt.
func (s *Source) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	status := 0
	s.kube.Discovery().RESTClient().Get().AbsPath("/healthz").Param("exclude", "etcd").MaxRetries(0).Do(ctx).StatusCode(&status)
	return status != 0
}

// awaitLull returns when no event has come for a while. A watch cannot say how far behind it is, but a backlog comes
// without a pause. A cluster that is never quiet costs a reconnecting gateway the whole timeout, and no more.
func (s *Source) awaitLull(ctx context.Context, lull time.Duration) {
	last := s.changes.Load()
	_ = wait.PollUntilContextTimeout(ctx, lull, answerTimeout, false, func(context.Context) (bool, error) {
		before := last
		last = s.changes.Load()
		return last == before, nil
	})
}
