package slots

import (
	"crypto/rand"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	// namesPerChain is the mean in full slots. Envoy loads all of a chain's certificates again for each change, and each chain costs memory.
	namesPerChain = 20
	// fewestChains keeps it rare that two names of one certificate meet in a chain.
	fewestChains = 64
	// deviations is how far above the mean a chain has room. At the full count, about one chain in ten thousand then overflows.
	deviations = 4
	// mostSlots bounds what a name that a gateway sends can make us allocate.
	mostSlots = 1 << 18
)

// Slots are numbered through the whole listener: those of the trial chains, the one for the default certificate, and then each shared chain's in turn.
const (
	// trialSlots is also the most certificates in one response, which is about 0.1 s of Envoy's work.
	trialSlots  = 16
	defaultSlot = trialSlots
	firstSlot   = defaultSlot + 1
)

// shape is a number of shared chains, and of slots in each.
type shape struct{ chains, size int }

// shapeFor makes room for about so many names.
func shapeFor(names int) shape {
	chains := max(fewestChains, (names+namesPerChain-1)/namesPerChain)
	mean := float64(names) / float64(chains)
	return shape{chains, int(math.Ceil(mean + deviations*math.Sqrt(mean)))}
}

// chainOf does what Envoy's ConsistentHashing matcher does.
func (s shape) chainOf(serverName string) int {
	return int(xxhash.Sum64String(serverName) % uint64(s.chains))
}

// slotsOf returns the range of a chain's slots.
func (s shape) slotsOf(chain int) (first, end int) {
	first = firstSlot + chain*s.size
	return first, first + s.size
}

func (s shape) slots() int { return firstSlot + s.chains*s.size }

// setID tells one listener's slots from those of the listener that it replaces, as in slots-500x41-K3V7QA.
// The tag is random, so that a setting which is turned off and on again never finds slots that nobody has kept up to date.
type setID struct {
	shape
	tag string
}

const idPrefix = "slots-"

func newSetID(s shape) setID { return setID{s, rand.Text()[:6]} }

func (id setID) String() string {
	return fmt.Sprintf("%s%dx%d-%s", idPrefix, id.chains, id.size, id.tag)
}

func parseSetID(text string) (id setID, ok bool) {
	_, err := fmt.Sscanf(text, idPrefix+"%dx%d-%s", &id.chains, &id.size, &id.tag)
	return id, err == nil && min(id.chains, id.size) > 0 && max(id.chains, id.size) <= mostSlots && id.slots() <= mostSlots
}

// slotName is the name of an SDS secret. It has no slash, so it cannot be a tenant's.
func slotName(set string, slot int) string { return set + "." + strconv.Itoa(slot) }

// IsSlot reports whether the name of a secret is that of a slot.
func IsSlot(secret string) bool {
	return strings.HasPrefix(secret, idPrefix) && !strings.Contains(secret, "/")
}

func parseSlotName(name string) (set string, slot int, ok bool) {
	set, number, _ := strings.Cut(name, ".")
	slot, err := strconv.Atoi(number)
	return set, slot, err == nil && slot >= 0
}
