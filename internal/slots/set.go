package slots

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// occupant is what a slot holds. The zero value is nothing, and the default certificate has no server name.
type occupant struct {
	serverName string
	content    *Content
}

// vacantVersion is that of the placeholder.
const vacantVersion = "vacant"

// unwritten is in a slot that must be given something, if only the placeholder.
var unwritten = occupant{content: &Content{}}

func (o occupant) vacant() bool { return o.content == nil }

func (o occupant) isFrom(secret string) bool { return !o.vacant() && o.content.Secret == secret }

func (o occupant) sameAs(other occupant) bool {
	return o == other || (!o.vacant() && !other.vacant() && o.serverName == other.serverName && o.content.Version == other.content.Version)
}

// version tells any replica what a slot holds; see occupantIn.
func (o occupant) version() string {
	if o.vacant() {
		return vacantVersion
	}
	return o.serverName + " " + o.content.Secret + " " + o.content.Version
}

func occupantIn(version string) occupant {
	parts := strings.Split(version, " ")
	if len(parts) != 3 {
		return occupant{}
	}
	return occupant{parts[0], &Content{Secret: parts[1], Version: parts[2]}}
}

// write is an occupant on its way to a slot.
type write struct {
	slot int
	occupant
}

// set is the slots of one listener on one gateway.
//
// Envoy keeps a secret that it has rejected, and then rejects every other change to that chain. It also applies a part of a
// rejected response without noting the versions, which would leave a certificate in a slot that a later stream takes for empty.
// So each certificate first goes to a trial chain, which takes no connections, and only an accepted one is written to its slot.
type set struct {
	id   setID
	name string
	// held is what the gateway has or is being sent, by slot. pending is what should replace that.
	held    []occupant
	pending map[int]occupant

	// asked is which slots the gateway has subscribed to, and missing counts the others.
	asked   []bool
	missing int
	// unanswered are the empty slots that the gateway waits to hear of.
	unanswered []int
	// unreviewed means that every name has to be looked at, as when held has changed by the gateway's word.
	// For the newest listener's set placement.follow does that, and renew for any other.
	unreviewed bool
	// keptUpWith is the last plan that keepUp has looked at.
	keptUpWith *Plan

	// proven have passed their trial. usedTrials counts the trial slots that may hold a key.
	proven     []write
	usedTrials int
	// spoiled means that a trial slot may have a rejected secret. Envoy would accept the same one again without looking.
	spoiled bool
	// suspects counts the certificates to try one by one, after several were rejected together.
	suspects int
	// refused has the versions that failed their trial.
	refused sets.Set[string]
	// broken means that the gateway has rejected what it cannot object to unless the chains are at fault, as with bad cipher suites.
	broken bool
}

func newSet(id setID) *set {
	return &set{
		id: id, name: id.String(), held: make([]occupant, id.slots()), pending: map[int]occupant{},
		asked: make([]bool, id.slots()), missing: id.slots(), refused: sets.New[string](),
	}
}

// subscribe takes the version that the gateway has in a slot, which is empty if it has none.
func (s *set) subscribe(slot int, version string) {
	if !s.asked[slot] {
		s.asked[slot] = true
		s.missing--
	}
	// A trial that failed just before the gateway's last stream ended has left no trace in its version.
	s.held[slot], s.unreviewed, s.usedTrials, s.spoiled = occupantIn(version), true, trialSlots, true
	if version == "" && slot == defaultSlot {
		s.held[slot] = unwritten
	} else if version == "" && slot >= firstSlot {
		s.unanswered = append(s.unanswered, slot)
	}
}

func (s *set) subscribed() bool { return s.missing == 0 }

// wanted is what a slot will hold once nothing is pending.
func (s *set) wanted(slot int) occupant {
	if o, found := s.pending[slot]; found {
		return o
	}
	return s.held[slot]
}

func (s *set) put(slot int, o occupant) {
	if s.held[slot].sameAs(o) {
		s.held[slot] = o // Only its version may have been known until now.
		delete(s.pending, slot)
	} else {
		s.pending[slot] = o
	}
}

// slotFor returns the slot that a name has or, failing that, a free one. A slot is not free until it has been emptied, so
// a name that comes back finds the one that it had, and is never in two.
func (s *set) slotFor(serverName string) (slot int, hasRoom bool) {
	for slot, end := s.id.slotsOf(s.id.chainOf(serverName)); slot < end; slot++ {
		if s.held[slot].serverName == serverName || s.pending[slot].serverName == serverName {
			return slot, true
		}
	}
	for slot, end := s.id.slotsOf(s.id.chainOf(serverName)); slot < end; slot++ {
		if s.held[slot].vacant() && s.pending[slot].vacant() {
			return slot, true
		}
	}
	return 0, false
}

// wantedFor is what a name will have in a slot once nothing is pending.
func (s *set) wantedFor(serverName string) occupant {
	if slot, hasRoom := s.slotFor(serverName); hasRoom {
		return s.wanted(slot)
	}
	return occupant{}
}

func (s *set) holds(serverName string) bool { return !s.wantedFor(serverName).vacant() }

// allNames returns the names that have a slot and have left a plan, and then those of the plan.
func (s *set) allNames(plan *Plan) (names []string) {
	for slot := firstSlot; slot < len(s.held); slot++ {
		if o := s.wanted(slot); !o.vacant() && plan.byName[o.serverName] == "" {
			names = append(names, o.serverName)
		}
	}
	return slices.AppendSeq(names, maps.Keys(plan.byName))
}

// step is one response.
type step struct {
	set *set
	// writes go to their slots, unless they are on trial. Then each goes to the trial slot with its index.
	writes []write
	trial  bool
	// removals are slots that are said not to exist, which costs Envoy far less than a placeholder.
	removals []int
}

// next returns nil if there is nothing to send. The gateway must have answered the last step.
func (s *set) next() *step {
	if !s.subscribed() || s.broken {
		return nil
	}
	if s.spoiled {
		return s.clearTrials()
	}
	writes := slices.DeleteFunc(s.proven, func(w write) bool { return !s.wanted(w.slot).sameAs(w.occupant) })
	if s.proven = nil; len(writes) == 0 {
		writes = s.somePending()
		if slices.ContainsFunc(writes, func(w write) bool { return !w.vacant() }) {
			s.usedTrials = max(s.usedTrials, len(writes))
			return &step{set: s, writes: writes, trial: true}
		}
	}
	for _, w := range writes {
		s.held[w.slot] = w.occupant
		delete(s.pending, w.slot)
	}
	switch {
	case len(writes) > 0:
		return &step{set: s, writes: writes}
	case s.usedTrials > 0:
		return s.clearTrials()
	default:
		return nil
	}
}

// somePending starts with the default certificate. Envoy shows a chain's first for any name that none lists, and that must be no tenant's.
func (s *set) somePending() (writes []write) {
	if o, found := s.pending[defaultSlot]; found {
		return []write{{defaultSlot, o}}
	}
	for slot, o := range s.pending {
		if writes = append(writes, write{slot, o}); len(writes) == trialSlots || s.suspects > 0 {
			break
		}
	}
	s.suspects = max(0, s.suspects-1)
	return writes
}

// clearTrials is also the first step after a subscription, and so answers the empty slots before any is written.
func (s *set) clearTrials() *step {
	clearing := &step{set: s, removals: s.unanswered}
	for slot := range s.usedTrials {
		clearing.writes = append(clearing.writes, write{slot: slot})
	}
	s.usedTrials, s.spoiled, s.unanswered = 0, false, nil
	return clearing
}

func (st *step) accepted() {
	if st.trial {
		st.set.proven = st.writes
	}
}

// rejected returns the certificate at fault, if that is now known.
func (st *step) rejected() *Content {
	s := st.set
	switch s.spoiled = true; {
	case !st.trial:
		s.broken = true
	case len(st.writes) > 1:
		s.suspects = len(s.pending)
	default:
		culprit := st.writes[0]
		s.refused.Insert(culprit.content.Version)
		if s.pending[culprit.slot].sameAs(culprit.occupant) {
			delete(s.pending, culprit.slot)
		}
		s.suspects, s.unreviewed = 0, true
		return culprit.content
	}
	return nil
}
