package xds

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/metrics"
)

// Observer hears how gateways answer. Its methods are called from many goroutines, and must not block.
type Observer interface {
	// Acknowledged names tables, load assignments or secrets that a gateway has applied.
	Acknowledged(names []string)
	Rejected(rejection Rejection)
}

// Server is the aggregated discovery service.
type Server struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	store    *Store
	observer Observer
	metrics  *metrics.Metrics
	log      *zap.SugaredLogger
	// removalDelay is how long a gateway keeps a cluster after the last route to it.
	removalDelay time.Duration
	// longestRest is the most that changed listeners wait for a gateway to do other work.
	longestRest time.Duration
	// numberings are shared by the ledgers of all streams.
	numberings [kindCount]numbering
}

// NewServer returns a server of the store's resources.
func NewServer(store *Store, observer Observer, m *metrics.Metrics, log *zap.SugaredLogger) *Server {
	s := &Server{store: store, observer: observer, metrics: m, log: log, removalDelay: defaultRemovalDelay, longestRest: defaultLongestRest}
	for kind := range kindCount {
		s.numberings[kind].numbers = map[string]int{}
	}
	return s
}

// serve runs one gateway's stream until either side ends it. Nothing is answered before the store is opened.
func (s *Server) serve(ctx context.Context, delta bool, receive func() (request, *corev3.Node, error), send func(response) error) error {
	// An Ingress could name this server as its backend, and so have a gateway fetch every key for anyone.
	// Envoy puts this header on all that it forwards, and not on its own stream.
	if len(metadata.ValueFromIncomingContext(ctx, "x-forwarded-proto")) > 0 {
		return status.Error(codes.PermissionDenied, "xDS is not served through a proxy")
	}
	first, node, err := receive()
	if err != nil {
		return err
	}
	select {
	case <-s.store.Opened():
	case <-ctx.Done():
		return ctx.Err()
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Receiving blocks, so it needs a goroutine of its own.
	requests := make(chan request)
	go func() {
		var err error
		for req := first; err == nil; req, _, err = receive() {
			if req.kind == kindCount {
				continue
			}
			select {
			case requests <- req:
			case <-ctx.Done():
				return
			}
		}
		stop(err)
	}()

	st := s.connect(describe(ctx, node, delta), delta, send)
	defer s.disconnect(st)
	if err := st.run(ctx, requests); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Gateway describes a connected Envoy.
type Gateway struct {
	Address      string `json:"address"`
	EnvoyVersion string `json:"envoyVersion"`
	Protocol     string `json:"protocol"`
	ScopedRoutes bool   `json:"scopedRoutes"`
	// InSync means that it has acknowledged all that is in the store.
	InSync        bool   `json:"inSync"`
	LastRejection string `json:"lastRejection,omitempty"`
}

// describe also chooses the layout. Scopes need delta, or each change would resend them all, and envoy.WithScopedRoutes needs 1.40.
func describe(ctx context.Context, node *corev3.Node, delta bool) Gateway {
	version := node.GetUserAgentBuildVersion().GetVersion()
	major, minor := version.GetMajorNumber(), version.GetMinorNumber()
	gateway := Gateway{
		Address:      "local",
		EnvoyVersion: fmt.Sprintf("%d.%d.%d", major, minor, version.GetPatch()),
		Protocol:     "state-of-the-world",
		ScopedRoutes: delta && (major > 1 || minor >= 40),
	}
	if delta {
		gateway.Protocol = "delta"
	}
	if remote, ok := peer.FromContext(ctx); ok && remote.Addr.Network() == "tcp" {
		gateway.Address = remote.Addr.String()
	}
	return gateway
}

func (s *Server) connect(gateway Gateway, delta bool, send func(response) error) *stream {
	st := &stream{
		Server:       s,
		inbox:        s.store.openInbox(gateway),
		send:         send,
		delta:        delta,
		listenerForm: listenerForm{scoped: gateway.ScopedRoutes},
		started:      time.Now(),
		warming:      sets.New[string](),
		blocked:      sets.New[string](),
		removals:     map[string]time.Time{},
	}
	for kind := range kindCount {
		st.subs[kind] = subscription{kind: kind, acked: ledger{numbering: &s.numberings[kind]}}
	}
	if st.scoped {
		st.subs[Table].batchLimit, st.subs[Cluster].batchLimit = tablesPerResponse, clustersPerResponse
	}
	s.metrics.Gateways(+1)
	s.log.Infow("A gateway connected", "gateway", gateway.Address, "envoy", gateway.EnvoyVersion, "protocol", gateway.Protocol)
	return st
}

func (s *Server) disconnect(st *stream) {
	st.inbox.close()
	for kind := range kindCount {
		st.subs[kind].reset()
	}
	s.metrics.Gateways(-1)
	s.log.Infow("A gateway disconnected", "gateway", st.inbox.gateway.Address)
}
