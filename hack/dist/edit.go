package main

import (
	"bytes"
	"fmt"
)

// edit replaces some text of the repository with the release's.
type edit struct{ from, to string }

// edited fails if an edit finds nothing, so that a reworded file cannot be released half filled in.
func edited(text []byte, edits ...edit) ([]byte, error) {
	for _, e := range edits {
		if !bytes.Contains(text, []byte(e.from)) {
			return nil, fmt.Errorf("there is no %q to replace", e.from)
		}
		text = bytes.ReplaceAll(text, []byte(e.from), []byte(e.to))
	}
	return text, nil
}
