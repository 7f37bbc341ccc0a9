package controller

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/hosts"
)

// marks are what the loop has yet to catch up with.
type marks struct {
	// Ingresses to take out of the snapshot, to translate, to translate when there is time, and to judge.
	deleted, stale, bulk, unjudged names
	// Services whose endpoints have changed, and Secrets whose certificate was renewed.
	endpoints, renewed names
	// Services whose change of endpoints waits for the end of a pause.
	withheld names
	// Ingresses to judge once the settings no longer close every host.
	leftReady names
}

// names is a set that needs no making.
type names sets.Set[types.NamespacedName]

func (n *names) add(added ...types.NamespacedName) {
	if *n == nil {
		*n = names{}
	}
	sets.Set[types.NamespacedName](*n).Insert(added...)
}

// take empties the set by replacing it, since a cleared map stays as slow to walk as it was large.
func (n *names) take() names {
	all := *n
	*n = nil
	return all
}

// users are the Ingresses that depend on one object, sorted. Most objects have one, for which a map would take ten times the memory.
type users []types.NamespacedName

func (u users) find(user types.NamespacedName) (int, bool) {
	return slices.BinarySearchFunc(u, user, hosts.Compare)
}

func (u users) has(user types.NamespacedName) bool {
	_, found := u.find(user)
	return found
}

// with may change u, as append does.
func (u users) with(user types.NamespacedName) users {
	i, found := u.find(user)
	if found {
		return u
	}
	return slices.Insert(u, i, user)
}

// without may change u, as slices.Delete does.
func (u users) without(user types.NamespacedName) users {
	i, found := u.find(user)
	if !found {
		return u
	}
	return slices.Delete(u, i, i+1)
}

// names leaves out the settings.
func (u users) names() []string {
	names := []string{}
	for _, user := range slices.Clone(u).without(settingsUser) {
		names = append(names, user.String())
	}
	return names
}
