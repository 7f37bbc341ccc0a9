package serving

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestTheClientsAddressAndWebsocketsReachAnH2CService(t *testing.T) {
	s := shareServing(t, nil)
	// The activator and the queue-proxy each append their peer to X-Forwarded-For.
	for name, c := range map[string]struct {
		way     approach
		entries int
	}{"buffered": {throughActivators, 3}, "direct": {direct, 2}} {
		s.deploySteady(service{Name: name, H2C: true}, 1, c.way)
		s.mapDomain(domainMapping{Host: s.mappedHost(name), Service: name})
		s.onEachGateway(func(t *testing.T, g gateway) {
			for _, host := range []string{s.Host(name), s.mappedHost(name)} {
				seen := g.echo(request{Host: host, Headers: rig.Headers{
					"X-Forwarded-For": "192.0.2.1", "X-Real-IP": "192.0.2.1", "Forwarded": "for=192.0.2.1", "X-Forwarded-Host": "192.0.2.1", "X-Forwarded-Proto": "https",
				}})
				entries := strings.Split(seen.Header.Get("X-Forwarded-For"), ",")
				fixture.Equal(t, "X-Forwarded-For's first entry, and their number", fmt.Sprint(entries[0], " ", len(entries)), fmt.Sprint(rig.NodeIP, " ", c.entries))
				fixture.Equal(t, "X-Real-IP and the scheme", seen.Header.Get("X-Real-IP")+" "+seen.Header.Get("X-Forwarded-Proto"), rig.NodeIP+" http")
				fixture.Equal(t, "Forwarded starts with the client", strings.HasPrefix(seen.Header.Get("Forwarded"), "for="+rig.NodeIP+";"), true)
				fixture.Equal(t, "a forgery", strings.Contains(fmt.Sprint(seen.Header), "192.0.2.1"), false)
				fixture.Equal(t, "the protocol of an ordinary request", seen.Proto, "HTTP/2.0")
				fixture.Equal(t, "the websocket's answer", pingOverWebsocket(t, g, host), "ping")
			}
		})
	}
}

func pingOverWebsocket(t *testing.T, g gateway, host string) string {
	conn, resp, err := (&websocket.Dialer{NetDialContext: g.DialContext}).Dial(fmt.Sprintf("ws://%s:%d/", host, rig.Public), http.Header{"Host": {host}})
	fixture.NoError(t, err)
	defer conn.Close()
	fixture.NoError(t, errors.Join(resp.Body.Close(), conn.SetReadDeadline(time.Now().Add(fixture.Patience)), conn.WriteMessage(websocket.TextMessage, []byte("ping"))))
	_, message, err := conn.ReadMessage()
	fixture.NoError(t, err)
	return string(message)
}
