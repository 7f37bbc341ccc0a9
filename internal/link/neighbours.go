package link

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/route"
)

// Inheritance says that one of an owner's routes has been given the guards of another namespace's.
type Inheritance struct{ Owner, From types.NamespacedName }

// ShareGuards takes the routes that several owners have for one domain on one listener, in their order. A route that comes before
// a guarded one from another namespace, with a path that the guarded one covers, takes some of its requests. So it gets those guards too.
// The arguments are not changed.
func ShareGuards(routes []*route.Route) (shared []*route.Route, inherited []Inheritance) {
	shared = slices.Clone(routes)
	// later has the routes that have been passed on the way back, by their paths. Those that repeat a policy are left out.
	later := map[string][]*route.Route{}
	for i, r := range slices.Backward(routes) {
		for _, other := range covering(later, r.Match.Prefix) {
			if r.Challenge || other.Owner.Namespace == r.Owner.Namespace || (other.Match.Exact && other.Match.Prefix != r.Match.Prefix) ||
				!other.Policy.AsksMoreThan(shared[i].Policy, true) {
				continue
			}
			if guarded := *shared[i]; guarded.Policy.With(other.Policy.Guards()...) != guarded.Policy {
				guarded.Policy = guarded.Policy.With(other.Policy.Guards()...)
				shared[i], inherited = &guarded, append(inherited, Inheritance{r.Owner, other.Owner})
			}
		}
		path := strings.TrimRight(r.Match.Prefix, "/")
		repeats := func(other *route.Route) bool { return other.Policy == r.Policy && !other.Match.Exact }
		if !r.Challenge && r.Policy.AsksMoreThan(policy.None, true) && !slices.ContainsFunc(later[path], repeats) {
			later[path] = append(later[path], r)
		}
	}
	return shared, inherited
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
