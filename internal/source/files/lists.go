package files

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// jsonList is a file that holds one list in JSON, as kubectl get -o json prints it. The YAML library builds a
// whole document before it returns any of it, in some twenty times the memory of its text. So it is given one item at a time.
type jsonList struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Items      []jsonItem `json:"items"`
}

// jsonItem is where an item is in the file.
type jsonItem struct{ start, end, linesBefore int }

// readJSONList reports false for any other file, and for a list with no items.
func readJSONList(text []byte) (list jsonList, isList bool) {
	var last jsonItem
	locate := json.WithUnmarshalers(json.UnmarshalFromFunc(func(in *jsontext.Decoder, item *jsonItem) error {
		value, err := in.ReadValue()
		item.end = int(in.InputOffset())
		item.start = item.end - len(value)
		item.linesBefore = last.linesBefore + bytes.Count(text[last.start:item.start], []byte("\n"))
		last = *item
		return err
	}))
	err := json.Unmarshal(text, &list, locate)
	return list, err == nil && len(list.Items) > 0 && strings.HasSuffix(strings.ToLower(list.Kind), "list")
}

// element is the kind of the items that name none.
func (l jsonList) element() string { return l.Kind[:len(l.Kind)-len("list")] }
