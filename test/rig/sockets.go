package rig

import (
	"fmt"
	"os"
	"strings"

	"github.com/kourier/kourier/test/fixture"
)

// Connection is one end of a TCP connection over IPv4, as the kernel lists it.
type Connection struct {
	LocalPort, RemotePort uint16
	// Queued is the bytes that wait in the kernel, in both directions.
	Queued    int
	Keepalive bool
}

// Connections lists the established ones on the process's host.
func (p *Process) Connections() (all []Connection) {
	const established, keepaliveTimer = 1, 2
	for line := range strings.Lines(string(fixture.Must(os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", p.Pid))))) {
		var c Connection
		var slot, address, state, unsent, unread, timer int
		_, err := fmt.Sscanf(line, "%d: %x:%x %x:%x %x %x:%x %x:", &slot, &address, &c.LocalPort, &address, &c.RemotePort, &state, &unsent, &unread, &timer)
		if err == nil && state == established {
			c.Queued, c.Keepalive = unsent+unread, timer == keepaliveTimer
			all = append(all, c)
		}
	}
	return all
}

// QueuedBytes is what the kernel keeps for the connections of the process's host.
func (p *Process) QueuedBytes() (total int) {
	for _, c := range p.Connections() {
		total += c.Queued
	}
	return total
}
