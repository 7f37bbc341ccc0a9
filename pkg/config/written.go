package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

// writtenValue is what the operator has written for one key.
type writtenValue struct {
	text string
	// nearMiss is the name that it stands under, if that is not the key's own; see stake.
	nearMiss string
}

func (v writtenValue) isBlank() bool { return strings.TrimSpace(v.text) == "" }

// readKeys files the values of config-kourier, and the variables that override them, under their keys' proper names.
// It reports the rest.
func readKeys(data, overrides map[string]string) (map[string]writtenValue, []Problem) {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	values := map[string]writtenValue{}
	var unknown []string
	for _, written := range slices.Sorted(maps.Keys(data)) {
		switch name := properName(written); {
		case slices.Contains(names, name):
			values[name] = writtenValue{text: data[written]}
		case name != "_example":
			unknown = append(unknown, written)
		}
	}
	for name, text := range overrides {
		values[name] = writtenValue{text: text}
	}

	var problems []Problem
	for _, written := range unknown {
		value, meant := writtenValue{data[written], written}, keyAtStake(properName(written))
		// Beside the key itself, a near miss has taken nothing away.
		if _, overridden := overrides[meant]; meant != "" && !overridden && values[meant].isBlank() && !value.isBlank() {
			values[meant] = value
		} else {
			problems = append(problems, Problem{written, "unknown key " + typed.Quote(written) + typed.Suggestion(properName(written), "", names)})
		}
	}
	return values, problems
}

func properName(written string) string {
	name := strings.ToLower(strings.TrimSpace(written))
	if name == "extauthz-pack-as-byte" { // As upstream's example spells it.
		name += "s"
	}
	return name
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "", ".", "").Replace

// keyAtStake returns the key with a stake that a name is a near miss of, if any. Separators do not count, so that
// trusted_hop_count is as near as trusted-hop-count.
func keyAtStake(name string) string {
	for _, k := range keys {
		if k.stake != noStake && typed.IsSlip(withoutSeparators(name), withoutSeparators(k.name)) {
			return k.name
		}
	}
	return ""
}
