package generator

import (
	"maps"
	"strings"
)

// withoutSecondHop returns the paths that do at once what a path back to the gateway would do in two hops.
// If it is no such path, or its target's paths cannot be had, it stays as it is.
func (t *translation) withoutSecondHop(outer *path) []*path {
	// A challenge is exempt from the authorizer, which must not make the target's paths so.
	if t.finder == nil || outer.rewriteHost == "" || outer.challenge || len(outer.splits) != 1 || !outer.splits[0].backend.IsGateway() {
		return []*path{outer}
	}
	dest := t.destinationOf(normalHost(outer.rewriteHost))
	if dest == nil || !t.makeRoom(outer, dest) {
		return []*path{outer}
	}
	if dest.group.paths == nil {
		dest.readPaths([]*hostGroup{dest.group})
	}
	if !dest.complete() {
		t.report(TargetMissing, "Ingress %s, which rewriteHost leads to, is not served whole: its status says why", dest.name)
	}

	var paths []*path
	for _, inner := range dest.group.paths {
		joined, possible := join(outer, inner)
		if !possible || inner.challenge { // A challenge is about the target's own domain.
			continue
		}
		joined.name, joined.target = outer.name+" to "+dest.name.String()+" "+inner.name, dest.target
		paths = append(paths, joined)
		if joined.match.Prefix == outer.match.Prefix && maps.Equal(joined.match.Headers, outer.match.Headers) {
			return paths // It takes all the requests that are left.
		}
	}
	// The second hop would answer the rest with 404. They must not fall to the mapping's later paths.
	return append(paths, &path{name: outer.name, match: outer.match, policies: dest.policies, target: dest.target, notFound: true})
}

// join returns the path for the requests that take outer and then inner, or false if none can.
func join(outer, inner *path) (*path, bool) {
	joined := &path{match: outer.match, headers: inner.headers, rewriteHost: inner.rewriteHost, policies: inner.policies}
	if joined.rewriteHost == "" {
		joined.rewriteHost = outer.rewriteHost
	}
	if strings.HasPrefix(inner.match.Prefix, outer.match.Prefix) {
		joined.match.Prefix = inner.match.Prefix
	} else if !strings.HasPrefix(outer.match.Prefix, inner.match.Prefix) {
		return nil, false
	}

	// The inner path would see the request as the outer one has changed it. An empty value asks only for the header.
	set := overlay(outer.splits[0].Headers, outer.headers)
	seen := overlay(set, map[string]string{":authority": outer.rewriteHost})
	joined.match.Headers = overlay(outer.match.Headers)
	for name, wanted := range inner.match.Headers {
		value, isSet := seen[name]
		if !isSet {
			value = outer.match.Headers[name]
		}
		if !isSet && value == "" {
			joined.match.Headers[name] = wanted
		} else if wanted != "" && wanted != value {
			return nil, false
		}
	}

	for _, s := range inner.splits {
		s.Headers = overlay(set, s.Headers)
		joined.splits = append(joined.splits, s)
	}
	return joined, true
}

// overlay returns a new map with the entries of all these. Later ones win.
func overlay(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
