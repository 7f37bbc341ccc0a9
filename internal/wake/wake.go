// Package wake tells a goroutine that there is work for it.
package wake

// Signal is received from by one goroutine. Any number of sends before it looks count as one.
type Signal chan struct{}

// New returns a signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
