package rig

import (
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// DNS is the rig's only name server. It never answers for names under .slow.
type DNS struct {
	mu      sync.Mutex
	names   map[string][]netip.Addr
	zone    Zone
	queries map[string]int
}

// Zone gives a name's address, or another name that it stands for, or neither.
type Zone func(name string) (address netip.Addr, alias string)

// longestAliasChain ends a loop of aliases.
const longestAliasChain = 8

// Name makes names resolve to an IPv4 address.
func (d *DNS) Name(address netip.Addr, names ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		d.names[name] = []netip.Addr{address}
	}
}

// NameSeveral makes a name resolve to several IPv4 addresses.
func (d *DNS) NameSeveral(name string, addresses ...netip.Addr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.names[name] = addresses
}

// Delegate leaves to a zone the names that Name has not been given.
func (d *DNS) Delegate(zone Zone) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.zone = zone
}

// Queries counts the questions about a name so far.
func (d *DNS) Queries(name string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queries[name]
}

// resolve returns nothing for an unknown name.
func (d *DNS) resolve(name string) []netip.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queries[name]++
	for range longestAliasChain {
		if addresses, known := d.names[name]; known || d.zone == nil {
			return addresses
		}
		address, alias := d.zone(name)
		if address.IsValid() {
			return []netip.Addr{address}
		} else if alias == "" {
			break
		}
		name = alias
	}
	return nil
}

func (d *DNS) start() error {
	d.names, d.queries = map[string][]netip.Addr{}, map[string]int{}
	conn, err := net.ListenPacket("udp", NodeIP+":53")
	if err != nil {
		return err
	}
	go func() {
		packet := make([]byte, 1500)
		for {
			size, client, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			if answer := d.answer(packet[:size]); answer != nil {
				_, _ = conn.WriteTo(answer, client)
			}
		}
	}()
	return nil
}

func (d *DNS) answer(query []byte) []byte {
	var message dnsmessage.Message
	if message.Unpack(query) != nil || len(message.Questions) != 1 {
		return nil
	}
	question := message.Questions[0]
	name := strings.TrimSuffix(strings.ToLower(question.Name.String()), ".")
	addresses := d.resolve(name)

	message.Response, message.Authoritative, message.Additionals = true, true, nil
	switch {
	case strings.HasSuffix(name, ".slow"):
		return nil
	case len(addresses) == 0:
		message.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		for _, address := range addresses {
			message.Answers = append(message.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 30},
				Body:   &dnsmessage.AResource{A: address.As4()},
			})
		}
	}
	answer, _ := message.Pack()
	return answer
}
