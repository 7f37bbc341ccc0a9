package controller

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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
