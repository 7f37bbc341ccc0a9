// Backend is the application behind the examples. It drops every third connection to /, never answers /slow,
// has a long text at /long, serves gRPC's health check, is an authorizer under /authorize/, and issues tokens under /issuer/.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

func main() {
	var requests atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%3 == 0 {
			panic(http.ErrAbortHandler)
		}
		greet(w, r)
	})
	mux.HandleFunc("/", greet)
	mux.HandleFunc("/where", where)
	mux.HandleFunc("/apiary/where", where)
	mux.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/long", func(w http.ResponseWriter, r *http.Request) {
		for range 1000 {
			greet(w, r)
		}
	})
	mux.HandleFunc("/authorize/", authorize)
	if err := serveIssuer(mux); err != nil {
		log.Fatal(err)
	}

	rpc := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(rpc, health.NewServer())
	mux.Handle("/grpc.health.v1.Health/", rpc)

	server := &http.Server{Addr: "127.0.0.1:8012", Handler: mux, ReadHeaderTimeout: time.Minute, Protocols: &http.Protocols{}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	log.Fatal(server.ListenAndServe())
}

func greet(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	_, _ = fmt.Fprintf(w, "Hello, %s\n", cmp.Or(r.Header.Get("X-User"), "world"))
}

func where(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintf(w, "%s got %s, below %s\n", r.Header.Get("Knative-Serving-Revision"), r.URL.Path, cmp.Or(r.Header.Get("X-Forwarded-Prefix"), "/"))
}

func authorize(w http.ResponseWriter, r *http.Request) {
	user, err := r.Cookie("user")
	if err != nil {
		http.Redirect(w, r, "https://login.example.com/", http.StatusFound)
		return
	}
	w.Header().Set("X-User", user.Value)
}
