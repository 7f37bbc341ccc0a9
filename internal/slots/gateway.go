package slots

import (
	"maps"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/proxy"
)

// mostSets bounds what one gateway can make us keep. It has more than one only while listeners start and drain.
const mostSets = 32

// Gateway is the slots of one gateway, for as long as one stream lasts. It is not safe for concurrent use.
type Gateway struct {
	secrets Secrets
	// sets has all that the gateway has asked for or is about to, by name.
	sets map[string]*set
	// current is that of its newest listener, and nil if that has no slots.
	current *placement
	// inFlight is the response that it has yet to answer.
	inFlight *step
	// lastServed is the name of the set that the last response was for.
	lastServed string
}

// Usage is how a gateway's certificates are placed.
type Usage struct {
	// Hosts counts the server names with a slot.
	Hosts int `json:"hosts"`
	// OwnChains counts the certificates that have a chain of their own, but for the default. WithoutRoom of them could have shared one.
	OwnChains   int `json:"ownChains"`
	WithoutRoom int `json:"withoutRoom"`
}

// NewGateway returns one that has no slots so far.
func NewGateway(secrets Secrets) *Gateway { return &Gateway{secrets: secrets, sets: map[string]*set{}} }

// Resume takes the version that Listener gave this gateway on an earlier stream.
func (g *Gateway) Resume(version string) {
	if id, generation, own, ok := parseVersion(version); ok {
		g.place(id, generation, own)
	}
}

func (g *Gateway) place(id setID, generation proxy.Generation, own map[string]reason) {
	g.Retire()
	if g.sets[id.String()] == nil {
		g.sets[id.String()] = newSet(id)
	}
	g.current = &placement{set: g.sets[id.String()], generation: generation, secrets: g.secrets, own: own, outdated: true}
}

// Retire is for a gateway whose next listener has no slots.
func (g *Gateway) Retire() {
	if p := g.current; p != nil && p.missing == len(p.held) {
		delete(g.sets, p.name)
	}
	g.current = nil
}

// Subscribe takes a slot that the gateway asks for, and the version that it has of it, if any.
func (g *Gateway) Subscribe(slotName, version string) {
	name, slot, ok := parseSlotName(slotName)
	if g.sets[name] == nil && len(g.sets) < mostSets {
		if id, valid := parseSetID(name); valid {
			g.sets[name] = newSet(id)
		}
	}
	if s := g.sets[name]; ok && s != nil && slot < len(s.held) {
		s.subscribe(slot, version)
	}
}

// Unsubscribe takes a slot that the gateway no longer has. A set's all go together, with their listener.
func (g *Gateway) Unsubscribe(slotName string) {
	name, _, _ := parseSlotName(slotName)
	// Envoy also gives up those that it never asked for, if it rejects their listener.
	if s := g.sets[name]; s != nil && s.missing < len(s.held) {
		delete(g.sets, name)
		if g.current != nil && g.current.set == s {
			g.current = nil
		}
	}
}

// Follow takes the latest plan, which may be nil or as before, and the secrets that have changed since the last call.
func (g *Gateway) Follow(plan *Plan, changed sets.Set[string]) {
	p := g.current
	if p != nil && plan != nil && (p.plan != nil || p.subscribed()) { // A resumed one must first hear what its slots hold.
		p.follow(plan, changed)
	}
	for _, s := range g.outgoing() {
		s.renew(changed, g.secrets)
		if p != nil {
			s.keepUp(changed, p)
		}
	}
}

// outgoing returns the sets other than the current one.
func (g *Gateway) outgoing() (others []*set) {
	for _, name := range slices.Sorted(maps.Keys(g.sets)) {
		if s := g.sets[name]; g.current == nil || g.current.set != s {
			others = append(others, s)
		}
	}
	return others
}

// Listener returns the chains and the matcher that a listener from proxy.Listeners leaves to this package, and a version for them.
// The function is nil if the gateway is to keep the listener that it has for now. It may be called later, from any goroutine.
func (g *Gateway) Listener(plan *Plan, bare *listenerv3.Listener) (version string, build func() *listenerv3.Listener) {
	generation, wanted := proxy.GenerationOf(bare), shapeFor(int(plan.cfg.CertificateSlots))
	// New chains get new slots, to be filled a few at a time. Given full ones, Envoy would load each chain once for every certificate in it, without a pause.
	if p := g.current; p == nil || p.generation != generation || p.id.shape != wanted {
		g.place(newSetID(wanted), generation, map[string]reason{})
		g.current.follow(plan, nil)
		g.current.reroute()
	}
	r := g.current.routing
	if r == nil {
		return "", nil
	}
	return r.version, func() *listenerv3.Listener { return r.build(proxy.ChainsOf(bare, plan.cfg)) }
}

// settled reports whether the gateway has acknowledged all that the current slots are to hold.
func (g *Gateway) settled() bool {
	p := g.current
	writing := g.inFlight != nil && g.inFlight.set == p.set && slices.ContainsFunc(g.inFlight.writes, func(w write) bool { return w.slot >= defaultSlot })
	return p.plan != nil && p.subscribed() && !p.unreviewed && len(p.pending)+len(p.waiting) == 0 && !writing
}

// Gate returns a filter that the listener needs to start, if it may start by now. applied is the version from Listener that the gateway has.
// One from an earlier stream may lead names to slots that this stream has left empty.
func (g *Gateway) Gate(applied string) *corev3.TypedExtensionConfig {
	if p := g.current; p == nil || p.broken || !p.isApplied(applied) || !g.settled() {
		return nil
	}
	g.current.mayStart = true
	return gate(g.current.name)
}

// Reroute reports whether Listener has something new to return. started says whether the gateway has acknowledged a filter from Gate.
func (g *Gateway) Reroute(started func(gate string) bool) bool {
	p := g.current
	if p == nil || p.plan == nil || !p.outdated {
		return false
	}
	// Replacing a listener that has yet to start builds all its chains again, so a change waits until it has started.
	// The first of a resumed stream cannot wait, since Gate holds the listener back until that is right.
	mayChange := g.settled() && (started(p.name) || p.routing == nil)
	// One that was rejected has no slots to wait for.
	return (mayChange || !p.subscribed() || p.broken) && p.reroute()
}

// Release empties the slots that the listener no longer leads to. Call it when the one with the applied version has taken over.
func (g *Gateway) Release(applied string) {
	if p := g.current; p != nil && p.isApplied(applied) {
		p.release()
	}
}

// Usage is nil for a gateway without slots.
func (g *Gateway) Usage() *Usage {
	if g.current == nil {
		return nil
	}
	return new(g.current.usage)
}

// Secret is an encoded SDS secret for a slot.
type Secret struct {
	Name, Version string
	Encoded       []byte
}

// Next returns a response, if one is due. It must be sent by itself, and be answered before the next.
func (g *Gateway) Next() (secrets []Secret, removals []string, due bool) {
	for _, s := range g.inTurn() {
		if g.inFlight = s.next(); g.inFlight == nil {
			continue
		}
		g.lastServed = s.name
		for i, w := range g.inFlight.writes {
			if g.inFlight.trial {
				w.slot = i
			}
			secrets = append(secrets, w.encode(slotName(s.name, w.slot)))
		}
		for _, slot := range g.inFlight.removals {
			removals = append(removals, slotName(s.name, slot))
		}
		return secrets, removals, true
	}
	return nil, nil, false
}

// inTurn orders the sets. While the current one fills, clients are served from an outgoing one, so those get every other response.
// For its last certificates the current one goes first, to be full before the next renewal comes. Once its listener
// may start, it always goes first, or a host could turn Ready on the old listener with a certificate that the new one lacks.
func (g *Gateway) inTurn() []*set {
	switch p := g.current; {
	case p == nil:
		return g.outgoing()
	case !p.mayStart && g.lastServed == p.name && len(p.pending) > trialSlots:
		return append(g.outgoing(), p.set)
	default:
		return append([]*set{p.set}, g.outgoing()...)
	}
}

// encode relies on protobuf's taking the last name that a message has.
func (o occupant) encode(slot string) Secret {
	var content []byte
	if o.vacant() {
		content, _ = proto.Marshal(placeholder()) // Only text that is not UTF-8 could fail.
	} else {
		content = o.content.Encoded
	}
	name, _ := proto.Marshal(&tlsv3.Secret{Name: slot})
	return Secret{Name: slot, Version: o.version(), Encoded: slices.Concat(content, name)}
}

// AwaitsAnswer reports whether a response from Next is unanswered.
func (g *Gateway) AwaitsAnswer() bool { return g.inFlight != nil }

// Accepted takes the answer to that response, and returns the secrets that clients are now shown.
func (g *Gateway) Accepted() (secrets []string) {
	answered := g.inFlight
	g.inFlight = nil
	answered.accepted()
	for _, w := range answered.writes {
		if !answered.trial && !w.vacant() {
			secrets = append(secrets, w.content.Secret)
		}
	}
	return secrets
}

// Rejected takes the other answer. It returns the certificate at fault, or else the name of the set if that is. While the search goes on, it returns neither.
func (g *Gateway) Rejected() (culprit *Content, brokenSet string) {
	answered := g.inFlight
	g.inFlight = nil
	if culprit = answered.rejected(); answered.set.broken {
		brokenSet = answered.set.name
	}
	return culprit, brokenSet
}
