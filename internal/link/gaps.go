package link

import (
	"math"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/urlpath"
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

// refuseLookalikes adds a refusal for each prefix whose other spellings would fall to a route with laxer guards. The application
// behind that route might take //admin for /admin, which it must not serve to all. The refusal stands as late as it can,
// just before the first route that could take such a request, so that it never shadows a prefix that only resembles its own.
func refuseLookalikes(routes []*route.Route, public bool) (all []*route.Route) {
	if len(routes) == 1 { // As on most hosts, there is nothing to fall to.
		return routes
	}
	type stem struct {
		prefix             string
		local, endsSegment bool
		place              int
	}
	// later has the routes that have been passed on the way back: for each unescaped prefix their policies, and the place of the first.
	later, refused, refusalsAt := map[string]laterRoutes{}, map[stem]bool{}, map[int][]*route.Route{}
	for i, r := range slices.Backward(routes) {
		place, laxer := fallsTo(r, later, public)
		key := stem{strings.TrimRight(r.Match.Prefix, "/"), r.Match.Local, r.Match.WholeSegments || strings.HasSuffix(r.Match.Prefix, "/"), place}
		if laxer && !r.Challenge && !refused[key] {
			refused[key] = true
			match := route.Match{Local: r.Match.Local, Prefix: r.Match.Prefix, WholeSegments: r.Match.WholeSegments || r.Match.Exact, Lookalikes: true}
			refusalsAt[place] = append(refusalsAt[place], &route.Route{Name: r.Name, Match: match, Action: route.Lookalike, Policy: r.Policy, UnderPrefix: r.UnderPrefix, Merging: r.Merging})
		}
		prefix := urlpath.Unescaped(r.Match.Prefix)
		policies := later[prefix].policies
		if !slices.Contains(policies, r.Policy) {
			policies = append(policies, r.Policy)
		}
		later[prefix] = laterRoutes{i, policies}
	}
	for i, r := range routes {
		all = append(append(all, refusalsAt[i]...), r)
	}
	return all
}

type laterRoutes struct {
	first    int
	policies []*policy.Policy
}

// fallsTo returns the place of the first later route with a shorter part of a route's prefix, and whether any such route asks less.
func fallsTo(r *route.Route, later map[string]laterRoutes, public bool) (place int, laxer bool) {
	if strings.Trim(r.Match.Prefix, "/") == "" {
		return 0, false
	}
	// A target that is missing may have had any guard.
	unknown := (r.UnderPrefix || r.Mapped) && r.Target == nil && r.IsBroken()
	place, prefix := math.MaxInt, urlpath.Unescaped(r.Match.Prefix)
	for end := 1; end < len(prefix); end++ {
		if shorter, found := later[prefix[:end]]; found {
			place = min(place, shorter.first)
			laxer = laxer || unknown || slices.ContainsFunc(shorter.policies, func(other *policy.Policy) bool { return r.Policy.AsksMoreThan(other, public) })
		}
	}
	return place, laxer
}
