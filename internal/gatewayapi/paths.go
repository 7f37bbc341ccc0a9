package gatewayapi

import (
	"cmp"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
)

// pathChange is what a redirect or a rewrite does to a path.
type pathChange struct {
	// whole replaces all of it, unless it is empty.
	whole string
	// prefix replaces the segments that have matched, if replacesPrefix is set. It has no final slash, so it may be empty.
	prefix         string
	replacesPrefix bool
}

func (r *ruleReader) readPathChange(spec *gatewayv1.HTTPPathModifier) (change pathChange) {
	var path string
	switch {
	case spec == nil:
		return change
	case spec.Type == gatewayv1.FullPathHTTPPathModifier && spec.ReplaceFullPath != nil:
		path = cmp.Or(strings.TrimSpace(*spec.ReplaceFullPath), "/")
		change.whole = path
	case spec.Type == gatewayv1.PrefixMatchHTTPPathModifier && spec.ReplacePrefixMatch != nil:
		path = cmp.Or(strings.TrimSpace(*spec.ReplacePrefixMatch), "/")
		change.prefix, change.replacesPrefix = strings.TrimRight(path, "/"), true
	default:
		r.refuse("a change of path needs the type ReplaceFullPath or ReplacePrefixMatch, and the field of that name")
		return change
	}
	if !urlpath.IsSendable(path) || len(path) > urlpath.MaxBytes {
		r.refuse("the new path %s must start with / and be percent-encoded, with no query", typed.Quote(path))
	}
	return change
}

// pathPart is some of a match's requests, and what replaces the text that it has matched, if anything does.
type pathPart struct {
	match  route.Match
	prefix string
}

// partsOf makes up for Envoy's replacing text, where the API replaces segments.
func (c pathChange) partsOf(m route.Match) []pathPart {
	switch {
	case !c.replacesPrefix:
		return []pathPart{{m, ""}}
	case !m.WholeSegments: // The match is /.
		return []pathPart{{m, c.prefix + "/"}}
	case c.prefix != "":
		return []pathPart{{m, c.prefix}}
	default: // One route for both would turn /api/x into //x.
		below := m
		below.Prefix, below.WholeSegments = m.Prefix+"/", false
		return []pathPart{{below, "/"}, {m, "/"}}
	}
}
