package hosts

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// An owner that has left, such as an Ingress given to another class, still has its proof, and may come back with it.
// Whoever holds one of those hosts meanwhile must by then have a proof of a later term.

// Absent replaces the proof that an owner has taken away with it; an empty one says that it has none, or is back.
// It returns the holders of those hosts.
func (r *Registry) Absent(owner types.NamespacedName, proof Proof) (holders []types.NamespacedName) {
	for _, host := range r.absent[owner].Hosts {
		r.formerHolders[host] = slices.DeleteFunc(r.formerHolders[host], func(other types.NamespacedName) bool { return other == owner })
		if len(r.formerHolders[host]) == 0 {
			delete(r.formerHolders, host)
		}
	}
	delete(r.absent, owner)
	for _, host := range proof.Hosts {
		r.absent[owner], r.formerHolders[host] = proof, append(r.formerHolders[host], owner)
		if len(r.claimants[host]) > 0 {
			holders = append(holders, r.Holder(host))
		}
	}
	return holders
}

// LeastTerm returns the term that an owner's proof needs, for it to keep its hosts if an absent owner comes back.
func (r *Registry) LeastTerm(owner types.NamespacedName) (term int) {
	for _, host := range r.claims[owner].Hosts {
		for _, former := range r.formerHolders[host] {
			if r.Holder(host) == owner {
				term = max(term, r.absent[former].Term+1)
			}
		}
	}
	return term
}
