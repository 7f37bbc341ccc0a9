package controller

import (
	"cmp"
	"slices"
	"strings"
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
		if _, kept := slices.BinarySearch(claims, name); !kept {
			h := c.hosts[name]
			h.claimants = slices.DeleteFunc(h.claimants, func(other *ingress) bool { return other == ing })
			c.settle(name)
		}
	}
	for _, name := range claims {
		if _, had := slices.BinarySearch(old, name); !had {
			if c.hosts[name] == nil {
				c.hosts[name] = &host{}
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
	if c.recordedReady(ing.object) || slices.Contains(ing.recordedHosts(), name) {
		return 0
	}
	return 1
}

func (ing *ingress) recordedHosts() []string {
	return strings.FieldsFunc(ing.object.Status.Annotations[hostsAnnotation], func(r rune) bool { return r == ',' })
}

func (ing *ingress) heldHosts() []string {
	names := make([]string, len(ing.served.Hosts))
	for i, h := range ing.served.Hosts {
		names[i] = h.Name
	}
	return names
}

// hostsMisrecorded reports whether the status must be written at once to keep a host with its holder:
// it lists a host that the Ingress has given up, or lacks one that another asks for.
func (c *Controller) hostsMisrecorded(ing *ingress) bool {
	held, recorded := ing.heldHosts(), ing.recordedHosts()
	lacks := func(sorted []string, name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return !found
	}
	return slices.ContainsFunc(recorded, func(name string) bool { return lacks(held, name) }) ||
		slices.ContainsFunc(held, func(name string) bool { return len(c.hosts[name].claimants) > 1 && lacks(recorded, name) })
}

// patterns lists the domains that match a host, in Envoy's order: itself, then the longest wildcard.
func patterns(name string) []string {
	all := []string{name}
	for _, rest, found := strings.Cut(name, "."); found; _, rest, found = strings.Cut(rest, ".") {
		all = append(all, "*."+rest)
	}
	return append(all, "*")
}
