package xds

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
)

// To turn TCP keepalive on for a listener, Envoy replaces its socket, and the connections that wait in the old one's
// queue are reset. So a gateway that another controller gave listeners without it does without until it restarts.
// This ends the versions of listeners that have it, which a gateway reports when it reconnects.
const keepaliveMark = "+keepalive"

// listenerForm is what sets one gateway's listeners apart from another's.
type listenerForm struct{ scoped, inheritedSockets bool }

// Listeners is all the listeners. They are large, so each form is built only if a gateway needs it.
type Listeners struct {
	forms map[listenerForm]func() []*Resource
}

// NewListeners returns the listeners that build makes. It may be called later, from any goroutine.
func NewListeners(build func(scoped bool) []*listenerv3.Listener) *Listeners {
	now, l := time.Now(), &Listeners{forms: map[listenerForm]func() []*Resource{}}
	for _, form := range []listenerForm{{false, false}, {false, true}, {true, false}, {true, true}} {
		l.forms[form] = sync.OnceValue(func() (resources []*Resource) {
			for _, listener := range build(form.scoped) {
				r := form.encode(listener)
				r.published = now
				resources = append(resources, r)
			}
			return resources
		})
	}
	return l
}

func (f listenerForm) encode(listener *listenerv3.Listener) *Resource {
	if f.inheritedSockets {
		listener.TcpKeepalive = nil
	}
	r := Encode(listener)
	if listener.GetTcpKeepalive() != nil {
		r.Version += keepaliveMark
	}
	return r
}

func (l *Listeners) of(form listenerForm) []*Resource {
	if l == nil {
		return nil
	}
	return l.forms[form]()
}

func hasKeepalive(version string) bool { return strings.HasSuffix(version, keepaliveMark) }

// inheritsSockets reports whether a gateway's first request for listeners says that it has some, and none with keepalive.
func inheritsSockets(first request) bool {
	versions := slices.Collect(maps.Values(first.versions))
	if first.version != "" {
		versions = append(versions, first.version)
	}
	return len(versions) > 0 && !slices.ContainsFunc(versions, hasKeepalive)
}
