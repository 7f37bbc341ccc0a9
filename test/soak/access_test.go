package soak

import (
	"slices"
	"strings"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// turns deals out a list a few at a time, and then starts again.
type turns[T any] struct {
	all   []T
	dealt int
}

// watchRightsFirst gives a short run a right whose loss shows at once.
func watchRightsFirst(rights []rig.Right) []rig.Right {
	slices.SortStableFunc(rights, func(a, b rig.Right) int { return min(1, len(watchesThatNeed(b))) - min(1, len(watchesThatNeed(a))) })
	return rights
}

// next gives a short run only one, and a long one so many that the list is through in five rounds.
func (t *turns[T]) next() (hand []T) {
	size := 1
	if *duration > 0 {
		size = len(t.all)/5 + 1
	}
	for range size {
		hand = append(hand, t.all[t.dealt%len(t.all)])
		t.dealt++
	}
	return hand
}

func (t *turns[T]) done() bool { return *duration == 0 || t.dealt >= len(t.all) }

func (s *soak) breakWatches() {
	for _, watch := range s.watches.next() {
		s.t.Log("  ", watch)
		mendFirst, mendSecond := s.apis[0].Break(watch), s.apis[1].Break(watch)
		s.endure(watch, func() { mendFirst(); mendSecond() }, watch)
	}
}

func (s *soak) revokeRights() {
	for _, right := range s.rights.next() {
		s.t.Log("  ", right)
		restore := s.Revoke(right)
		for _, api := range s.apis {
			api.CutWatches(right.Resource)
		}
		if right.Resource == "secrets" && right.Verb == "get" {
			s.failARead()
		}
		s.endure(right.Resource, restore, watchesThatNeed(right)...)
	}
}

// failARead renews a certificate, since a Secret is read only when it changes. The old one must go on being served.
func (s *soak) failARead() {
	failures := func(c *rig.Controller) int { return strings.Count(c.Log(), "Cannot read a Secret") }
	before := map[*rig.Controller]int{}
	for _, c := range s.controllers {
		before[c] = failures(c)
	}
	s.Apply(s.Secret("tls", fixture.NewCertificate(s.Host("*"))))
	for _, c := range s.controllers {
		fixture.Becomes(s.t, "a read has failed", func() bool { return failures(c) > before[c] }, true)
	}
}

// watchesThatNeed leaves out the right to list, since a watch that is cut resumes without a list if it can.
func watchesThatNeed(right rig.Right) []string {
	switch {
	case right.Verb != "watch":
		return nil
	case right.Resource == "configmaps":
		return []string{"config-kourier", "config-network", "trust-bundles"}
	case slices.Contains(rig.Watches, right.Resource):
		return []string{right.Resource}
	default:
		return nil
	}
}

// endure starts a roll-out and replaces a pod while a fault lasts, which breaks some watches or none.
func (s *soak) endure(fault string, mend func(), broken ...string) {
	for _, c := range s.controllers {
		c.AwaitBrokenWatches(broken...)
	}
	rolling := s.IntN(routes)
	finish := s.startRollOut(rolling)
	moving, pod := (rolling+1)%routes, s.newPod()
	s.Expose(s.revisions[moving], pod.IP)
	if fault != "endpointslices" {
		for _, g := range s.ReadyGateways() {
			s.awaitPod(g, route(moving), pod.IP)
		}
	}
	s.load.AwaitMore(100)

	mend()
	s.expose(s.revisions[moving])
	finish()
	for _, c := range s.controllers {
		c.AwaitBrokenWatches()
	}
}
