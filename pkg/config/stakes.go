package config

import (
	"maps"
	"slices"
)

// stake is what losing a key's value would cost. A near miss of a key with any stake is a bad value of that key, which
// therefore keeps its last good one. As an unknown key, policy-default would lift all that policy-defaults enforces.
type stake int

const (
	noStake stake = iota
	// guard is for a key that guards something, and whose bad value alone decides nothing about any host.
	guard
	// With someHosts and allHosts, a default in place of its value could open or close so many hosts.
	someHosts
	allHosts
)

// Guesses are the keys that decide which hosts are open, and that have had no good value since the Loader was made.
// An earlier process may have had one, and have given it to the gateways. What the Config has in its place is a guess.
type Guesses struct {
	// Keys are sorted.
	Keys []string
	// AllHosts means that one of them bears on every host.
	AllHosts bool
}

// Guesses returns those of the last Load.
func (l *Loader) Guesses() Guesses {
	return Guesses{Keys: slices.Sorted(maps.Keys(l.guessed)), AllHosts: slices.Contains(slices.Collect(maps.Values(l.guessed)), allHosts)}
}

// guess notes that a key's value, or a part of it, could not be used in this Load.
func (l *Loader) guess(name string, at stake) {
	if at >= someHosts && !l.wasGood.Has(name) {
		l.guessed[name] = max(l.guessed[name], at)
	}
}

// noteGoodKeys ends a Load.
func (l *Loader) noteGoodKeys() {
	for _, k := range allKeys {
		if l.guessed[k.name] == noStake {
			l.wasGood.Insert(k.name)
		}
	}
}
