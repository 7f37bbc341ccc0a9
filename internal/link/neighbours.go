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
// The arguments are not changed.
func ShareGuards(routes []*route.Route) (shared []*route.Route, takeovers []Takeover) {
	shared = slices.Clone(routes)
	// later has the guarded routes that have been passed on the way back, by their paths.
	later := map[string][]*route.Route{}
	for i, r := range slices.Backward(routes) {
		inherited, told := 0, 0
		for _, other := range covering(later, r.Match.Prefix) {
			if r.Challenge || !takesFrom(r, other) || !other.Policy.AsksMoreThan(shared[i].Policy, true) {
				continue
			}
			if !other.Approximate && r.Created.Before(other.Created) {
				if told++; told <= maxInherited {
					takeovers = append(takeovers, Takeover{r.Owner, other.Owner, false})
				}
				continue
			}
			guarded := *shared[i]
			if inherited++; inherited > maxInherited {
				guarded.Policy, shared[i] = r.Policy.With(policy.Denial(*problem.New(problem.LimitExceeded, "it takes over the paths of too many guarded routes"))), &guarded
				break
			}
			if guarded.Policy = guarded.Policy.With(other.Policy.Guards()...); guarded.Policy != shared[i].Policy {
				shared[i], takeovers = &guarded, append(takeovers, Takeover{r.Owner, other.Owner, true})
			}
		}
		if path := strings.TrimRight(r.Match.Prefix, "/"); !r.Challenge && r.Policy.KeepsAnyoneOut() {
			later[path] = append(later[path], r)
		}
	}
	return shared, takeovers
}

// takesFrom reports whether a route gets requests whose guard is that of a later one, which is for its path or a parent of that.
// Within a namespace, each route is meant to have its own guards. But a match that cannot be served might have come first among those for its path.
func takesFrom(r, later *route.Route) bool {
	disjoint := func(a, b map[string]string) bool {
		for name, value := range a {
			if value != "" && b[name] != "" && b[name] != value {
				return true
			}
		}
		return false
	}
	switch sameNamespace := r.Owner.Namespace == later.Owner.Namespace; {
	case sameNamespace != later.Approximate:
		return false
	case later.Approximate && strings.TrimRight(r.Match.Prefix, "/") != strings.TrimRight(later.Match.Prefix, "/"):
		return false
	default:
		return (!later.Match.Exact || later.Match.Prefix == r.Match.Prefix) && !disjoint(r.Match.Headers, later.Match.Headers) && !disjoint(r.Match.Query, later.Match.Query)
	}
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
