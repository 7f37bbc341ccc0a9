package xds

import (
	"slices"
	"strings"
)

// Upstream Kourier has some clusters that we do not need; see backend.Former. But a state-of-the-world gateway that comes
// from upstream deletes every cluster that our first response omits, while its old routes stay in use for as long as its
// listeners drain. So such a gateway is sent those former clusters, as if they had been removed a moment ago.
// The version that it reports tells it from a gateway that comes from one of our replicas.
const noFormerClusters = "2-"

// responseVersion is the version of a state-of-the-world response.
func responseVersion(resources []*Resource) string {
	version := versionOf(resources)
	if !slices.ContainsFunc(resources, func(r *Resource) bool { return r.former }) {
		version = noFormerClusters + version
	}
	var versions []string
	for _, r := range resources {
		if r.Kind == Listener {
			versions = append(versions, r.Version)
		}
	}
	return version + markAmong(versions)
}

func (s *Store) setFormerClustersLocked(byOwner map[string][]*Resource) {
	for owner, clusters := range byOwner {
		for _, r := range clusters {
			r.former = true
		}
		s.formerClusters[owner] = clusters
		if len(clusters) == 0 {
			delete(s.formerClusters, owner)
		}
	}
}

// offerFormerClusters has resendRemovedClusters send them too, if a gateway that has this version may need them.
func (s *Store) offerFormerClusters(version string) {
	if strings.HasPrefix(version, noFormerClusters) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, clusters := range s.formerClusters {
		for _, r := range clusters {
			offered := *r // A copy, so that the timer of an earlier offer does not end this one.
			s.keepRemovedLocked(&offered)
		}
	}
}
