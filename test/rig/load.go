package rig

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
)

// longestLoad stops a load that its test has forgotten.
const longestLoad = time.Hour

// Load is steady traffic, of which no request may fail.
type Load struct {
	Sent, Failed atomic.Int64
	tb           testing.TB
	cancel       context.CancelFunc
	running      sync.WaitGroup
}

// StartLoad calls send from several goroutines, each at most once an interval, and returns when traffic flows.
func StartLoad(tb testing.TB, workers int, interval time.Duration, send func() error) *Load {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), longestLoad)
	l := &Load{tb: tb, cancel: cancel}
	for range workers {
		l.running.Go(func() {
			for pace := time.Tick(interval); ctx.Err() == nil; <-pace {
				if err := send(); err != nil && l.Failed.Add(1) <= 5 {
					tb.Errorf("at %s a request failed: %v", time.Now().Format("15:04:05.000"), err)
				}
				l.Sent.Add(1)
			}
		})
	}
	tb.Cleanup(func() { cancel(); l.running.Wait() })
	l.AwaitMore(workers)
	return l
}

// AwaitMore waits for so many further requests.
func (l *Load) AwaitMore(requests int) {
	l.tb.Helper()
	goal := l.Sent.Load() + int64(requests)
	fixture.Eventually(l.tb, func() error {
		if l.Sent.Load() < goal {
			return context.DeadlineExceeded
		}
		return nil
	})
}

// Stop lets some last requests through, and ends the load.
func (l *Load) Stop() {
	l.tb.Helper()
	l.AwaitMore(50)
	l.cancel()
	l.running.Wait()
	l.tb.Logf("%d of %d requests failed", l.Failed.Load(), l.Sent.Load())
}
