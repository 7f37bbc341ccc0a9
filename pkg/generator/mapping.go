package generator

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// withoutSecondHop returns the paths that do at once what a path back to the gateway would do in two hops.
// If it is no such path, or its target's paths cannot be had, it stays as it is.
func (t *translation) withoutSecondHop(outer *path, virtualHosts int) []*path {
	// A challenge is exempt from all rules, which must not make the target's paths so.
	if t.finder == nil || outer.rewriteHost == "" || outer.challenge || len(outer.splits) != 1 || !outer.splits[0].backend.IsGateway() {
		return []*path{outer}
	}
	dest := t.destinationOf(normalHost(outer.rewriteHost))
	if dest == nil {
		return []*path{outer}
	}
	// Even with a second hop, the target must wait for this host: a gateway may still have its earlier paths here.
	outer.target = dest.target
	if dest.name != t.name && dest.named(dest.inherited.public) && !outer.takesAll() { // Only a whole host inherits prefixes.
		return []*path{outer}
	}
	if !t.makeRoom(outer, dest, virtualHosts) {
		t.report(TargetIgnored, "Ingress %s has too many routes to inherit, so requests for it cross the gateway twice", dest.name)
		return []*path{outer}
	}
	if paths := t.inheritPaths(outer, dest); len(paths) > 0 {
		return paths
	}
	return []*path{outer}
}

// inheritPaths returns nothing if no request for the outer path could match a path of the destination.
func (t *translation) inheritPaths(outer *path, dest *destination) (paths []*path) {
	if dest.group.paths == nil {
		dest.readPaths([]*hostGroup{dest.group})
	}
	// Routes set headers after the authorizer has, so a mapping could otherwise tell the target who the user is.
	set := overlay(outer.splits[0].Headers, outer.headers)
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if t.passesForIdentity(name) {
			delete(set, name)
			t.report(HeaderIgnored, "%s: header %q is not set, because only the authorizer may tell it to a target", outer.name, name)
		} else if name == "authorization" && dest.inherited.public.verifiesTokens {
			delete(set, name)
			t.report(HeaderIgnored, tokenKept, outer.name)
		}
	}

	for _, inner := range dest.group.paths {
		joined, possible := join(outer, set, inner)
		if !possible || inner.challenge { // A challenge is about the target's own domain.
			continue
		}
		joined.name, joined.target, joined.policies = outer.name+" to "+dest.name.String()+" "+inner.name, dest.target, dest.inherited
		paths = append(paths, joined)
		if inner.isBroken() {
			dest.broken = true
			t.report(TargetMissing, "Ingress %s, which rewriteHost leads to, is not served whole: its status says why", dest.name)
		}
		if joined.match.Prefix == outer.match.Prefix && maps.Equal(joined.match.Headers, outer.match.Headers) {
			return paths // It takes all the requests that are left.
		}
	}
	if len(paths) == 0 {
		return nil
	}
	// The second hop would answer the rest with 404. They must not fall to the mapping's later paths.
	return append(paths, &path{name: outer.name, match: outer.match, policies: dest.inherited, target: dest.target, notFound: true})
}

// passesForIdentity reports whether an application could take a header for one of the authorizer's, as CGI does X_User for X-User.
func (t *translation) passesForIdentity(name string) bool {
	return t.cfg.Authorization.Enabled() && slices.ContainsFunc(t.cfg.Authorization.UpstreamHeaders, func(identity string) bool {
		return hyphenate(identity) == hyphenate(name)
	})
}

// join returns the path for the requests that take outer, which sets some headers, and then inner. It is false if none can.
func join(outer *path, set map[string]string, inner *path) (*path, bool) {
	joined := &path{match: outer.match, headers: inner.headers, rewriteHost: cmp.Or(inner.rewriteHost, outer.rewriteHost)}
	if strings.HasPrefix(inner.match.Prefix, outer.match.Prefix) {
		joined.match.Prefix = inner.match.Prefix
	} else if !strings.HasPrefix(outer.match.Prefix, inner.match.Prefix) {
		return nil, false
	}

	// The inner path would see the request as the outer one has changed it. An empty value asks only for the header.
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
