package urlpath

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Normalization leaves %2F and ; alone, but many applications decode the one and drop what follows the other before they
// route. This file knows the paths that such an application could take for another than the gateway and the authorizer did.

// HidesDots says why a path with a hidden dot segment is refused.
const HidesDots = "the path hides a . or .. segment behind an escape or a semicolon"

// HiddenDots returns the expression for a normalized path, with its query, that still has such a segment, as /a/..%2Fb has.
// It needs the one for any text, which is .* for Go. For Envoy it is \C*, or a query that is not UTF-8 would keep it from matching.
func HiddenDots(anything string) string {
	return `(?i)[!->@-~]*(/|%2f|%5c)(\.|%2e){1,2}(([/;?]|%2f|%5c|%3b)` + anything + `)?`
}

var hiddenDots = regexp.MustCompile(`^` + HiddenDots(`.*`) + `$`)

// HasHiddenDots reports whether HiddenDots matches.
func HasHiddenDots(path string) bool { return hiddenDots.MatchString(path) }

// Lookalike describes the paths that could be read as below a prefix, as //admin, /admin%2Fusers and /admin;x could for /admin.
// An exact expression would be too long for Envoy, so it takes in a few more: those that are odd where the prefix stands, and have its Word.
type Lookalike struct {
	// Odd matches a whole path, without its query, that has an empty segment, an escaped slash or a parameter within the prefix's depth.
	Odd string
	// Word is a part of the prefix that every spelling has.
	Word string
}

// Envoy's limit on an expression allows so much of a prefix to count.
const lookalikeDepth, lookalikeWordBytes = 6, 64

// notInAWord is what has another spelling: an escape, or a character that could be escaped.
var notInAWord = regexp.MustCompile(`%..|[^\w.~-]`)

// LookalikeOf takes a normalized prefix other than /.
func LookalikeOf(prefix string) Lookalike {
	segments := strings.Split(strings.Trim(prefix, "/"), "/")
	earlier, oddity := fmt.Sprintf("{0,%d}", len(segments)-1), `[;\\]|%2[fF]|%5[cC]|%3[bB]`
	if len(segments) > lookalikeDepth {
		earlier = "*"
	}
	if slices.ContainsFunc(segments, notInAWord.MatchString) {
		oddity = `[;\\%]`
	}
	word := slices.MaxFunc(notInAWord.Split(segments[len(segments)-1], -1), func(a, b string) int { return len(a) - len(b) })
	const segment = `[!-.0-~]*`
	return Lookalike{Odd: `(/` + segment + `)` + earlier + `/(/|` + segment + `(` + oddity + `)).*`, Word: word[:min(len(word), lookalikeWordBytes)]}
}

// Matches takes a path with its query.
func (l Lookalike) Matches(path string) bool {
	path, _, _ = strings.Cut(path, "?")
	return strings.Contains(path, l.Word) && regexp.MustCompile(`^`+l.Odd+`$`).MatchString(path)
}
