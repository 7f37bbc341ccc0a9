package urlpath

import (
	"fmt"
	"net/url"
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

// Lookalikes returns expressions that a path with its query matches, all of them, if it could be read as below a normalized prefix
// other than /. For /admin, such are //admin, /admin%2Fusers and /admin;x. One exact expression would be too long for Envoy, so these ask for
// the prefix's first segment at the start, its last one anywhere, and something odd within its depth. For anything, see HiddenDots.
func Lookalikes(prefix string, wholeSegments bool, anything string) []string {
	const (
		slash, semicolon = `[/\\]|%2[fF]|%5[cC]`, `;|%3[bB]`
		// These are the characters of a path, and those of one segment.
		inPath, inSegment = `[!->@-~]*`, `[!-.0->@-~]*`
		// deepest keeps the first expression within Envoy's limit.
		deepest = 6
	)
	segments := strings.Split(strings.Trim(prefix, "/"), "/")
	last := len(segments) - 1
	segmentThenRest := func(i int) string {
		pattern, complete := inAnySpelling(segments[i])
		if !complete || (i == last && !wholeSegments && !strings.HasSuffix(prefix, "/")) {
			return pattern + anything
		}
		return pattern + `((\?|` + slash + `|` + semicolon + `)` + anything + `)?`
	}

	earlier, oddity := fmt.Sprintf("{0,%d}", last), `\\|%2[fF]|%5[cC]|`+semicolon
	if last >= deepest {
		earlier = "*"
	}
	if strings.ContainsFunc(prefix, func(r rune) bool { return r != '/' && !strings.ContainsRune(unreserved, r) }) {
		oddity = `[\\;%` + subDelimiters + `]` // The prefix's own characters have two spellings.
	}
	all := []string{
		`(/` + inSegment + `)` + earlier + `/(/|` + inSegment + `(` + oddity + `))` + anything,
		`(` + slash + `|(` + semicolon + `)` + inSegment + `)+` + segmentThenRest(0),
	}
	if last > 0 {
		all = append(all, inPath+`(`+slash+`)`+segmentThenRest(last))
	}
	return all
}

// subDelimiters are the characters that normalization neither escapes nor unescapes.
const subDelimiters = `!$&'()*+,:=@\[\]`

var character = regexp.MustCompile(`%[0-9a-fA-F]{2}|.`)

// inAnySpelling matches a segment whichever of its characters are escaped, and in whichever case. Of a long one it matches only the start.
func inAnySpelling(segment string) (pattern string, complete bool) {
	instructions := 40 // What Envoy's limit leaves.
	for _, written := range character.FindAllString(segment, -1) {
		plain, err := url.PathUnescape(written)
		if err != nil {
			plain = written
		}
		part, cost := regexp.QuoteMeta(written), 1
		if !strings.Contains(unreserved, plain) {
			part, cost = fmt.Sprintf(`(?i:%%%02x)`, plain[0]), 3
			if plain[0] > ' ' && plain[0] <= '~' && plain != "?" {
				part, cost = `(`+part+`|`+regexp.QuoteMeta(plain)+`)`, 7
			}
		}
		if instructions -= cost; instructions < 0 {
			return pattern, false
		}
		pattern += part
	}
	return pattern, true
}

// IsLookalike reports whether a path with its query matches all Lookalikes.
func IsLookalike(path, prefix string, wholeSegments bool) bool {
	return !slices.ContainsFunc(Lookalikes(prefix, wholeSegments, `.*`), func(pattern string) bool {
		return !regexp.MustCompile(`^` + pattern + `$`).MatchString(path)
	})
}
