package controller

import (
	"cmp"
	"slices"
	"strings"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/typed"
)

// hostsAnnotation, in an Ingress's status, lists the hosts that it holds, comma-separated.
const hostsAnnotation = "kourier.knative.dev/hosts"

// host is a name that at least one Ingress asks for.
type host struct {
	holder    *ingress
	claimants []*ingress
}

// claim replaces an Ingress's claims, and settles every host on which they or its status bear.
func (c *Controller) claim(ing *ingress, claims []string) {
	old := ing.claims
	ing.claims = claims
	for _, name := range old {
		if !has(claims, name) {
			h := c.hosts[name]
			h.claimants = slices.DeleteFunc(h.claimants, func(other *ingress) bool { return other == ing })
			c.settle(name)
		}
	}
	for _, name := range claims {
		if !has(old, name) {
			if c.hosts[name] == nil {
				c.hosts[name] = &host{}
				c.serverNames.hostCameOrWent(name)
			}
			c.hosts[name].claimants = append(c.hosts[name].claimants, ing)
		}
		c.settle(name)
	}
}

// settle picks a host's holder from the objects alone, so that replicas agree.
func (c *Controller) settle(name string) {
	h := c.hosts[name]
	if len(h.claimants) == 0 {
		delete(c.hosts, name)
		c.serverNames.hostCameOrWent(name)
		return
	}
	holder := slices.MinFunc(h.claimants, func(a, b *ingress) int {
		return cmp.Or(
			cmp.Compare(c.standing(a, name), c.standing(b, name)),
			a.object.CreationTimestamp.Compare(b.object.CreationTimestamp.Time),
			byName(a, b),
		)
	})
	if holder != h.holder {
		h.holder = holder
		c.stale.Insert(h.claimants...)
		// One of them may still be serving a host that its edit gave up.
		for ing := range c.holding {
			c.stale.Insert(ing)
		}
	}
	if len(h.claimants) > 1 {
		c.unjudged.Insert(holder)
	}
}

// standing is 0 for an Ingress whose status shows that it holds a host, and 1 for any other.
func (c *Controller) standing(ing *ingress, name string) int {
	if c.recordedReady(ing.object) || has(ing.recorded, name) {
		return 0
	}
	return 1
}

func recordedHosts(ing *v1alpha1.Ingress) []string {
	names := typed.List(ing.Status.Annotations[hostsAnnotation])
	slices.Sort(names)
	return names
}

func has(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

func (ing *ingress) heldHosts() []string {
	names := make([]string, len(ing.served.Hosts))
	for i, h := range ing.served.Hosts {
		names[i] = h.Name
	}
	return names
}

// hostsMisrecorded reports whether the status must be written at once to keep a host with its holder:
// it lists a host that the Ingress has given up, or lacks one that another asks for, or its only
// proof was upstream's Ready, which an edit has outdated.
func (c *Controller) hostsMisrecorded(ing *ingress) bool {
	held, status := ing.heldHosts(), &ing.object.Status
	outdated := status.ObservedGeneration != ing.object.Generation && status.GetCondition(v1alpha1.IngressConditionReady).IsTrue()
	return (outdated && len(ing.recorded) == 0) ||
		slices.ContainsFunc(ing.recorded, func(name string) bool { return !has(held, name) }) ||
		slices.ContainsFunc(held, func(name string) bool { return len(c.hosts[name].claimants) > 1 && !has(ing.recorded, name) })
}

// patterns lists the domains that match a host, in Envoy's order: itself, then the longest wildcard.
func patterns(name string) []string {
	all := []string{name}
	for _, rest, found := strings.Cut(name, "."); found; _, rest, found = strings.Cut(rest, ".") {
		all = append(all, "*."+rest)
	}
	return append(all, "*")
}
