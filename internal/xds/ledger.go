package xds

import (
	"iter"
	"sync"
)

// ledger maps names to what one gateway has of one kind.
//
// Gateways have nearly the same names, and a map for each would be most of the controller's memory with a hundred of them.
// So they share one numbering of the names, and a ledger is a slice by number: eight bytes for a resource.
type ledger struct {
	numbering *numbering
	// entries has nil for the names that are not in this ledger.
	entries []*Resource
	count   int
}

// onlyName is the entry of a name that maps to nil.
var onlyName = &Resource{}

func (l *ledger) entry(name string) *Resource {
	if l.count == 0 {
		return nil
	}
	if number, found := l.numbering.find(name); found && number < len(l.entries) {
		return l.entries[number]
	}
	return nil
}

func (l *ledger) has(name string) bool { return l.entry(name) != nil }

func (l *ledger) get(name string) *Resource { return resourceOf(l.entry(name)) }

func resourceOf(entry *Resource) *Resource {
	if entry == onlyName {
		return nil
	}
	return entry
}

func (l *ledger) set(name string, r *Resource) {
	if r == nil {
		r = onlyName
	}
	if l.has(name) {
		number, _ := l.numbering.find(name)
		l.entries[number] = r
		return
	}
	number := l.numbering.acquire(name)
	if missing := number + 1 - len(l.entries); missing > 0 {
		l.entries = append(l.entries, make([]*Resource, missing)...)
	}
	l.entries[number] = r
	l.count++
}

func (l *ledger) delete(name string) {
	if l.has(name) {
		number, _ := l.numbering.find(name)
		l.entries[number] = nil
		l.count--
		l.numbering.release(number)
	}
}

// clear must be called before a ledger is dropped, or its names keep their numbers for ever.
func (l *ledger) clear() {
	for number, entry := range l.entries {
		if entry != nil {
			l.numbering.release(number)
		}
	}
	l.entries, l.count = nil, 0
}

func (l *ledger) names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for number, entry := range l.entries {
			if entry != nil && !yield(l.numbering.nameOf(number)) {
				return
			}
		}
	}
}

// resources leaves out the names that map to nil.
func (l *ledger) resources() iter.Seq[*Resource] {
	return func(yield func(*Resource) bool) {
		for _, entry := range l.entries {
			if resourceOf(entry) != nil && !yield(entry) {
				return
			}
		}
	}
}

// numbering gives a name a small number for as long as any ledger has it. It is safe for concurrent use.
type numbering struct {
	mu      sync.RWMutex
	numbers map[string]int
	holders []holding
	unused  []int
}

// holding counts the ledgers that have a name.
type holding struct {
	name    string
	ledgers int
}

func (n *numbering) find(name string) (number int, found bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	number, found = n.numbers[name]
	return number, found
}

func (n *numbering) nameOf(number int) string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.holders[number].name
}

func (n *numbering) acquire(name string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	number, found := n.numbers[name]
	if !found {
		if last := len(n.unused) - 1; last >= 0 {
			number, n.unused = n.unused[last], n.unused[:last]
		} else {
			number, n.holders = len(n.holders), append(n.holders, holding{})
		}
		n.numbers[name], n.holders[number].name = number, name
	}
	n.holders[number].ledgers++
	return number
}

func (n *numbering) release(number int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	held := &n.holders[number]
	held.ledgers--
	if held.ledgers == 0 {
		delete(n.numbers, held.name)
		held.name, n.unused = "", append(n.unused, number)
	}
}
