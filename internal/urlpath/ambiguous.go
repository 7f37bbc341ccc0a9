package urlpath

import (
	"fmt"
	"iter"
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
		// deepest keeps the last expression within Envoy's limit.
		deepest = 6
	)
	segments := strings.Split(strings.Trim(prefix, "/"), "/")
	last := len(segments) - 1
	// segmentAt matches a segment behind something. A long one takes two expressions, for its start and its end.
	segmentAt := func(before string, i int) []string {
		rest := `((\?|` + slash + `|` + semicolon + `)` + anything + `)?`
		if i == last && !wholeSegments && !strings.HasSuffix(prefix, "/") {
			rest = anything
		}
		characters := character.FindAllString(segments[i], -1)
		start := inAnySpelling(slices.All(characters))
		if len(start) == len(characters) {
			return []string{before + strings.Join(start, "") + rest}
		}
		end := inAnySpelling(slices.Backward(characters))
		slices.Reverse(end)
		return []string{before + strings.Join(start, "") + anything, inPath + strings.Join(end, "") + rest}
	}

	earlier, oddity := fmt.Sprintf("{0,%d}", last), `\\|%2[fF]|%5[cC]|`+semicolon
	if last >= deepest {
		earlier = "*"
	}
	// The prefix's own characters may have a second spelling: @ is %40, and %C3 is %c3.
	switch {
	case escapedSign.MatchString(prefix):
		oddity = `[\\;%!$&'()*+,:=@\[\]]`
	case strings.ContainsFunc(prefix, func(r rune) bool { return r != '/' && !strings.ContainsRune(unreserved, r) }):
		oddity = `[\\;%]`
	}
	all := segmentAt(`(`+slash+`|(`+semicolon+`)`+inSegment+`)+`, 0)
	if last > 0 {
		all = append(all, segmentAt(`/`+inPath+`(`+slash+`)`, last)...)
	}
	return append(all, `(/`+inSegment+`)`+earlier+`/(/|`+inSegment+`(`+oddity+`))`+anything)
}

var (
	character = regexp.MustCompile(`%[0-9a-fA-F]{2}|.`)
	// escapedSign matches the escapes of the characters that normalization neither escapes nor unescapes.
	escapedSign = regexp.MustCompile(`(?i)%(2[146-9a-c]|3[ad]|40|5[bd])`)
)

// inAnySpelling returns an expression for each of a segment's characters, escaped or not and in either case, until Envoy's limit is near.
func inAnySpelling(characters iter.Seq2[int, string]) (patterns []string) {
	instructions := 40
	for _, written := range characters {
		plain := Unescaped(written)
		part, cost := regexp.QuoteMeta(written), len(written)
		if !strings.Contains(unreserved, plain) {
			part, cost = fmt.Sprintf(`(?i:%%%02x)`, plain[0]), 3
			if plain[0] > ' ' && plain[0] <= '~' && plain != "?" {
				part, cost = `(`+part+`|`+regexp.QuoteMeta(plain)+`)`, 7
			}
		}
		if instructions -= cost; instructions < 0 {
			break
		}
		patterns = append(patterns, part)
	}
	return patterns
}

// Unescaped returns a prefix as an application would read it, so that /%40me counts as a part of /@me/keys. A stray % stays.
func Unescaped(prefix string) string {
	return escape.ReplaceAllStringFunc(prefix, func(escaped string) string {
		plain, _ := url.PathUnescape(escaped) // It is well formed.
		return plain
	})
}

// IsLookalike reports whether a path with its query matches all Lookalikes.
func IsLookalike(path, prefix string, wholeSegments bool) bool {
	return !slices.ContainsFunc(Lookalikes(prefix, wholeSegments, `.*`), func(pattern string) bool {
		return !regexp.MustCompile(`^` + pattern + `$`).MatchString(path)
	})
}
