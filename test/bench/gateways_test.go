package bench

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// versions maps a type and a name to the version that a gateway has.
type versions map[string]map[string]string

// simulated is a delta client that asks for what Envoy would, and accepts everything.
type simulated struct {
	stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	tables atomic.Int64
	// has is filled in if it is not nil.
	has versions
}

func (s *scene) connect(ctx context.Context, initial versions) *simulated {
	conn := fixture.Must(grpc.NewClient(s.Controller.At(18000),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30))))
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	g := &simulated{stream: fixture.Must(discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx))}
	node := &corev3.Node{UserAgentVersionType: &corev3.Node_UserAgentBuildVersion{
		UserAgentBuildVersion: &corev3.BuildVersion{Version: &typev3.SemanticVersion{MajorNumber: 1, MinorNumber: 40}},
	}}
	for _, kind := range []string{resource.ClusterType, resource.EndpointType, resource.ListenerType, resource.ScopedRouteType, resource.RouteType} {
		req := &discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: kind, InitialResourceVersions: initial[kind]}
		if kind == resource.EndpointType || kind == resource.RouteType {
			req.ResourceNamesSubscribe = slices.Collect(maps.Keys(initial[kind]))
		}
		fixture.Must(0, g.stream.Send(req))
	}
	return g
}

func (g *simulated) run() {
	follows := map[string]string{resource.ClusterType: resource.EndpointType, resource.ScopedRouteType: resource.RouteType}
	for response, err := g.stream.Recv(); err == nil; response, err = g.stream.Recv() {
		kind := response.GetTypeUrl()
		var names []string
		for _, r := range response.GetResources() {
			if names = append(names, r.GetName()); g.has != nil {
				g.has[kind][r.GetName()] = r.GetVersion()
			}
		}
		if follows[kind] != "" {
			_ = g.stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: follows[kind], ResourceNamesSubscribe: names, ResourceNamesUnsubscribe: response.GetRemovedResources()})
		}
		_ = g.stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: kind, ResponseNonce: response.GetNonce()})
		if kind == resource.RouteType {
			g.tables.Add(int64(len(names)))
		}
	}
}

// currentVersions downloads the snapshot once, so that the hundred can start as gateways that reconnect.
func (s *scene) currentVersions() versions {
	s.List(netip.MustParseAddr(rig.NodeIP)) // The simulated gateways all connect from there.
	ctx, cancel := context.WithCancel(s.b.Context())
	g := s.connect(ctx, nil)
	g.has = versions{resource.ClusterType: {}, resource.EndpointType: {}, resource.ListenerType: {}, resource.ScopedRouteType: {}, resource.RouteType: {}}
	go func() { defer cancel(); s.settle() }()
	g.run()
	return g.has
}

func (s *scene) measureManyGateways() {
	const count = 100
	ctx, cancel := context.WithCancel(s.b.Context())
	defer cancel()
	initial := s.currentVersions()
	var gateways []*simulated
	for range count {
		g := s.connect(ctx, initial)
		gateways = append(gateways, g)
		go g.run()
	}
	s.settle()

	measure := func(row string) {
		var spreads []time.Duration
		var cpu time.Duration
		for range samples {
			name, had := s.newName(), gateways[0].tables.Load()
			fixture.Must(0, s.expose(name, s.activator))
			before := s.Controller.CPU()
			spreads = append(spreads, timed(func() {
				s.Apply(s.Route(name, s.To(name)))
				for _, g := range gateways {
					for deadline := time.Now().Add(fixture.Patience); g.tables.Load() == had && time.Now().Before(deadline); {
						time.Sleep(200 * time.Microsecond)
					}
				}
			}))
			time.Sleep(pause)
			cpu += s.Controller.CPU() - before
		}
		s.set(row, "%s, %.2f ms of CPU each", short(median(spreads)), cpu.Seconds()*1000/samples/count)
	}
	measure("A new Ingress to 100 simulated gateways")
	s.connect(ctx, nil) // It is sent the whole snapshot, and reads none of it.
	s.settle()
	measure("The same beside one that does not read")
	s.set("Peak memory of the controller with those gateways", "%.0f MiB", s.Controller.PeakMiB())
}
