// App is the user container of the tests' Knative Services. It speaks HTTP/1.1 and h2c, and follows an echo.Order.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"github.com/gorilla/websocket"

	"github.com/kourier/kourier/test/serving/echo"
)

type connectionKey struct{}

func main() {
	server := &http.Server{
		Addr:      ":" + os.Getenv("PORT"),
		Handler:   http.HandlerFunc(serve),
		Protocols: &http.Protocols{},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, conn)
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	log.Fatal(server.ListenAndServe())
}

func serve(w http.ResponseWriter, r *http.Request) {
	if websocket.IsWebSocketUpgrade(r) {
		echoMessage(w, r)
		return
	}
	order, err := takeOrder(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	bodyBytes, err := io.Copy(io.Discard, r.Body)
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case order.Reset:
		conn := r.Context().Value(connectionKey{}).(*net.TCPConn)
		_ = conn.SetLinger(0)
		_ = conn.Close()
	case order.Status != 0:
		for name, values := range order.Header {
			w.Header()[http.CanonicalHeaderKey(name)] = values
		}
		answer(w, order.Status, []byte(order.Body))
	default:
		body, _ := json.Marshal(echo.Echo{ // Every field can be encoded.
			Revision: os.Getenv("K_REVISION"), Pod: podAddress(),
			Host: r.Host, Path: r.RequestURI, Method: r.Method, Proto: r.Proto, Header: r.Header, BodyBytes: bodyBytes,
		})
		answer(w, http.StatusOK, body)
	}
}

// echoMessage sends a websocket's first message back.
func echoMessage(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	if kind, message, err := conn.ReadMessage(); err == nil {
		_ = conn.WriteMessage(kind, message)
	}
}

// takeOrder counts the request's arrival, and returns what is to be done this time.
func takeOrder(r *http.Request) (order echo.Order, err error) {
	encoded := r.Header.Get(echo.OrderHeader)
	if encoded == "" {
		return order, nil
	}
	if err := json.Unmarshal([]byte(encoded), &order); err != nil {
		return order, err
	}
	file := os.Getenv(echo.ArrivalsVariable)
	if err := echo.RecordArrival(file, order.ID); err != nil || order.Times == 0 {
		return order, err
	}
	arrivals, err := echo.Arrivals(file, order.ID)
	if arrivals > order.Times {
		return echo.Order{}, err
	}
	return order, err
}

// answer gives the length. Without it the proxies would send the headers early, and a crash could cut the response in half.
func answer(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// podAddress asks the network, because requests come from the queue-proxy over loopback.
var podAddress = sync.OnceValue(func() netip.Addr {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if ip := netip.MustParsePrefix(address.String()).Addr(); ip.IsGlobalUnicast() {
			return ip
		}
	}
	log.Fatalf("the pod has no address: %v", err)
	return netip.Addr{}
})
