// Package address gives each Gateway but the shared one an address of its own: a Service in the gateways' namespace, and a
// target on the gateways for each of its ports. The leader picks a target and writes it in the Service. Every replica, the
// leader too, serves only what it reads there, so they all agree.
package address

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

const (
	// MaxPorts is how many all Gateways together may have. Each is a listener on every gateway.
	MaxPorts = 256
	// The targets are clear of Kourier's own ports, a mesh's, and those that Linux gives outgoing connections.
	firstTarget, targetCount = 20000, 10000
	// restTime is how long a target that one Gateway has given up is kept from others. A node or a balancer may still send it that Gateway's clients.
	restTime = time.Hour
)

// Assignment is what has come of the ports that a Gateway asks for, by their numbers.
type Assignment struct {
	// Targets are those that gateways listen on, and Planned those that its Service has yet to be given.
	Targets, Planned map[uint16]uint16
	// Refused says why the others have none.
	Refused map[uint16]string
}

// Book is not safe for concurrent use.
type Book struct {
	env config.Environment
	// These three are by the Gateways' owner's names. public is the Service of the public ports, or nil.
	requests    map[types.NamespacedName]request
	services    map[types.NamespacedName]*corev1.Service
	assignments map[types.NamespacedName]Assignment
	public      *corev1.Service
	released    map[uint16]release
	stale       bool
}

type request struct {
	created time.Time
	ports   []envoy.Port
}

type release struct {
	by types.NamespacedName
	at time.Time
}

// NewBook returns one with no Gateway.
func NewBook(env config.Environment) *Book {
	return &Book{env: env, requests: map[types.NamespacedName]request{}, services: map[types.NamespacedName]*corev1.Service{}, released: map[uint16]release{}}
}

// Ask replaces the ports that a Gateway with an address of its own asks for.
func (b *Book) Ask(gateway types.NamespacedName, created time.Time, ports []envoy.Port) {
	old := b.requests[gateway]
	b.stale = b.stale || !slices.Equal(old.ports, ports) || (len(ports) > 0 && !old.created.Equal(created))
	if b.requests[gateway] = (request{created, ports}); len(ports) == 0 {
		delete(b.requests, gateway)
	}
}

// Of returns what the last Assign has given a Gateway.
func (b *Book) Of(gateway types.NamespacedName) Assignment { return b.assignments[gateway] }

// Assign catches up with the requests and the Services, and returns the Gateways whose Assignment has changed. A target
// that a Service records stays, so no edit of one Gateway takes a port from another. What is left goes to the oldest first.
func (b *Book) Assign() (changed []types.NamespacedName) {
	if !b.stale {
		return nil
	}
	b.stale = false
	maps.DeleteFunc(b.released, func(_ uint16, r release) bool { return time.Since(r.at) > restTime })
	oldestFirst := slices.SortedFunc(maps.Keys(b.requests), func(one, other types.NamespacedName) int {
		return cmp.Or(b.requests[one].created.Compare(b.requests[other].created), hosts.Compare(one, other))
	})
	next, taken := map[types.NamespacedName]Assignment{}, sets.New[uint16]()
	for _, gateway := range oldestFirst {
		next[gateway] = b.keepRecorded(gateway, taken)
	}
	inUse := len(taken)
	for _, service := range b.services { // Even one that is about to go still leads to its targets.
		taken.Insert(slices.Collect(maps.Values(targetsOf(service)))...)
	}
	for _, gateway := range oldestFirst {
		a := next[gateway]
		for _, port := range b.requests[gateway].ports {
			switch {
			case a.Targets[port.Number] != 0:
			case b.env.Standalone && !b.env.Offline:
				a.Refused[port.Number] = fmt.Sprintf("port %d is Kourier's own, or another Gateway's", port.Number)
			case inUse >= MaxPorts:
				a.Refused[port.Number] = fmt.Sprintf("other Gateways have all the %d ports that there may be", MaxPorts)
			case b.env.Offline: // A cluster would give it one.
				a.Targets[port.Number], inUse = b.takeTarget(gateway, port.Number, taken), inUse+1
			default:
				a.Planned[port.Number], inUse = b.takeTarget(gateway, port.Number, taken), inUse+1
			}
		}
		if !reflect.DeepEqual(a, b.assignments[gateway]) {
			changed = append(changed, gateway)
		}
	}
	b.assignments = next
	return changed
}

// keepRecorded takes the targets in a Gateway's Service. Without a cluster there is none, and gateways listen on the ports themselves.
func (b *Book) keepRecorded(gateway types.NamespacedName, taken sets.Set[uint16]) Assignment {
	a, recorded := Assignment{map[uint16]uint16{}, map[uint16]uint16{}, map[uint16]string{}}, targetsOf(b.services[gateway])
	for _, port := range b.requests[gateway].ports {
		target := recorded[port.Number]
		if b.env.Standalone && !slices.Contains(b.env.Ports.All(), port.Number) {
			target = port.Number
		}
		if target != 0 && !taken.Has(target) {
			taken.Insert(target)
			a.Targets[port.Number] = target
		}
	}
	return a
}

// takeTarget starts from a hash. So two leaders that overlap choose alike, and a Service that is deleted comes back as it was.
func (b *Book) takeTarget(gateway types.NamespacedName, port uint16, taken sets.Set[uint16]) uint16 {
	start := crc32.ChecksumIEEE(fmt.Append(nil, gateway, port)) % targetCount
	for i := start; ; i++ {
		target := uint16(firstTarget + i%targetCount)
		earlier, resting := b.released[target]
		if !taken.Has(target) && (!resting || earlier.by == gateway || i >= start+targetCount) {
			taken.Insert(target)
			return target
		}
	}
}
