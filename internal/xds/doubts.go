package xds

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A gateway must not go back in time. Without this file it would:
//
//  1. Replica A loses the API server. Its store stays as it was.
//  2. A host gets a guard. Replica B gives it to a gateway.
//  3. B restarts. The gateway connects to A, which replaces the guarded host with the open one.
//
// A cannot know what the gateway has seen, only whether its own store is up to date. So each new stream first gives the
// replica a moment to catch up with all that has happened so far. What it cannot catch up with is in doubt. A running gateway is sent
// nothing of the doubtful kinds, and is soon sent away to find a better replica. If there is none it comes back, and has
// lost nothing. A new gateway has nothing to keep. It is sent away too, but only for a few seconds, and is then served.

const (
	// usualStay is how long a gateway stays with a replica that is stuck, or has doubts.
	usualStay = 2 * time.Second
	// staysWithEndpoints lengthens that where only routes are withheld, since a state-of-the-world gateway gets all the rest each time.
	staysWithEndpoints = 5
	// briefStay lets a response reach a client that is sent away, and bounds how fast it comes back.
	briefStay = 200 * time.Millisecond
	// shortestSearch is how long a new gateway looks for a replica with no doubts. Envoy makes ten tries or more in that time.
	shortestSearch = 5 * time.Second
	// fewestVisits keeps two restarts some seconds apart from passing for a search.
	fewestVisits = 3
	// searchKeptFor runs from each visit. It is long enough for a gateway to try every other replica in between.
	searchKeptFor = 30 * time.Second
	// mostSearches is how many new gateways are remembered at once.
	mostSearches = 1024
)

// Doubts are the parts of the store that may be older than what another replica has, or that rest on a guess.
type Doubts struct {
	// Routes stands for clusters, tables and listeners, which only make sense together.
	Routes    bool
	Endpoints bool
	// Secrets stands for all of them. For single ones, see SetStale.
	Secrets bool
}

func (d Doubts) some() bool { return d != Doubts{} }

func (d Doubts) or(other Doubts) Doubts {
	return Doubts{d.Routes || other.Routes, d.Endpoints || other.Endpoints, d.Secrets || other.Secrets}
}

// ignores reports whether a gateway's requests of one kind go unanswered.
func (d Doubts) ignores(kind Kind) bool {
	switch kind {
	case Endpoints:
		return d.Endpoints
	case Secret:
		return d.Secrets
	case Extension: // Issuers' keys do not come from the API server; see enqueueExtension.
		return false
	default:
		return d.Routes
	}
}

// terms are how a stream is served.
type terms struct {
	// withheld is what the stream must not replace.
	withheld Doubts
	// declared are the store's doubts when the stream began.
	declared Doubts
}

// chooseTerms returns an error if the gateway has been sent away instead.
func (s *Server) chooseTerms(ctx context.Context, c caller, first request, send func(response) error) (terms, error) {
	arrived, isNew := time.Now(), first.kind == Cluster && first.version == "" && len(first.versions) == 0
	// A watch that returns during the wait may have a backlog that was not waited for, so the earlier doubts count too.
	before, _ := s.store.Standing()
	unknown := s.observer.CatchUp(ctx, isNew)
	standing, _ := s.store.Standing()
	t := terms{declared: before.Doubts.or(standing.Doubts)}
	t.withheld = t.declared.or(unknown)
	if !t.withheld.some() {
		return t, nil
	}

	// Envoy backs off, for up to 30 s with upstream's bootstrap, until it gets any response. This one changes nothing.
	if err := send(response{kind: Endpoints}); err != nil {
		return t, err
	}
	switch {
	case !isNew:
		return t, nil
	case standing.AllClosed:
		return t, c.sendAway(ctx, usualStay)
	case !s.hasSearched(c, arrived):
		return t, c.sendAway(ctx, briefStay)
	default:
		return terms{}, nil
	}
}

// search is one new gateway's visits to this replica.
type search struct {
	since  time.Time
	visits int
}

// hasSearched reports whether a new gateway has been coming back for so long that it will find no better replica.
func (s *Server) hasSearched(c caller, arrived time.Time) bool {
	if !c.address.IsValid() { // Standalone mode has no other.
		return true
	}
	sofar := search{since: arrived}
	if earlier, found := s.searches.Get(c.address); found {
		sofar = earlier.(search)
	}
	if sofar.visits++; sofar.visits >= fewestVisits && time.Since(sofar.since) >= shortestSearch {
		s.searches.Remove(c.address)
		return true
	}
	s.searches.Add(c.address, sofar, searchKeptFor)
	return false
}

// supervise returns when a stream must end, and why.
func (s *Server) supervise(ctx context.Context, c caller, t terms, b *inbox) error {
	stay := usualStay
	if t.withheld == (Doubts{Routes: true}) {
		stay *= staysWithEndpoints
	}
	for stays := time.Tick(stay); ; {
		standing, changed := s.store.Standing()
		switch {
		case !standing.admits(c):
			// Its pod has gone, and the address may be another's by now. It is named only if it comes back.
			return refusal(c.address, causeUnlisted)
		case t.withheld.some() && standing.Doubts != t.declared:
			// Its ignored requests are gone. It makes them again on a new stream.
			return status.Error(codes.Unavailable, "ask again")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-stays:
			// A new gateway must first get all that there is, since it would come back as a running one.
			if t.withheld.some() || (standing.Stuck && b.delivered()) {
				return c.sendAway(ctx, 0)
			}
		}
	}
}

// A secret is stale while its source may have changed, and has not been read again. A gateway that connects meanwhile keeps
// the version that it has, which may be newer. That goes by name, so that no Secret, and no queue of them, holds back the rest.

// SetStale says for some secrets whether they are stale. Call it after their new content is published.
func (s *Store) SetStale(secrets map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, stale := range secrets {
		if stale {
			s.staleSecrets.Insert(name)
		} else if s.staleSecrets.Has(name) {
			s.staleSecrets.Delete(name)
			// It may be as it was, and so not have been published. A gateway that kept an older version needs it.
			for inbox := range s.inboxes {
				inbox.noteKnownLocked(Key{Secret, name}, urgent)
			}
		}
	}
}

// IsStale reports what SetStale last said of a secret.
func (s *Store) IsStale(secret string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.staleSecrets.Has(secret)
}
