// Package hosts decides who holds each host, when several ask for it. The answer depends only on the
// current claims, never on the order in which they came, so all replicas agree.
package hosts

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Claim is what one owner asks for.
type Claim struct {
	// Hosts is sorted.
	Hosts []string
	Proof Proof
	// Created breaks ties, and after it the owner's name.
	Created time.Time
	// A claim that Yields, whatever its proof, loses a host to one that is Assigned: whose owner did not choose that name.
	Yields, Assigned bool
}

// Proof is what an owner can show it already holds. No claim without proof takes that away.
type Proof struct {
	// Hosts is sorted.
	Hosts []string
	// Term decides between two proofs of one host: the higher was made later. See Absent.
	Term int
}

// These terms make a proof that yields to every recorded one, and to no claim that has none.
const (
	WeakestTerm = math.MinInt + 1 + iota
	WeakTerm
)

// Registry has every claim. It is not safe for concurrent use.
type Registry struct {
	claims map[types.NamespacedName]Claim
	// claimants has the owners that ask for each host. The first is its holder.
	claimants map[string][]types.NamespacedName
	// absent has the proofs of owners that have left, and formerHolders those owners by host.
	absent        map[types.NamespacedName]Proof
	formerHolders map[string][]types.NamespacedName
}

// NewRegistry returns a registry with no claims.
func NewRegistry() *Registry {
	return &Registry{
		claims: map[types.NamespacedName]Claim{}, claimants: map[string][]types.NamespacedName{},
		absent: map[types.NamespacedName]Proof{}, formerHolders: map[string][]types.NamespacedName{},
	}
}

// Claim replaces an owner's claim; an empty one gives everything up. It returns the owners that this affects:
// all who ask for a host that has changed hands, and a holder whose host someone else now asks for.
func (r *Registry) Claim(owner types.NamespacedName, claim Claim) (affected []types.NamespacedName) {
	old := r.claims[owner]
	r.claims[owner] = claim
	if len(claim.Hosts) == 0 {
		delete(r.claims, owner)
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Hosts, claim.Hosts)))) {
		before := r.Holder(host)
		claimants := slices.DeleteFunc(r.claimants[host], func(other types.NamespacedName) bool { return other == owner })
		if has(claim.Hosts, host) {
			claimants = append(claimants, owner)
		}
		if len(claimants) == 0 {
			delete(r.claimants, host)
			continue
		}
		slices.SortFunc(claimants, r.strongestFirst(host))
		if slices.ContainsFunc(claimants, func(other types.NamespacedName) bool { return r.claims[other].Assigned }) {
			yields := func(other types.NamespacedName) bool { return r.claims[other].Yields }
			yielding := slices.DeleteFunc(slices.Clone(claimants), func(other types.NamespacedName) bool { return !yields(other) })
			claimants = append(slices.DeleteFunc(claimants, yields), yielding...)
		}
		r.claimants[host] = claimants

		if claimants[0] != before {
			affected = append(affected, claimants...)
		} else if !has(old.Hosts, host) {
			affected = append(affected, before)
		}
	}
	return affected
}

func (r *Registry) strongestFirst(host string) func(a, b types.NamespacedName) int {
	strength := func(owner types.NamespacedName) int {
		if proof := r.claims[owner].Proof; has(proof.Hosts, host) {
			return proof.Term
		}
		return math.MinInt
	}
	return func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(strength(b), strength(a)), r.claims[a].Created.Compare(r.claims[b].Created), Compare(a, b))
	}
}

// Holder returns the owner that holds a host. It has no name if nobody asks for the host.
func (r *Registry) Holder(host string) types.NamespacedName {
	if claimants := r.claimants[host]; len(claimants) > 0 {
		return claimants[0]
	}
	return types.NamespacedName{}
}

// Contested reports whether more than one owner asks for a host.
func (r *Registry) Contested(host string) bool { return len(r.claimants[host]) > 1 }

// Compare orders owners by namespace, and then by name.
func Compare(a, b types.NamespacedName) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

func has(sorted []string, host string) bool {
	_, found := slices.BinarySearch(sorted, host)
	return found
}

// Patterns lists the domains that match a host, in Envoy's order: itself, then the longest wildcard.
func Patterns(host string) []string {
	all := []string{host}
	for i, c := range host {
		if c == '.' {
			all = append(all, "*"+host[i:])
		}
	}
	return append(all, "*")
}

// Covers reports whether a domain matches all that another does. Either may be a wildcard.
func Covers(wider, domain string) bool {
	suffix, wildcard := strings.CutPrefix(wider, "*")
	return wider == domain || (wildcard && strings.HasSuffix(domain, suffix))
}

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
