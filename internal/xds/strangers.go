package xds

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// mostStrangers bounds the list in `kourier status`, and the series of the metric.
	mostStrangers = 32
	// strangersKeptFor outlasts Envoy's longest back-off, so a gateway that is refused stays listed.
	strangersKeptFor = 5 * time.Minute
)

// Stranger is a client that asked for xDS, and is not known as a gateway.
type Stranger struct {
	Address netip.Addr `json:"address"`
	Cause   string     `json:"cause"`
}

// strangers has the latest ones, by address. It is safe for concurrent use.
type strangers struct{ recent *cache.LRUExpireCache }

func newStrangers() strangers { return strangers{cache.NewLRUExpireCache(mostStrangers)} }

// note reports whether the address is new.
func (s strangers) note(address netip.Addr, cause string) bool {
	_, known := s.recent.Get(address)
	s.recent.Add(address, Stranger{address, cause}, strangersKeptFor)
	return !known
}

// forget drops those whose only fault was an address that is now admitted.
func (s strangers) forget(admitted func(netip.Addr) bool) {
	for _, stranger := range s.list() {
		if (stranger.Cause == causeUnlisted || stranger.Cause == causeUnseen) && admitted(stranger.Address) {
			s.recent.Remove(stranger.Address)
		}
	}
}

func (s strangers) list() []Stranger {
	all := []Stranger{}
	for _, address := range s.recent.Keys() {
		if stranger, found := s.recent.Get(address); found {
			all = append(all, stranger.(Stranger))
		}
	}
	slices.SortFunc(all, func(a, b Stranger) int { return a.Address.Compare(b.Address) })
	return all
}

// Strangers lists the clients that were refused in the last few minutes, by address.
func (s *Store) Strangers() []Stranger { return s.strangers.list() }

func (s *Store) strangerAddresses() (addresses []netip.Addr) {
	for _, stranger := range s.Strangers() {
		addresses = append(addresses, stranger.Address)
	}
	return addresses
}
