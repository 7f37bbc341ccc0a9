package xds

import (
	"maps"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
)

// To change a listener's socket options, Envoy replaces its socket, and the connections that wait in the old one's queue are
// reset. So a gateway that another controller gave listeners with fewer options does without the rest until it restarts.
type sockets int

const (
	allOptions sockets = iota
	onlyKeepalive
	noOptions
)

// These end the versions of listeners that have options, which a gateway reports when it reconnects.
const (
	keepaliveMark  = "+keepalive"
	allOptionsMark = "+bounded" + keepaliveMark
)

func (s sockets) encode(listener *listenerv3.Listener) *Resource {
	if s != allOptions {
		listener.SocketOptions = nil
	}
	if s == noOptions {
		listener.TcpKeepalive = nil
	}
	r := Encode(listener)
	if len(listener.GetSocketOptions()) > 0 {
		r.Version += allOptionsMark
	} else if listener.GetTcpKeepalive() != nil {
		r.Version += keepaliveMark
	}
	return r
}

// markAmong returns the longest that ends any of some versions.
func markAmong(versions []string) string {
	for _, mark := range []string{allOptionsMark, keepaliveMark} {
		if slices.ContainsFunc(versions, func(version string) bool { return strings.HasSuffix(version, mark) }) {
			return mark
		}
	}
	return ""
}

// socketsOf goes by a gateway's first request for listeners.
func socketsOf(first request) sockets {
	versions := slices.Collect(maps.Values(first.versions))
	if first.version != "" {
		versions = append(versions, first.version)
	}
	switch mark := markAmong(versions); {
	case len(versions) == 0 || mark == allOptionsMark:
		return allOptions
	case mark == keepaliveMark:
		return onlyKeepalive
	default:
		return noOptions
	}
}
