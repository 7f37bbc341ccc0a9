// Package urlpath normalizes a path as Envoy does, so that an Ingress's paths match the requests that they are written for.
package urlpath

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	escape  = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	slashes = regexp.MustCompile(`//+`)
	// Java servers ignore a segment's parameters, so Envoy 1.40 takes ..;x for .. too.
	dotsWithParameters = regexp.MustCompile(`(/\.\.?);[^/]*`)
)

// Envoy removes the escapes of unreserved characters, and escapes the unsafe ones.
const (
	unreserved = "-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	unsafe     = "\"<>^`{|}"
)

const (
	// MaxBytes is the longest path that a route may match.
	MaxBytes = 2048
	// ChallengePrefix starts the path of every ACME challenge.
	ChallengePrefix = "/.well-known/acme-challenge/"
)

// IsSendable reports whether a client could send a path as it is written.
func IsSendable(path string) bool {
	return strings.HasPrefix(path, "/") && !strings.ContainsFunc(path, isUnsendable)
}

func isUnsendable(r rune) bool { return r <= ' ' || r > '~' || r == '?' || r == '#' }

// SendableStart returns as much of a bad path as a route can match. One without its first slash gets that.
func SendableStart(path string) string {
	path = "/" + strings.TrimPrefix(path[:min(len(path), MaxBytes-1)], "/")
	return path[:strings.IndexFunc(path+" ", isUnsendable)]
}

// Normalize returns a path that begins with a slash, and has no query, as Envoy's router sees it.
func Normalize(path string, mergeSlashes bool) string {
	path = dotsWithParameters.ReplaceAllString(path, "$1")
	path = escape.ReplaceAllStringFunc(path, func(escaped string) string {
		code, _ := strconv.ParseUint(escaped[1:], 16, 8)
		if plain := string(rune(code)); strings.Contains(unreserved, plain) {
			return plain
		}
		return escaped
	})
	for _, r := range unsafe {
		path = strings.ReplaceAll(path, string(r), fmt.Sprintf("%%%02X", r))
	}
	path = withoutDotSegments(strings.ReplaceAll(path, `\`, "/"))
	if mergeSlashes {
		path = slashes.ReplaceAllString(path, "/")
	}
	return path
}

// NormalizePrefix is Normalize for the start of a path, whose last segment may go on: /. is the start of /.env.
func NormalizePrefix(prefix string, mergeSlashes bool) string {
	const rest = "z" // Not a hexadecimal digit, so it completes no escape.
	return strings.TrimSuffix(Normalize(prefix+rest, mergeSlashes), rest)
}

// withoutDotSegments keeps empty segments, which path.Clean would not.
func withoutDotSegments(path string) string {
	segments := strings.Split(path, "/")[1:]
	var kept []string
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// StartOfPattern returns a prefix of every path that a regular expression matches. It is / if none longer is certain.
func StartOfPattern(pattern string) string {
	if len(pattern) > MaxBytes {
		return "/"
	}
	compiled, err := regexp.Compile(strings.TrimPrefix(pattern, "^"))
	if err != nil { // Other dialects have more.
		return "/"
	}
	if start, _ := compiled.LiteralPrefix(); IsSendable(start) {
		return start
	}
	return "/"
}
