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
	"go.uber.org/zap/zapcore"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/slots"
)

// Observer hears of gateways, and how they answer. Its methods are called from many goroutines, and only CatchUp may block.
type Observer interface {
	// CatchUp is called as a gateway connects. It returns within seconds, when the store shows what had happened by then
	// or has declared it to be in doubt. It returns the parts of which it cannot tell what has happened. A new gateway has nothing yet.
	CatchUp(ctx context.Context, newGateway bool) (unknown Doubts)
	// Acknowledged names tables, load assignments or secrets that a gateway has applied.
	Acknowledged(names []string)
	Rejected(rejection Rejection)
	// KeptEndpoints names load assignments that the store lacks, and that a gateway which keeps its routes asks for.
	KeptEndpoints(names []string)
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
	// searches has each new gateway that is being sent away, by address; see doubts.go.
	searches *cache.LRUExpireCache
	// numberings are shared by the ledgers of all streams.
	numberings [kindCount]numbering
}

// NewServer returns a server of the store's resources.
func NewServer(store *Store, observer Observer, m *metrics.Metrics, log *zap.SugaredLogger) *Server {
	s := &Server{
		store: store, observer: observer, metrics: m, log: log, removalDelay: defaultRemovalDelay, longestRest: defaultLongestRest,
		searches: cache.NewLRUExpireCache(mostSearches),
	}
	m.ObserveStrangers(store.strangerAddresses)
	for kind := range kindCount {
		s.numberings[kind].numbers = map[string]int{}
	}
	return s
}

// serve runs one gateway's stream until either side ends it. Nothing is answered before the store is opened.
func (s *Server) serve(ctx context.Context, delta bool, receive func() (request, *corev3.Node, error), send func(response) error) error {
	c := callerOf(ctx)
	if err := s.admit(ctx, c); err != nil {
		return err
	}
	first, node, err := receive()
	if err != nil {
		return err
	}
	terms, err := s.chooseTerms(ctx, c, first, send)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Receiving blocks, so it needs a goroutine of its own.
	requests := make(chan request)
	go func() {
		var err error
		for req := first; err == nil; req, _, err = receive() {
			if req.kind == kindCount || terms.withheld.ignores(req.kind) {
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

	st := s.connect(describe(c.String(), node, delta, terms.withheld), delta, send)
	defer s.disconnect(st)
	go func() { stop(s.supervise(ctx, c, terms, st.inbox)) }()
	if err := st.run(ctx, requests); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *Server) connect(gateway Gateway, delta bool, send func(response) error) *stream {
	st := &stream{
		Server:       s,
		inbox:        s.store.openInbox(gateway),
		send:         send,
		delta:        delta,
		listenerForm: listenerForm{tier: gateway.tier, slots: gateway.ScopedRoutes},
		placed:       slots.NewGateway(s.store.certificate),
		withheld:     gateway.withheld,
		started:      time.Now(),
		warming:      sets.New[string](),
		blocked:      sets.New[string](),
		afterTables:  map[string]change{},
		removals:     map[string]time.Time{},
	}
	for kind := range kindCount {
		st.subs[kind] = subscription{kind: kind, acked: ledger{numbering: &s.numberings[kind]}}
	}
	if st.scoped() {
		st.subs[Table].batchLimit, st.subs[Cluster].batchLimit = tablesPerResponse, clustersPerResponse
	}
	s.metrics.Gateways(+1)
	s.log.Logw(st.logLevel(), "A gateway connected", "gateway", gateway.Address, "envoy", gateway.EnvoyVersion, "protocol", gateway.Protocol)
	if gateway.Unsupported && !st.withheld.some() {
		s.log.Warnw("A gateway's Envoy is older than the oldest that is supported",
			"gateway", gateway.Address, "envoy", gateway.EnvoyVersion, "oldest", fmt.Sprint("1.", OldestEnvoy))
	}
	return st
}

func (s *Server) disconnect(st *stream) {
	st.inbox.close()
	for kind := range kindCount {
		st.subs[kind].reset()
	}
	s.metrics.Gateways(-1)
	s.log.Logw(st.logLevel(), "A gateway disconnected", "gateway", st.inbox.gateway.Address)
}

// logLevel keeps out of the log the gateways that come and go every few seconds while this replica has doubts.
func (s *stream) logLevel() zapcore.Level {
	if s.withheld.some() {
		return zapcore.DebugLevel
	}
	return zapcore.InfoLevel
}
