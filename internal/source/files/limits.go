package files

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/kourier/kourier/internal/typed"
)

const (
	// maxFileBytes fits what kubectl prints for about 15,000 Ingresses. A file's aliases may stand for as much again.
	// The same objects are longer in JSON, and are not parsed all at once.
	maxFileBytes, maxJSONListBytes = 64 << 20, 256 << 20
	// Behind an alias, each value counts for this much more than its length, since even an empty one takes memory.
	bytesPerValue, bytesPerMap = 32, 256
	maxDepth                   = 1000
	// maxKeys is for one map. The YAML library compares each key with every other, so all of a file's maps share its square.
	maxKeys = 20_000
	// maxProbeBytes is for the YAML in a Service's annotation, and again for what its aliases stand for.
	maxProbeBytes = 64 << 10
)

var (
	errSize    = errors.New("the file is larger than 64 MiB, or than 256 MiB for one list in JSON")
	errAliases = errors.New("the file's aliases stand for more than 64 MiB")
	errDepth   = errors.New("values are nested more than 1,000 deep, or an anchor holds itself")
	errKeys    = errors.New("too many keys: a file may have one map of 20,000, or 100 of 2,000")
	errProbe   = errors.New("the probe, or what its aliases stand for, is larger than 64 KiB")
)

// budget is what a text may still cost to decode. A small one can take all memory or minutes, so it is spent beforehand.
type budget struct {
	aliasedBytes, keyPairs int64
}

func newFileBudget() budget { return budget{aliasedBytes: maxFileBytes, keyPairs: maxKeys * maxKeys} }

func (b *budget) isSpent() bool { return b.aliasedBytes < 0 || b.keyPairs < 0 }

// spendOnAliases must pass for a document before anything else follows its aliases.
func (b *budget) spendOnAliases(node *yaml.Node, depth int, aliased bool) error {
	if aliased && node.Kind == yaml.MappingNode {
		b.aliasedBytes -= bytesPerMap
	} else if aliased {
		b.aliasedBytes -= int64(bytesPerValue + len(node.Value))
	}
	switch {
	case b.aliasedBytes < 0:
		return errAliases
	case depth > maxDepth:
		return errDepth
	case node.Kind == yaml.AliasNode:
		return b.spendOnAliases(node.Alias, depth+1, true)
	}
	for _, child := range node.Content {
		if err := b.spendOnAliases(child, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}

// spendOnMaps pays for decoding a node whole.
func (b *budget) spendOnMaps(node *yaml.Node) error {
	node = target(node)
	err := b.spendOnKeys(node)
	for i := 0; err == nil && i < len(node.Content); i++ {
		err = b.spendOnMaps(node.Content[i])
	}
	return err
}

// spendOnEnvelope pays only for what tells a map's kind, so that a document of an unused kind may hold anything.
func (b *budget) spendOnEnvelope(node *yaml.Node) error {
	err := b.spendOnKeys(node)
	for i := 0; err == nil && i < len(node.Content); i += 2 {
		key, value := target(node.Content[i]), target(node.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			err = b.spendOnMaps(key)
		case key.Value == "<<":
			err = b.spendOnMaps(value)
		case key.Value == "apiVersion", key.Value == "kind", key.Value == "items":
			err = b.spendOnKeys(value)
		}
	}
	return err
}

// spendOnKeys also finds a repeated key, for which the library would make one error for each pair of its copies.
func (b *budget) spendOnKeys(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	keys := int64(len(node.Content) / 2)
	b.keyPairs -= keys * keys
	if b.keyPairs < 0 {
		return fmt.Errorf("line %d: %w", node.Line, errKeys)
	}
	type spelling struct {
		kind  yaml.Kind
		value string
	}
	lines := map[spelling]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if first, seen := lines[spelling{key.Kind, key.Value}]; seen {
			return fmt.Errorf("line %d: mapping key %s already defined at line %d", key.Line, typed.Quote(key.Value), first)
		}
		lines[spelling{key.Kind, key.Value}] = key.Line
	}
	return nil
}

func checkProbeSize(text string) error {
	if len(text) > maxProbeBytes {
		return errProbe
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return err
	}
	err := (&budget{aliasedBytes: maxProbeBytes}).spendOnAliases(&document, 0, false)
	if errors.Is(err, errAliases) {
		return errProbe
	}
	return err
}

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
