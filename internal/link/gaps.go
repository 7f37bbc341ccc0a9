package link

import (
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/route"
)

// closeGaps gives a linked host the routes for the requests that would otherwise escape a policy.
func (l *linker) closeGaps(host *route.VirtualHost) {
	linked := host.Routes()
	routes := refuseLookalikes(linked, host.Public)
	// Without a route a request has no policy, and a page could not read its 404.
	if l.own.HasCORS && !slices.ContainsFunc(routes, func(r *route.Route) bool { return r.Match.TakesAll() }) {
		routes = append(routes, &route.Route{Name: "no path", Match: route.Match{Prefix: "/", Local: !host.Public}, Action: route.NoPath, Policy: l.own})
	}
	if len(routes) > len(linked) {
		host.Rules = []*route.Rule{{Local: !host.Public, Routes: routes}}
	}
}

// refuseLookalikes adds a refusal behind the routes of each prefix whose other spellings would fall to a route
// with laxer guards. The application behind that route might take //admin for /admin, which it must not serve to all.
func refuseLookalikes(routes []*route.Route, public bool) []*route.Route {
	type stem struct {
		prefix             string
		local, endsSegment bool
	}
	var reversed []*route.Route
	later, refused := map[string][]*policy.Policy{}, map[stem]bool{}
	for _, r := range slices.Backward(routes) {
		key := stem{strings.TrimRight(r.Match.Prefix, "/"), r.Match.Local, r.Match.WholeSegments || strings.HasSuffix(r.Match.Prefix, "/")}
		if !r.Challenge && !refused[key] && fallsToLaxer(r, later, public) {
			refused[key] = true
			match := route.Match{Local: r.Match.Local, Prefix: r.Match.Prefix, WholeSegments: r.Match.WholeSegments, Lookalikes: true}
			reversed = append(reversed, &route.Route{Name: r.Name, Match: match, Action: route.Lookalike, Policy: r.Policy, UnderPrefix: r.UnderPrefix})
		}
		if !slices.Contains(later[r.Match.Prefix], r.Policy) {
			later[r.Match.Prefix] = append(later[r.Match.Prefix], r.Policy)
		}
		reversed = append(reversed, r)
	}
	slices.Reverse(reversed)
	return reversed
}

// fallsToLaxer takes the policies of the later routes, by their prefixes.
func fallsToLaxer(r *route.Route, later map[string][]*policy.Policy, public bool) bool {
	if strings.Trim(r.Match.Prefix, "/") == "" {
		return false
	}
	for end := 1; end < len(r.Match.Prefix); end++ {
		if slices.ContainsFunc(later[r.Match.Prefix[:end]], func(other *policy.Policy) bool { return r.Policy.AsksMoreThan(other, public) }) {
			return true
		}
	}
	return false
}
