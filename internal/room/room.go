// Package room keeps the configuration from filling the gateways' memory. It adds up what each owner is estimated to cost them,
// and says whether one more fits.
package room

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// percentForConfiguration leaves 15% of a gateway's limit for traffic, before it sheds load at 80%.
	percentForConfiguration = 65
	// emptyGateway is what one needs with no Ingress.
	emptyGateway = 70 << 20
	// usedPerFree is how many times the free room a namespace may use. One that is alone can take eight ninths,
	// the next eight ninths of the rest, and so on. So the more a namespace has, the sooner it is refused.
	usedPerFree = 8
)

// Room counts in bytes. Its zero value is empty, and has no limit.
type Room struct {
	// Limit is the memory of the smallest gateway, or 0 if none is known.
	Limit int64
	// Reserved is what the settings cost a gateway, whichever owners there are.
	Reserved    int64
	used        int64
	byOwner     map[types.NamespacedName]int64
	byNamespace map[string]int64
}

// Size is how much the configuration may cost. It is 0 without a limit.
func (r *Room) Size() int64 {
	if r.Limit == 0 {
		return 0
	}
	return max(1, r.Limit*percentForConfiguration/100-emptyGateway-r.Reserved)
}

// Used is the cost of all owners, which may be more than Size.
func (r *Room) Used() int64 { return r.used }

// Fits reports whether a namespace may have an owner with this cost besides those that it has.
func (r *Room) Fits(namespace string, cost int64) bool {
	return r.Limit == 0 || r.byNamespace[namespace]+cost <= usedPerFree*(r.Size()-r.used-cost)
}

// Has reports whether an owner costs anything.
func (r *Room) Has(owner types.NamespacedName) bool { return r.byOwner[owner] > 0 }

// Set replaces an owner's cost, whether or not it fits, and reports whether that has freed any room.
func (r *Room) Set(owner types.NamespacedName, cost int64) (freed bool) {
	if r.byOwner == nil {
		r.byOwner, r.byNamespace = map[types.NamespacedName]int64{}, map[string]int64{}
	}
	change := cost - r.byOwner[owner]
	r.used, r.byOwner[owner] = r.used+change, cost
	if cost == 0 {
		delete(r.byOwner, owner)
	}
	if r.byNamespace[owner.Namespace] += change; r.byNamespace[owner.Namespace] == 0 {
		delete(r.byNamespace, owner.Namespace)
	}
	return change < 0
}

// Use is what one namespace costs.
type Use struct {
	Namespace string `json:"namespace"`
	Bytes     int64  `json:"bytes"`
}

// Largest returns up to so many namespaces, the costliest first.
func (r *Room) Largest(count int) []Use {
	all := make([]Use, 0, len(r.byNamespace))
	for _, namespace := range slices.Sorted(maps.Keys(r.byNamespace)) {
		all = append(all, Use{namespace, r.byNamespace[namespace]})
	}
	slices.SortStableFunc(all, func(a, b Use) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return all[:min(count, len(all))]
}
