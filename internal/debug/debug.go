// Package debug is the loopback endpoint behind `kourier status` and `kourier explain`, and its client.
package debug

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/kourier/kourier/internal/controller"
	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/xds"
)

// DefaultPort is where the endpoint listens, on 127.0.0.1.
const DefaultPort = 18002

const (
	timeout         = 10 * time.Second
	maxRequestBytes = 1 << 20
)

// Status is the state of one replica.
type Status struct {
	Blocked             bool                            `json:"blocked"`
	BlockingSecret      string                          `json:"blockingSecret,omitempty"`
	Paused              bool                            `json:"paused"`
	BrokenWatches       []controller.BrokenWatch        `json:"brokenWatches"`
	Gateways            []xds.Gateway                   `json:"gateways"`
	Strangers           []xds.Stranger                  `json:"strangers"`
	RoutesHeldFor       []string                        `json:"routesHeldFor"`
	NewGatewaysWait     bool                            `json:"newGatewaysWait"`
	Ingresses           int                             `json:"ingresses"`
	NotReady            []controller.Finding            `json:"notReady"`
	Warnings            []controller.Finding            `json:"warnings"`
	NoEndpoints         []controller.EmptyService       `json:"noEndpoints"`
	Certificates        []controller.CertificateFinding `json:"certificates"`
	SuggestedSlots      int                             `json:"suggestedCertificateSlots,omitempty"`
	Issuers             []controller.IssuerFinding      `json:"failingIssuers"`
	Room                controller.RoomReport           `json:"configurationMemory"`
	Settings            []string                        `json:"invalidSettings"`
	GatewayAPI          *controller.APIReport           `json:"gatewayAPI,omitempty"`
	KubernetesIngresses *controller.IngressReport       `json:"kubernetesIngresses,omitempty"`
}

// Serve answers until the context ends.
func Serve(ctx context.Context, listener net.Listener, c *controller.Controller) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, r *http.Request) {
		status, err := statusOf(r.Context(), c)
		reply(w, status, err)
	})
	mux.HandleFunc("POST /explain", func(w http.ResponseWriter, r *http.Request) {
		var req explain.Request
		var answer explain.Answer
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&req)
		if err == nil {
			answer, err = explain.Explain(r.Context(), c, req)
		}
		reply(w, answer, err)
	})
	server := &http.Server{
		Handler:           http.TimeoutHandler(mux, timeout/2, "the controller has not finished reading its objects"),
		ReadHeaderTimeout: timeout,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func statusOf(ctx context.Context, c *controller.Controller) (Status, error) {
	report, err := c.Report(ctx)
	status := Status{
		Blocked: report.Blocked, BlockingSecret: report.BlockingSecret, Paused: report.Paused,
		BrokenWatches: notNull(report.BrokenWatches), Gateways: c.Store.Gateways(), Strangers: c.Store.Strangers(),
		RoutesHeldFor: notNull(report.RoutesHeldFor), NewGatewaysWait: report.AllClosed,
		Ingresses: report.Ingresses, NotReady: notNull(report.NotReady), Warnings: notNull(report.Warnings),
		NoEndpoints: notNull(report.NoEndpoints), Certificates: notNull(report.Certificates), Issuers: notNull(report.Issuers), Room: report.Room, Settings: []string{},
		GatewayAPI: report.GatewayAPI, KubernetesIngresses: report.KubernetesIngresses, SuggestedSlots: c.Store.SuggestedSlots(),
	}
	for _, setting := range report.Settings {
		status.Settings = append(status.Settings, setting.Message)
	}
	return status, err
}

// notNull has JSON show an empty list as [].
func notNull[T any](items []T) []T { return append([]T{}, items...) }

func reply[T Status | explain.Answer](w http.ResponseWriter, value T, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has gone.
}

// Client asks the endpoint at this host:port.
type Client string

// Status returns the replica's state.
func (c Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "/status", nil)
}

// Explain says what the replica's gateways do with a request.
func (c Client) Explain(ctx context.Context, req explain.Request) (explain.Answer, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return explain.Answer{}, err
	}
	return call[explain.Answer](ctx, c, http.MethodPost, "/explain", body)
}

func call[T Status | explain.Answer](ctx context.Context, c Client, method, path string, body []byte) (result T, err error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+string(c)+path, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	resp, err := (&http.Client{Timeout: timeout}).Do(req)
	if err != nil {
		return result, fmt.Errorf("no controller answers at %s; run this in its pod, or use kubectl port-forward: %w", c, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(resp.Body, maxRequestBytes))
		return result, fmt.Errorf("%s: %s", c, strings.TrimSpace(string(text)))
	}
	err = json.NewDecoder(resp.Body).Decode(&result)
	return result, err
}
