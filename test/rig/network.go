package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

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
}

func startNetwork() (*Network, error) {
	n := &Network{bridge: &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bridge", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}}}
	resolver := filepath.Join(Scratch(), "resolv.conf")
	loopback := fixture.Must(netlink.LinkByName("lo"))
	return n, errors.Join(
		syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""),
		syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""),
		os.WriteFile(resolver, []byte("nameserver "+NodeIP+"\n"), 0o644),
		syscall.Mount(resolver, "/etc/resolv.conf", "", syscall.MS_BIND, ""),
		netlink.LinkSetUp(loopback),
		answerFor(localIPs, loopback),
		answerFor(clusterIPs, loopback),
		netlink.LinkAdd(n.bridge),
		netlink.AddrAdd(n.bridge, fixture.Must(netlink.ParseAddr(NodeIP+"/16"))),
		netlink.LinkSetUp(n.bridge),
		n.start(),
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

// Host is a network namespace on the bridge, so that its programs can use their fixed ports.
type Host struct {
	IP        netip.Addr
	namespace netns.NsHandle
}

// NewHost adds a host.
func (n *Network) NewHost() (*Host, error) {
	i := n.hosts.Add(1) + 1
	h := &Host{IP: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}
	if err := onThread(func() (err error) { h.namespace, err = netns.New(); return err }); err != nil {
		return nil, err
	}
	outer := &netlink.Veth{
		LinkAttrs: netlink.NewLinkAttrs(),
		PeerName:  "eth0", PeerNamespace: netlink.NsFd(h.namespace),
	}
	outer.Name, outer.MasterIndex = fmt.Sprint("host", i), n.bridge.Attrs().Index
	if err := errors.Join(netlink.LinkAdd(outer), netlink.LinkSetUp(outer)); err != nil {
		return nil, err
	}
	return h, h.Do(func() error {
		inner := fixture.Must(netlink.LinkByName("eth0"))
		return errors.Join(
			netlink.LinkSetUp(fixture.Must(netlink.LinkByName("lo"))),
			netlink.AddrAdd(inner, fixture.Must(netlink.ParseAddr(h.IP.String()+"/16"))),
			netlink.LinkSetUp(inner),
			netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(NodeIP)}),
		)
	})
}

// Do runs work on the host: the sockets and processes that it makes stay there. A nil host is the test's own.
func (h *Host) Do(work func() error) error {
	if h == nil {
		return work()
	}
	return onThread(func() error {
		if err := netns.Set(h.namespace); err != nil {
			return err
		}
		return work()
	})
}

// Dial connects from the host to an IP address, such as its own loopback.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.Do(func() (err error) {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens one of the host's ports, until the test ends.
func (h *Host) Listen(tb testing.TB, port uint16) (listener net.Listener) {
	tb.Helper()
	fixture.NoError(tb, h.Do(func() (err error) { listener, err = net.Listen("tcp", h.At(port)); return err }))
	tb.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Vanish takes the host's address away, so that packets for it are lost with no reset, as when a node fails.
func (h *Host) Vanish() error {
	return h.Do(func() error {
		return netlink.AddrDel(fixture.Must(netlink.LinkByName("eth0")), fixture.Must(netlink.ParseAddr(h.IP.String()+"/16")))
	})
}

// At returns the address of one of the host's ports.
func (h *Host) At(port uint16) string { return netip.AddrPortFrom(h.IP, port).String() }

// onThread lends work a thread whose network namespace it may change.
func onThread(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(work(), netns.Set(home))
}
