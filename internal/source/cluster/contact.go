package cluster

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// probation is how long a watch that resumes after a break must last to count. The server may yet say that it is too old.
const probation = 200 * time.Millisecond

// contact follows whether one watch is up to date. At first it is not.
type contact struct {
	// lost is called with each failed request's error, and with nil when a watch ends, as all do every few minutes.
	lost     func(cause error)
	regained func()

	mu sync.Mutex
	// doubtFrom is when a new watch begins to need probation. It is zero until one has ended or failed.
	doubtFrom time.Time
	// current means that regained was called last.
	current bool
}

func (c *contact) isCurrent() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// failed takes the error of a list, or of the start of a watch.
func (c *contact) failed(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.doubtFrom, c.current = time.Now(), false
	c.lost(cause)
}

// undefined counts a kind as up to date while it has no CRD, and so no objects.
func (c *contact) undefined() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.current {
		c.current = true
		c.regained()
	}
}

// track counts a watch at once if it is the first, or follows straight on from one that worked, and else after probation.
func (c *contact) track(events watch.Interface) watch.Interface {
	w := &trackedWatch{Interface: events, contact: c}
	c.mu.Lock()
	trusted := c.doubtFrom.IsZero() || time.Now().Before(c.doubtFrom)
	c.mu.Unlock()
	if trusted {
		w.pass()
	} else {
		time.AfterFunc(probation, w.pass)
	}
	return w
}

// trackedWatch tells its contact when it ends. The contact's mutex guards its fields.
type trackedWatch struct {
	watch.Interface
	contact *contact
	passed  time.Time
	stopped bool
}

func (w *trackedWatch) pass() {
	w.contact.mu.Lock()
	defer w.contact.mu.Unlock()
	if !w.stopped {
		w.passed, w.contact.current = time.Now(), true
		w.contact.regained()
	}
}

func (w *trackedWatch) Stop() {
	w.Interface.Stop()
	w.contact.mu.Lock()
	defer w.contact.mu.Unlock()
	if !w.stopped && !w.passed.IsZero() {
		w.contact.doubtFrom, w.contact.current = time.Now(), false
		if time.Since(w.passed) >= probation {
			w.contact.doubtFrom = time.Now().Add(probation)
		}
		w.contact.lost(nil)
	}
	w.stopped = true
}
