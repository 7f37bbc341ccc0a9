package xds

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/wire"
)

// One filter has the keys of all issuers. A replica that starts while one of them is down lacks its keys, and must neither
// take them from a gateway nor hold back the others'. So the version of the filter that a gateway is sent is the
// keys themselves, which are public. The gateway reports it when it reconnects, and its stream fills the gaps from that.

// Issuer is one issuer's keys, and how far they can be relied on.
type Issuer struct {
	proxy.IssuerKeys
	// Source tells apart the places that keys are fetched from. It is empty for keys that were pasted.
	Source string
	// State is not told to gateways.
	State KeysState `json:"-"`
}

// KeysState is how a replica's last fetch of an issuer's keys has ended. Unless it is Current, another replica may have given a gateway better ones.
type KeysState int

// The states. Pasted keys are Current.
const (
	Current KeysState = iota
	Unfetched
	Failed
)

// sameSource reports whether two entries fetch one issuer's keys from one place.
func (i Issuer) sameSource(other Issuer) bool {
	return i.ID == other.ID && i.Source == other.Source && i.Source != ""
}

// EncodeKeys returns the token filter for the store.
func EncodeKeys(issuers []Issuer) *Resource {
	r := encodeKeys(issuers)
	r.Version, r.issuers = digest(fmt.Append(nil, issuers)), issuers
	return r
}

func encodeKeys(issuers []Issuer) *Resource {
	keys := make([]proxy.IssuerKeys, len(issuers))
	for i, issuer := range issuers {
		keys[i] = issuer.IssuerKeys
	}
	r := Encode(proxy.TokenFilter(keys))
	r.Version = keysVersion(issuers)
	return r
}

// keysVersion is never empty, since Envoy does not report such a version.
func keysVersion(issuers []Issuer) string {
	version, _ := json.Marshal(append([]Issuer{}, issuers...)) // Texts can be encoded.
	return string(version)
}

// noteKeys reads what a gateway has from its first request for extensions. It leaves s.keys nil if that is no version of ours.
func (s *stream) noteKeys(first request) {
	version := first.version
	if s.delta {
		version = first.versions[wire.TokenFilter]
	}
	if json.Unmarshal([]byte(version), &s.keys) != nil {
		s.keys = nil
	}
	s.hadFilters = s.keys != nil
}

// withGatewaysKeys returns the token filter for this gateway, given the store's issuers, or nil if it is to be sent none for now.
func (s *stream) withGatewaysKeys(ours []Issuer) *Resource {
	if s.withheld.Routes {
		return s.withOnlyNewKeys(ours)
	}
	// A running gateway that tells of no keys may have listeners that fetch their own. Those serve until ours are known.
	if s.keys == nil && s.hadListeners && slices.ContainsFunc(ours, func(issuer Issuer) bool { return issuer.State == Unfetched }) {
		return nil
	}
	next := append([]Issuer{}, ours...)
	for i, issuer := range next {
		same := func(kept Issuer) bool {
			return kept.Keys != "" && (kept.sameSource(issuer) || (kept.Name == issuer.Name && kept.ID == issuer.ID))
		}
		if found := slices.IndexFunc(s.keys, same); issuer.State != Current && found >= 0 {
			next[i].Keys = s.keys[found].Keys
		}
	}
	s.keys = next
	return encodeKeys(next)
}

// withOnlyNewKeys is for a gateway that keeps its routes. Its list of issuers may be newer than ours, pasted keys included,
// so only the keys that we have just fetched from the same place are replaced.
func (s *stream) withOnlyNewKeys(ours []Issuer) *Resource {
	if s.keys == nil {
		return nil
	}
	for i, kept := range s.keys {
		fresh := func(issuer Issuer) bool { return issuer.sameSource(kept) && issuer.State == Current }
		if found := slices.IndexFunc(ours, fresh); found >= 0 {
			s.keys[i].Keys = ours[found].Keys
		}
	}
	return encodeKeys(s.keys)
}

// enqueueExtension queues a filter or a manager, but for a gateway that keeps its routes only keys.
func (s *stream) enqueueExtension(c change) {
	switch {
	case c.resource == nil || !s.subs[Extension].wants(c.name):
		return
	case c.name == wire.TokenFilter:
		c.resource = s.withGatewaysKeys(c.resource.issuers)
	case s.withheld.Routes:
		return
	}
	if c.resource != nil && !s.wasRejected(Extension, c) {
		s.subs[Extension].enqueue(c)
	}
}
