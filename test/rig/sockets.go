package rig

import (
	"syscall"

	"github.com/vishvananda/netlink"
)

// Connection is one end of a TCP connection over IPv4, as the kernel lists it.
type Connection struct {
	LocalPort, RemotePort uint16
	Keepalive             bool
}

func (h *Host) sockets() (all []*netlink.Socket) {
	_ = h.Do(func() (err error) { all, err = netlink.SocketDiagTCP(syscall.AF_INET); return err }) // A list that changes meanwhile is still of use.
	return all
}

// Connections lists the established ones on the host.
func (h *Host) Connections() (all []Connection) {
	const keepaliveTimer = 2
	for _, s := range h.sockets() {
		if s.State == netlink.TCP_ESTABLISHED {
			all = append(all, Connection{s.ID.SourcePort, s.ID.DestinationPort, s.Timer == keepaliveTimer})
		}
	}
	return all
}

// QueuedBytes is what the kernel keeps for the host's connections, in both directions, also for those that are closing.
func (h *Host) QueuedBytes() (total int) {
	for _, s := range h.sockets() {
		// During a handshake the kernel may report the difference between a sequence number and zero.
		if s.State != netlink.TCP_LISTEN && s.State != netlink.TCP_SYN_SENT && s.State != netlink.TCP_SYN_RECV {
			total += int(s.RQueue) + int(s.WQueue)
		}
	}
	return total
}
