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
	mu    sync.Mutex
	names map[string]netip.Addr
}

// Name makes names resolve to an IPv4 address.
func (d *DNS) Name(address netip.Addr, names ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		d.names[name+"."] = address
	}
}

func (d *DNS) start() error {
	d.names = map[string]netip.Addr{}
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
	name := strings.ToLower(question.Name.String())
	d.mu.Lock()
	address, known := d.names[name]
	d.mu.Unlock()

	message.Response, message.Authoritative, message.Additionals = true, true, nil
	switch {
	case strings.HasSuffix(name, ".slow."):
		return nil
	case !known:
		message.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 30},
			Body:   &dnsmessage.AResource{A: address.As4()},
		}}
	}
	answer, _ := message.Pack()
	return answer
}
