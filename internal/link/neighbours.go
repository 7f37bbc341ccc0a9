package link

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
)

// Takeover says that one of an owner's routes takes requests from a guarded route of another's. With Inherits, it has been given those guards.
type Takeover struct {
	Owner, From types.NamespacedName
	Inherits    bool
}

// maxInherited bounds the routes whose guards one route is given. Past that, it admits nobody.
const maxInherited = 4

// ShareGuards takes the routes that several owners have for one domain on one listener, in their order. A route that comes before a guarded
// one from another namespace, and takes some of its requests, gets those guards too. But not if it is the older: a newcomer must not close another's paths.
// Nor does a stub pass on its denial.
//
// Within a namespace each route is meant to have its own guards, with one exception. Nobody knows which requests a route that
// is Approximate is for, so its guards go to all that might take some. The arguments are not changed.
func ShareGuards(routes []*route.Route) (shared []*route.Route, takeovers []Takeover) {
	shared = slices.Clone(routes)
	// These have the guarded routes that have been passed on the way back: by their paths, or if they are approximate, by their namespaces.
	later, approximate := map[string][]*route.Route{}, map[string][]*route.Route{}
	for i, r := range slices.Backward(routes) {
		if r.Challenge {
			continue
		}
		foreign := slices.DeleteFunc(covering(later, r.Match.Prefix), func(other *route.Route) bool {
			return other.Owner.Namespace == r.Owner.Namespace || (other.Match.Exact && other.Match.Prefix != r.Match.Prefix)
		})
		own := slices.DeleteFunc(slices.Clone(approximate[r.Owner.Namespace]), func(other *route.Route) bool {
			return !strings.HasPrefix(r.Match.Prefix+"/", other.Match.Prefix) && !strings.HasPrefix(other.Match.Prefix, r.Match.Prefix)
		})
		var more []Takeover
		shared[i], more = inherit(r, slices.Concat(own, foreign))
		takeovers = append(takeovers, more...)

		switch path := strings.TrimRight(r.Match.Prefix, "/"); {
		case !r.Policy.KeepsAnyoneOut():
		case r.Approximate:
			approximate[r.Owner.Namespace] = append(approximate[r.Owner.Namespace], r)
		case !r.Stub:
			later[path] = append(later[path], r)
		}
	}
	return shared, takeovers
}

// inherit returns a route with the guards that it lacks of some later ones, whose paths it has a part of.
func inherit(r *route.Route, later []*route.Route) (heir *route.Route, takeovers []Takeover) {
	heir = r
	inherited, spared := 0, 0
	for _, other := range later {
		switch {
		case disjoint(r.Match.Headers, other.Match.Headers) || disjoint(r.Match.Query, other.Match.Query) || !other.Policy.AsksMoreThan(heir.Policy, true):
		case !other.Approximate && r.Created.Before(other.Created):
			if spared++; spared <= maxInherited {
				takeovers = append(takeovers, Takeover{r.Owner, other.Owner, false})
			}
		case inherited == maxInherited:
			closed := *r
			closed.Policy = r.Policy.With(policy.Denial(*problem.New(problem.LimitExceeded, "it takes over the paths of too many guarded routes")))
			return &closed, takeovers
		default:
			guarded := *heir
			if guarded.Policy = heir.Policy.With(other.Policy.Guards()...); guarded.Policy != heir.Policy {
				heir, inherited, takeovers = &guarded, inherited+1, append(takeovers, Takeover{r.Owner, other.Owner, true})
			}
		}
	}
	return heir, takeovers
}

// disjoint reports whether no request has the values that both ask for. An empty one stands for any.
func disjoint(a, b map[string]string) bool {
	for name, value := range a {
		if value != "" && b[name] != "" && b[name] != value {
			return true
		}
	}
	return false
}

// covering returns the routes for a path, and for each of its parents.
func covering(byPath map[string][]*route.Route, path string) (routes []*route.Route) {
	for path = strings.TrimRight(path, "/"); path != ""; path = path[:strings.LastIndex(path, "/")] {
		routes = append(routes, byPath[path]...)
	}
	return append(routes, byPath[""]...)
}

// RefuseLookalikes takes all the routes that a merged host has on one port, and refuses the other spellings of their
// guarded paths. With fallsThrough, the requests that match none go on to a wildcard, whose routes may have no guard.
func RefuseLookalikes(routes []*route.Route, fallsThrough bool) []*route.Route {
	if !fallsThrough {
		return refuseLookalikes(routes, true)
	}
	all := refuseLookalikes(append(slices.Clip(routes), &route.Route{Match: route.Match{Prefix: "/"}, Policy: policy.None}), true)
	return all[:len(all)-1]
}
