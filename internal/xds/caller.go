package xds

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/kourier/kourier/internal/typed"
)

// caller is the other end of a connection. gRPC hands it to each stream as the connection's AuthInfo.
type caller struct {
	credentials.AuthInfo
	conn net.Conn
	// address is zero on the Unix socket of standalone mode.
	address netip.Addr
	// proven means that its address does not matter: it has passed mutual TLS, or could open the private socket.
	proven bool
}

func callerOf(ctx context.Context) caller {
	remote, _ := peer.FromContext(ctx)
	return remote.AuthInfo.(caller) // Serve accepts connections only through identifying.
}

// String is the caller's name in the log and in `kourier status`.
func (c caller) String() string {
	if !c.address.IsValid() {
		return "local"
	}
	return c.conn.RemoteAddr().String()
}

// sendAway closes the connection after a while. Ending the stream would not do: Envoy would open the next one on the same
// connection, and only a new one lets the Service choose another replica.
func (c caller) sendAway(ctx context.Context, after time.Duration) error {
	select {
	case <-time.After(after):
	case <-ctx.Done():
	}
	_ = c.conn.Close() // The client may have closed it first.
	return status.Error(codes.Unavailable, "try another replica")
}

// identifying wraps the server's credentials, to make a caller of each connection.
type identifying struct {
	credentials.TransportCredentials
	server *Server
}

func (i identifying) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := caller{conn: raw, proven: raw.RemoteAddr().Network() == "unix"}
	if remote, isTCP := raw.RemoteAddr().(*net.TCPAddr); isTCP {
		c.address = remote.AddrPort().Addr().Unmap().WithZone("")
	}
	conn, info, err := i.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		if !errors.Is(err, io.EOF) { // That is a check of the port, which asks for nothing.
			_ = i.server.refuse(c.address, causeHandshake+typed.Quote(err.Error()))
		}
		return nil, nil, err
	}
	if secured, isTLS := info.(credentials.TLSInfo); isTLS {
		c.proven = len(secured.State.VerifiedChains) > 0
	}
	c.AuthInfo = info
	return conn, c, nil
}
