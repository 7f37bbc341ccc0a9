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
// A cannot know what the gateway has seen, only that its own store is in doubt. So a running gateway that connects is sent
// nothing of the doubtful kinds, and is soon sent away to find a better replica. If there is none it comes back, and has
// lost nothing. A new gateway has nothing to keep. It is sent away too, but only for a few seconds, and is then served.

const (
	// defaultStay is how long a gateway stays with a replica that is stuck, or that cannot send it endpoints.
	defaultStay = 2 * time.Second
	// staysWithEndpoints lengthens that where endpoints flow, since a state-of-the-world gateway gets them all each time.
	staysWithEndpoints = 5
	// briefStay lets a response reach a client that is sent away, and bounds how fast it comes back.
	briefStay = 200 * time.Millisecond
	// defaultSearch is how long a new gateway looks for a replica with no doubts. Envoy makes ten tries or more in that time.
	defaultSearch = 5 * time.Second
	// mostSearches is how many new gateways are remembered at once.
	mostSearches = 1024
)

// Doubts are the parts of the store that may be older than what another replica has, or that rest on a guess.
type Doubts struct {
	// Routes stands for clusters, tables and listeners, which only make sense together.
	Routes    bool
	Endpoints bool
	Secrets   bool
}

func (d Doubts) some() bool { return d != Doubts{} }

// ignores reports whether a gateway's requests of one kind go unanswered. Those for secrets never do, because a new
// listener waits for them. With doubts about secrets, the gateway keeps those that it has; see subscribeByName.
func (d Doubts) ignores(kind Kind) bool {
	switch kind {
	case Endpoints:
		return d.Endpoints
	case Secret:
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
	// When packets vanish, the watches look healthy for some seconds more.
	inTouch := s.InTouch == nil || s.InTouch(ctx)
	standing, _ := s.store.Standing()
	t := terms{withheld: standing.Doubts, declared: standing.Doubts}
	if !inTouch {
		t.withheld = Doubts{Routes: true, Endpoints: true, Secrets: true}
	}
	if !t.withheld.some() {
		return t, nil
	}

	// Envoy backs off, for up to 30 s with upstream's bootstrap, until it gets any response. This one changes nothing.
	if err := send(response{kind: Endpoints}); err != nil {
		return t, err
	}
	switch isNew := first.kind == Cluster && first.version == "" && len(first.versions) == 0; {
	case !isNew:
		return t, nil
	case standing.AllClosed:
		return t, c.sendAway(ctx, s.stay)
	case !s.hasSearched(c):
		return t, c.sendAway(ctx, briefStay)
	default:
		return terms{}, nil
	}
}

// hasSearched reports whether a new gateway has been coming back for so long that it will find no better replica.
func (s *Server) hasSearched(c caller) bool {
	if !c.address.IsValid() { // Standalone mode has no other.
		return true
	}
	since, found := s.searches.Get(c.address)
	if !found {
		s.searches.Add(c.address, time.Now(), 3*s.search)
	}
	return found && time.Since(since.(time.Time)) >= s.search
}

// supervise returns when a stream must end, and why.
func (s *Server) supervise(ctx context.Context, c caller, t terms, b *inbox) error {
	stay := s.stay
	if t.withheld.some() && !t.withheld.Endpoints {
		stay *= staysWithEndpoints
	}
	for stays := time.Tick(stay); ; {
		standing, changed := s.store.Standing()
		switch {
		case !standing.admits(c): // Its pod has gone, and the address may be another's by now.
			return s.refuse(c.address, causeUnlisted)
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
