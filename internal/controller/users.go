package controller

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/hosts"
)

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
