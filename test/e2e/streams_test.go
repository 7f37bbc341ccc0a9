package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// streamsPod echoes on websockets and at /events, serves gRPC's health and reflection, and answers the rest with an Echo.
func streamsPod(t *testing.T) *rig.Pod {
	rpc := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(rpc, health.NewServer())
	reflection.Register(rpc)
	return cluster.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/events":
			serveEvents(w, r)
		case r.Header.Get("Content-Type") == "application/grpc":
			rpc.ServeHTTP(w, r)
		case websocket.IsWebSocketUpgrade(r):
			conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
			for err == nil {
				var message []byte
				if _, message, err = conn.ReadMessage(); err == nil {
					err = conn.WriteMessage(websocket.TextMessage, message)
				}
			}
		default:
			rig.ServeEcho(w, r)
		}
	})
}

// streamsRoute serves a streamsPod, by HTTP/2 for gRPC, and returns the Route's public host.
func streamsRoute(t *testing.T, in *rig.Installation, name string) string {
	pod := streamsPod(t)
	in.Expose(name+"-1", pod.IP)
	in.Apply(in.H2CService(name+"-h2"), in.Slice(name+"-h2", pod.IP))
	in.Serve(in.Route(name, in.Path("/grpc.", name+"-h2", 81), in.To(name+"-1")))
	return in.Host(name)
}

type socket struct {
	*websocket.Conn
	t *testing.T
}

func openWebsocket(t *testing.T, in *rig.Installation, host string, port uint16) socket {
	t.Helper()
	scheme := "ws"
	if port == rig.PublicTLS || port == rig.LocalTLS {
		scheme = "wss"
	}
	dialer := websocket.Dialer{NetDialContext: in.Gateway.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	conn, resp, err := dialer.Dial(fmt.Sprintf("%s://%s:%d/", scheme, host, port), nil)
	fixture.NoError(t, err)
	fixture.NoError(t, resp.Body.Close())
	t.Cleanup(func() { _ = conn.Close() })
	s := socket{conn, t}
	s.echo()
	return s
}

func (s socket) echo() {
	s.t.Helper()
	fixture.NoError(s.t, errors.Join(s.SetReadDeadline(time.Now().Add(fixture.Patience)), s.WriteMessage(websocket.TextMessage, []byte("ping"))))
	_, message, err := s.ReadMessage()
	fixture.NoError(s.t, err)
	fixture.Equal(s.t, "the websocket's answer", string(message), "ping")
}

// converse makes a gRPC call in which each message waits for the answer to the last, and which ends with trailers.
func converse(t *testing.T, g *rig.Gateway, host string) {
	t.Helper()
	conn := fixture.Must(grpc.NewClient(g.At(rig.Public), grpc.WithAuthority(host), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	defer time.AfterFunc(fixture.Patience, func() { _ = conn.Close() }).Stop()
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	fixture.NoError(t, err)
	for range 2 {
		fixture.NoError(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
		_, err = stream.Recv()
		fixture.NoError(t, err)
	}
	fixture.NoError(t, stream.CloseSend())
	_, err = stream.Recv()
	fixture.Equal(t, "the end of the call", err, io.EOF)
}

// awaitDrained waits until no listener or filter chain is draining, so that whatever a change was going to cut is cut.
func awaitDrained(t *testing.T, in *rig.Installation) {
	t.Helper()
	rig.AwaitSync(1, in.Controller)
	fixture.Becomes(t, "listeners and chains in transition", func() int {
		return in.Gateway.Stat(`total_(listeners|filter_chains)_(draining|warming)`)
	}, 0)
}
