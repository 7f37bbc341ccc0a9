package cluster

import (
	"context"
	"os"
	"time"

	"github.com/kourier/kourier/internal/source"
)

// When the packets to the API server vanish, no watch ends or fails. They all just fall silent, as in a quiet cluster.

// answerTimeout is how long Refresh waits for the API server to show that it is there.
const answerTimeout = 2 * time.Second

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
func (s *Source) Refresh(ctx context.Context, withBacklog bool) (inTouch bool, behind []source.Watch) {
	if !s.answers(ctx) {
		return false, nil
	}
	if withBacklog {
		behind = s.backlogs.await(ctx)
	}
	s.readAllUnlessWatched()
	return true, behind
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
