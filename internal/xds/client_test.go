package xds

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/test/fixture"
)

// layout is a kind of gateway.
type layout struct {
	name  string
	delta bool
	minor uint32
}

var (
	deltaScoped     = layout{"delta scoped", true, 40}
	deltaPlain      = layout{"delta plain", true, 37}
	stateOfTheWorld = layout{"state of the world", false, 40}
	layouts         = []layout{deltaScoped, deltaPlain, stateOfTheWorld}
)

func (l layout) node() *corev3.Node {
	version := &corev3.BuildVersion{Version: &typev3.SemanticVersion{MajorNumber: 1, MinorNumber: l.minor}}
	return &corev3.Node{UserAgentVersionType: &corev3.Node_UserAgentBuildVersion{UserAgentBuildVersion: version}}
}

func forEachLayout(t *testing.T, test func(*testing.T, layout)) {
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) { test(t, l) })
	}
}

// recorder is an Observer that keeps what it hears.
type recorder struct {
	mu           sync.Mutex
	acknowledged []string
	rejections   []Rejection
}

func (r *recorder) Acknowledged(names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.acknowledged = append(r.acknowledged, names...)
}

func (r *recorder) Rejected(rejection Rejection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rejections = append(r.rejections, rejection)
}

func (*recorder) CatchUp(context.Context, bool) Doubts { return Doubts{} }

func (*recorder) KeptEndpoints([]string) {}

func (r *recorder) heard() ([]string, []Rejection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.acknowledged), slices.Clone(r.rejections)
}

// plane is a server on loopback.
type plane struct {
	*Store
	recorder
	t       *testing.T
	address string
	logs    *observer.ObservedLogs
}

// onLoopback is a standing in which the tests' clients are gateways.
var onLoopback = Standing{Pods: []netip.Addr{netip.MustParseAddr("127.0.0.1")}}

func startClosed(t *testing.T) *plane {
	return startWith(t, insecure.NewCredentials(), func(*Server) {})
}

func startWith(t *testing.T, security credentials.TransportCredentials, adjust func(*Server)) *plane {
	socket := fixture.Must(net.Listen("tcp", "127.0.0.1:0"))
	core, logs := observer.New(zap.WarnLevel)
	p := &plane{Store: NewStore(), t: t, address: socket.Addr().String(), logs: logs}
	server := NewServer(p.Store, &p.recorder, metrics.Discard(), zap.New(core).Sugar())
	server.removalDelay = 10 * time.Millisecond
	adjust(server)
	p.SetStanding(onLoopback)
	done := make(chan error)
	go func() { done <- server.Serve(t.Context(), socket, security) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return p
}

func start(t *testing.T, resources ...*Resource) *plane {
	p := startClosed(t)
	p.Publish(put(resources...))
	p.Open()
	return p
}

func (p *plane) dial(opts ...grpc.DialOption) *grpc.ClientConn {
	defaults := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}
	conn := fixture.Must(grpc.NewClient("passthrough:///"+p.address, append(defaults, opts...)...))
	p.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p *plane) awaitInSync() {
	p.t.Helper()
	fixture.Eventually(p.t, func() error {
		if gateways := p.Gateways(); len(gateways) != 1 || !gateways[0].InSync {
			return fmt.Errorf("the gateways are %+v", gateways)
		}
		return nil
	})
}

// client is a gateway that does only what a test tells it. A stream keeps its order,
// so a test shows that something was not sent by expecting what must come after it.
type client struct {
	t     *testing.T
	delta bool
	names [kindCount][]string
	write func(request) error
	read  func() (reply, error)
}

type reply struct {
	kind            Kind
	nonce           string
	names, removals []string
	// hosts are the virtual hosts of all the tables.
	hosts []string
}

func (r *reply) add(encoded *anypb.Any) {
	message := fixture.Must(encoded.UnmarshalNew())
	if table, ok := message.(*routev3.RouteConfiguration); ok {
		r.names = append(r.names, table.GetName())
		for _, host := range table.GetVirtualHosts() {
			r.hosts = append(r.hosts, host.GetName())
		}
		return
	}
	r.names = append(r.names, Encode(message).Name)
}

func newReply(typeURL, nonce string) reply {
	return reply{kind: newRequest(&discoveryv3.DiscoveryRequest{TypeUrl: typeURL}).kind, nonce: nonce}
}

func (r request) detail() *status.Status {
	if r.complaint == "" {
		return nil
	}
	return &status.Status{Message: r.complaint}
}

func (p *plane) connect(l layout, opts ...grpc.DialOption) *client {
	ctx, cancel := context.WithTimeout(p.t.Context(), fixture.Patience)
	p.t.Cleanup(cancel)
	c, ads := &client{t: p.t, delta: l.delta}, discoveryv3.NewAggregatedDiscoveryServiceClient(p.dial(opts...))
	if l.delta {
		c.speakDelta(fixture.Must(ads.DeltaAggregatedResources(ctx)), l.node())
	} else {
		c.speakStateOfTheWorld(fixture.Must(ads.StreamAggregatedResources(ctx)), l.node())
	}
	return c
}

func (c *client) speakDelta(rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient, node *corev3.Node) {
	c.write = func(r request) error {
		return rpc.Send(&discoveryv3.DeltaDiscoveryRequest{
			Node: node, TypeUrl: kinds[r.kind].typeURL, ResponseNonce: r.nonce, ErrorDetail: r.detail(),
			ResourceNamesSubscribe: r.names, ResourceNamesUnsubscribe: r.unsubscribe, InitialResourceVersions: r.versions,
		})
	}
	c.read = func() (reply, error) {
		in, err := rpc.Recv()
		r := newReply(in.GetTypeUrl(), in.GetNonce())
		r.removals = in.GetRemovedResources()
		for _, resource := range in.GetResources() {
			r.add(resource.GetResource())
		}
		return r, err
	}
}

func (c *client) speakStateOfTheWorld(rpc discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient, node *corev3.Node) {
	c.write = func(r request) error {
		c.names[r.kind] = append(c.names[r.kind], r.names...)
		return rpc.Send(&discoveryv3.DiscoveryRequest{
			Node: node, TypeUrl: kinds[r.kind].typeURL, ResponseNonce: r.nonce, ErrorDetail: r.detail(), ResourceNames: c.names[r.kind],
			VersionInfo: r.version,
		})
	}
	c.read = func() (reply, error) {
		in, err := rpc.Recv()
		r := newReply(in.GetTypeUrl(), in.GetNonce())
		for _, resource := range in.GetResources() {
			r.add(resource)
		}
		return r, err
	}
}

func (c *client) send(r request) {
	c.t.Helper()
	if err := c.write(r); err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) subscribe(kind Kind, names ...string) { c.send(request{kind: kind, names: names}) }
func (c *client) ack(r reply)                          { c.send(request{kind: r.kind, nonce: r.nonce}) }

func (c *client) nack(r reply, complaint string) {
	c.send(request{kind: r.kind, nonce: r.nonce, complaint: complaint})
}

func (c *client) next() reply {
	c.t.Helper()
	r, err := c.read()
	if err != nil {
		c.t.Fatal(err)
	}
	return r
}

func (c *client) expect(kind Kind, names ...string) reply {
	c.t.Helper()
	r := c.next()
	if r.kind != kind || !slices.Equal(r.names, names) {
		c.t.Fatalf("got %+v, want %s %v", r, kind, names)
	}
	return r
}

// fetch subscribes to resources, and accepts them.
func (c *client) fetch(kind Kind, names ...string) {
	c.t.Helper()
	if kind == Cluster || kind == Scope || kind == Listener {
		c.subscribe(kind)
	} else {
		c.subscribe(kind, names...)
	}
	c.ack(c.expect(kind, names...))
}
