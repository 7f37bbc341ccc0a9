package xds

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// listingWait is how long a stream waits for its address to be listed. A new pod connects a moment before the kubelet
// has reported its address. If it were refused at once, Envoy would back off, and start later than it could.
const listingWait = 10 * time.Second

// The causes for which a client is a stranger. Each goes to the client, the log and `kourier status`.
const (
	causeUnlisted = "its address is not among the endpoints of the Service kourier-internal. If it is a gateway whose address " +
		"a mesh or masquerading hides, turn on mutual TLS, or list the address under xds-allow-source-ranges in config-kourier"
	causeUnseen    = "its address is not among the last endpoints of the Service kourier-internal that this replica saw, and its watch of them is broken"
	causeProxied   = "an HTTP proxy forwarded its stream. If it is a gateway, have the mesh pass port 18000 as TCP"
	causeHandshake = "it failed mutual TLS: "
)

func (a Standing) admitsAddress(address netip.Addr) bool {
	return slices.Contains(a.Pods, address) || slices.ContainsFunc(a.Ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

func (a Standing) admits(c caller) bool { return c.proven || a.admitsAddress(c.address) }

// admit returns when the store is open and the caller is known to be a gateway. A stream carries every private key, and
// a rejection on it can withdraw a certificate or a setting. So nothing is read from it or sent on it before that.
func (s *Server) admit(ctx context.Context, c caller) error {
	// An Ingress could name this server as its backend, and so have a gateway fetch every key for anyone.
	// Envoy puts this header on all that it forwards, and not on its own stream.
	if len(metadata.ValueFromIncomingContext(ctx, "x-forwarded-proto")) > 0 {
		return s.refuse(c.address, causeProxied)
	}
	if err := s.awaitOpening(ctx, c); err != nil {
		return err
	}
	deadline := time.After(listingWait)
	for {
		standing, changed := s.store.Standing()
		switch {
		case standing.admits(c):
			return nil
		case standing.Stuck && standing.Doubts.Endpoints: // No new address can be listed here, but another replica may know it.
			err := s.refuse(c.address, causeUnseen)
			_ = c.sendAway(ctx, briefStay)
			return err
		}
		select {
		case <-changed:
		case <-deadline:
			return s.refuse(c.address, causeUnlisted)
		case <-ctx.Done():
			return s.refuse(c.address, causeUnlisted)
		}
	}
}

// awaitOpening does not keep a gateway from the other replicas while the start is blocked.
func (s *Server) awaitOpening(ctx context.Context, c caller) error {
	for stays := time.Tick(usualStay); ; {
		select {
		case <-s.store.Opened():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-stays:
			if standing, _ := s.store.Standing(); standing.Blocked {
				return c.sendAway(ctx, 0)
			}
		}
	}
}

// refuse names a stranger, and returns the error for its stream.
func (s *Server) refuse(address netip.Addr, cause string) error {
	if s.store.strangers.note(address, cause) {
		s.log.Warnw("A client that is not known as a gateway was refused xDS", "address", address.String(), "cause", cause)
	}
	return refusal(address, cause)
}

func refusal(address netip.Addr, cause string) error {
	return status.Errorf(codes.PermissionDenied, "%s is refused: %s", address, cause)
}
