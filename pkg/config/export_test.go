package config

// Key is a row of the table of keys, for the tests that must cover or document all of them.
type Key struct{ Name, Default, Help, Variable, Edit string }

func Keys() []Key {
	all := make([]Key, len(keys))
	for i, k := range keys {
		all[i] = Key{k.name, k.initial, k.help, k.variable, edits[k.edit]}
	}
	return all
}

var edits = map[reach]string{atOnce: "at once", newConnections: "new connections", drains: "drains"}
