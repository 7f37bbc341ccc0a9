package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kourier/kourier/internal/typed"
)

// readList returns the entries of a YAML list, without reading them.
func readList(text string) (entries []yaml.Node, err error) {
	if len(text) > maxListBytes {
		return nil, errors.New("want at most 256 KiB")
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var more []yaml.Node
		var notAList *yaml.TypeError
		switch err := decoder.Decode(&more); {
		case errors.Is(err, io.EOF):
			return entries, nil
		case errors.As(err, &notAList):
			return nil, errors.New("want a YAML list, each of whose entries starts with a hyphen")
		case err != nil:
			return nil, err
		}
		entries = append(entries, more...)
	}
}

// fields are those of a YAML mapping, by their names in lower case.
type fields map[string]*yaml.Node

func fieldsOf(node *yaml.Node) (fields, error) {
	var written map[string]yaml.Node
	if node.Decode(&written) != nil || written == nil {
		return nil, errors.New("want lines of name: value, with each name once")
	}
	all := fields{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		lower := strings.ToLower(strings.TrimSpace(name))
		if all[lower] != nil {
			return nil, fmt.Errorf("%s is there twice", typed.Quote(lower))
		}
		all[lower] = new(written[name])
	}
	return all, nil
}

// only returns an error if there is a field with another name.
func (f fields) only(known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("the field %s is unknown%s", typed.Quote(name), cmp.Or(typed.Suggestion(name, "", known), "; want one of "+strings.Join(known, ", ")))
		}
	}
	return nil
}

// text returns a field as it was typed, whatever type YAML would give it. A list's items are put on a line each.
func (f fields) text(name string) (string, error) {
	var one string
	var several []string
	switch {
	case f[name] == nil || f[name].Decode(&one) == nil:
		return strings.TrimSpace(one), nil
	case f[name].Decode(&several) == nil:
		return strings.TrimSpace(strings.Join(several, "\n")), nil
	default:
		return "", fmt.Errorf("%s is neither text nor a list of texts", typed.Quote(name))
	}
}

// isEmpty is true of an entry that is only a hyphen.
func isEmpty(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
