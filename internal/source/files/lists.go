package files

import (
	"bytes"
	"encoding/json"
	"regexp"
)

// list is where a document's items are: the start of each, and the end of the last.
// What follows the start of one item, up to the next, is a whole item with its separator.
type list struct {
	starts []int
	end    int
}

var (
	itemsKey    = regexp.MustCompile(`^items:\s*(\s#.*\s*)?$`)
	blankOrNote = regexp.MustCompile(`^\s*(#|$)`)
	// afterItems is the document's next key, or its end. Other text in the first column goes on with a quote or a bracket.
	afterItems = regexp.MustCompile(`^(\.\.\.|[^\s\]}].*:)\s`)
)

// blockList finds the items of a document in YAML's block style, whether under items: or bare.
// Only the lines' indentation is needed, since all of an item is indented further than its dash.
func blockList(document []byte) (found list) {
	expected, dashIndent := true, -1
	for line := range bytes.Lines(document) {
		content := bytes.TrimLeft(line, " ")
		indent, isItem := len(line)-len(content), startsWithWord(content, "-")
		switch {
		case dashIndent >= 0 && indent > dashIndent, blankOrNote.Match(content):
		case isItem && (indent == dashIndent || (dashIndent < 0 && expected)):
			found.starts, dashIndent = append(found.starts, found.end), indent
		case dashIndent < 0:
			expected = itemsKey.Match(line) || string(bytes.TrimSpace(line)) == "---"
		case afterItems.Match(line):
			return found
		}
		found.end += len(line)
	}
	return found
}

// jsonList finds the items of a document in JSON, whether under "items" or bare.
func jsonList(document []byte) (found list) {
	body := bytes.TrimPrefix(document, []byte("---"))
	tokens := json.NewDecoder(bytes.NewReader(body))
	var value json.RawMessage
	token, err := tokens.Token()
	if token == json.Delim('{') {
		for token, err = tokens.Token(); err == nil && token != "items"; token, err = tokens.Token() {
			if err := tokens.Decode(&value); err != nil {
				return list{}
			}
		}
		token, err = tokens.Token()
	}
	for err == nil && token == json.Delim('[') && tokens.More() {
		if err := tokens.Decode(&value); err != nil {
			return list{}
		}
		found.end = len(document) - len(body) + int(tokens.InputOffset())
		found.starts = append(found.starts, found.end-len(value))
	}
	return found
}

func startsWithWord(text []byte, word string) bool {
	rest, found := bytes.CutPrefix(text, []byte(word))
	return found && (len(rest) == 0 || rest[0] <= ' ')
}
