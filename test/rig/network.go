package rig

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/kourier/kourier/test/fixture"
)

// NodeIP is the test process's address, as hosts see it.
const NodeIP = "10.0.0.1"

// The test process answers for every address in these ranges.
const (
	localIPs   = "10.244.0.0/16"
	clusterIPs = "10.96.0.0/16"
)

// Network is a bridge, the hosts on it, and the addresses that the test process answers for.
type Network struct {
	DNS
	bridge       netlink.Link
	hosts, local atomic.Uint32

	mu sync.RWMutex
	// byAddress has the hosts that are not closed.
	byAddress map[netip.Addr]*Host
}

func startNetwork() (*Network, error) {
	n := &Network{
		bridge:    &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bridge", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}},
		byAddress: map[netip.Addr]*Host{},
	}
	resolver := filepath.Join(Scratch(), "resolv.conf")
	loopback := fixture.Must(netlink.LinkByName("lo"))
	return n, inTurn(
		// Without this one, the mounts after it would spread to the machine's own namespace.
		func() error { return syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "") },
		func() error {
			return syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, "")
		},
		func() error { return os.WriteFile(resolver, []byte("nameserver "+NodeIP+"\n"), 0o644) },
		func() error { return syscall.Mount(resolver, "/etc/resolv.conf", "", syscall.MS_BIND, "") },
		func() error { return netlink.LinkSetUp(loopback) },
		func() error { return answerFor(localIPs, loopback) },
		func() error { return answerFor(clusterIPs, loopback) },
		func() error { return netlink.LinkAdd(n.bridge) },
		func() error { return netlink.AddrAdd(n.bridge, fixture.Must(netlink.ParseAddr(NodeIP+"/16"))) },
		func() error { return netlink.LinkSetUp(n.bridge) },
		n.start,
	)
}

func answerFor(addresses string, loopback netlink.Link) error {
	return netlink.RouteAdd(&netlink.Route{
		LinkIndex: loopback.Attrs().Index, Dst: fixture.Must(netlink.ParseIPNet(addresses)),
		Type: syscall.RTN_LOCAL, Table: syscall.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
	})
}

// NewAddress returns an unused address on which the test process can listen, as a pod or a Service.
func (n *Network) NewAddress() netip.Addr {
	i := n.local.Add(1)
	return netip.AddrFrom4([4]byte{10, 244, byte(i >> 8), byte(i)})
}

// DialAs connects to a target from a client's own address, as kube-proxy does for a cluster IP.
// A client that is on no host connects from the test's namespace.
func (n *Network) DialAs(client netip.Addr, target string) (net.Conn, error) {
	n.mu.RLock()
	host := n.byAddress[client]
	n.mu.RUnlock()
	return host.Dial(context.Background(), "tcp", target)
}
