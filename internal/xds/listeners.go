package xds

import (
	"slices"
	"strings"
	"sync"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/slots"
	"github.com/kourier/kourier/pkg/envoy"
)

// listenerForm is what sets one gateway's listeners apart from another's.
type listenerForm struct {
	tier    envoy.Tier
	sockets sockets
	// slots means that the gateway uses them if the settings have any.
	slots bool
}

func (f listenerForm) scoped() bool { return f.tier == envoy.Scoped }

// Listeners is a set of listeners. They are large, so each form is built only if a gateway needs it.
type Listeners struct {
	forms map[listenerForm]func() listenerSet
	// plan has the certificates of the public TLS port, if that is among them.
	plan *slots.Plan
}

// listenerSet is the listeners in one form.
type listenerSet []sharedListener

// sharedListener is a listener as all gateways with one form get it, unless they keep earlier generations of its chains.
type sharedListener struct {
	*Resource
	// The rest is set only if its chains name their manager. message is nil if they are too many to keep earlier ones.
	generation proxy.Generation
	manager    *Resource
	message    *listenerv3.Listener
	// bare is set in place of message if its chains are left out, for each gateway to get its own.
	bare *listenerv3.Listener
}

// has reports whether a listener that a gateway was sent is made from one of these.
func (set listenerSet) has(sent *Resource) bool {
	return slices.ContainsFunc(set, func(l sharedListener) bool { return strings.HasSuffix(sent.Version, l.Version) })
}

// NewListeners returns the listeners that build makes. It may be called later, from any goroutine.
func NewListeners(build func(envoy.Tier) []*listenerv3.Listener) *Listeners {
	now, l := time.Now(), &Listeners{forms: map[listenerForm]func() listenerSet{}}
	for tier := range envoy.Scoped + 1 {
		for sockets := range noOptions + 1 {
			form := listenerForm{tier: tier, sockets: sockets}
			once := sync.OnceValue(func() listenerSet { return form.encodeAll(build(tier), now) })
			l.forms[form], l.forms[listenerForm{tier, sockets, form.scoped()}] = once, once
		}
	}
	return l
}

// JoinListeners returns all those of some parts, of which the first has the usual ports. A part that is joined again is not built again.
func JoinListeners(parts ...*Listeners) *Listeners {
	joined := &Listeners{forms: map[listenerForm]func() listenerSet{}, plan: parts[0].plan}
	for form := range parts[0].forms {
		joined.forms[form] = sync.OnceValue(func() (set listenerSet) {
			for _, part := range parts {
				set = append(set, part.of(form)...)
			}
			return set
		})
	}
	return joined
}

func (f listenerForm) encodeAll(listeners []*listenerv3.Listener, published time.Time) (set listenerSet) {
	for _, listener := range listeners {
		l := sharedListener{Resource: f.sockets.encode(listener), generation: proxy.GenerationOf(listener)}
		l.published = published
		if chains, isBare := len(listener.GetFilterChains())-1, listener.GetFilterChainMatcher() == nil; l.generation != "" && (chains > 0 || isBare) {
			l.Version, l.manager = string(l.generation)+generationEnd+l.Version, Encode(proxy.ManagerOf(listener))
			if isBare {
				l.bare = listener
			} else if chains <= mostEarlierChains {
				l.message = listener
			}
		}
		set = append(set, l)
	}
	return set
}

func (l *Listeners) of(form listenerForm) listenerSet {
	if l == nil {
		return nil
	}
	return l.forms[form]()
}

// defaultLongestRest bounds the wait after a gateway was slow for some other reason, such as its start.
const defaultLongestRest = time.Second

// wantsListeners reports whether the stream may take the store's listeners. While it may not, their changes merge.
func (s *stream) wantsListeners() bool {
	return s.subs[Listener].active && s.subs[Listener].idle() && !time.Now().Before(s.restsUntil)
}

// rest follows a gateway's answer to listeners. Among thousands of certificates they keep Envoy's main thread busy for
// a good part of a second. It is left as long again for endpoints and routes, which need several turns each.
func (s *stream) rest() {
	took := min(time.Since(s.subs[Listener].sent), s.longestRest)
	s.restsUntil = time.Now().Add(took)
	time.AfterFunc(took, s.inbox.wake.Send)
}
