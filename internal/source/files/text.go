package files

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kourier/kourier/internal/typed"
)

// textFields hold only strings, so an unquoted true, 010 or 1.10 under them means just those characters.
var textFields = []string{
	"data", "stringData", "annotations", "labels", "selector", "appendHeaders", "exact", "hosts", "config",
	"name", "namespace", "serviceName", "serviceNamespace", "secretName", "secretNamespace", "resourceVersion",
}

// unquotedValue is text that kubectl would read as a number or as true or false.
type unquotedValue struct {
	key, field string
	line       int
}

// advice leaves out the value, which may be a Secret's.
func (u unquotedValue) advice() string {
	subject := typed.Quote(u.key)
	if u.key != u.field {
		subject += " in " + u.field
	}
	return fmt.Sprintf("kubectl refuses %s, since YAML reads its value as a number or as true or false; put the value in quotes", subject)
}

// keepText makes a string of each value under one of the textFields. The node is the value of key, and field is the
// one of those that it is under, if any.
func keepText(node *yaml.Node, key, field string) (unquoted []unquotedValue) {
	if field != "" && node.Kind == yaml.ScalarNode && node.Tag != "!!null" && node.Tag != "!!merge" {
		if key != "" && isNotTextToKubectl(node) {
			unquoted = append(unquoted, unquotedValue{key, field, node.Line})
		}
		node.Tag = "!!str"
	}
	for i, child := range node.Content {
		childKey, childField := key, field
		if node.Kind == yaml.MappingNode {
			childKey = "" // A key itself is text to kubectl too.
			if i%2 == 1 {
				childKey = node.Content[i-1].Value
			}
		}
		if field == "" && slices.Contains(textFields, childKey) {
			childField = childKey
		}
		unquoted = append(unquoted, keepText(child, childKey, childField)...)
	}
	return unquoted
}

// isNotTextToKubectl also finds yes, no, on and off. kubectl reads them as YAML 1.1 does, and so does our library when it is asked for a bool.
func isNotTextToKubectl(scalar *yaml.Node) bool {
	if scalar.Tag == "!!str" {
		return scalar.Style == 0 && len(scalar.Value) <= len("off") && scalar.Decode(new(bool)) == nil
	}
	return scalar.Tag == "!!bool" || scalar.Tag == "!!int" || scalar.Tag == "!!float"
}
