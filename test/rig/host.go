package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/kourier/kourier/test/fixture"
)

// Host is a network namespace on the bridge, so that its programs can use their fixed ports.
type Host struct {
	IP      netip.Addr
	network *Network
	link    netlink.Link

	// mu keeps the namespace from being closed, and its descriptor reused, as a thread enters it.
	mu        sync.RWMutex
	namespace netns.NsHandle
}

// NewHost adds a host until the test ends.
func (n *Network) NewHost(tb testing.TB) *Host {
	tb.Helper()
	h, err := n.AddHost()
	fixture.NoError(tb, err)
	tb.Cleanup(func() { fixture.NoError(tb, h.Close()) })
	return h
}

// AddHost adds a host that the caller must close. Hundreds that all went with the process would stall the kernel.
func (n *Network) AddHost() (*Host, error) {
	i := n.hosts.Add(1) + 1
	h := &Host{IP: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), network: n}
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
	h.link = outer
	n.mu.Lock()
	n.byAddress[h.IP] = h
	n.mu.Unlock()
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

// Close takes the host off the bridge. Its namespace ends with its last process and socket.
func (h *Host) Close() error {
	h.network.mu.Lock()
	delete(h.network.byAddress, h.IP)
	h.network.mu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Join(netlink.LinkDel(h.link), h.namespace.Close())
}

// Do runs work on the host: the sockets and processes that it makes stay there. A nil host is the test's own.
func (h *Host) Do(work func() error) error {
	if h == nil {
		return work()
	}
	return onThread(func() error {
		h.mu.RLock()
		err := netns.Set(h.namespace)
		h.mu.RUnlock()
		if err != nil {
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
