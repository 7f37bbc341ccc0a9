package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const (
	upstreamLease    = "net-kourier-controller.knative.dev.net-kourier.pkg.reconciler.ingress.reconciler.00-of-01"
	upstreamListener = `
name: listener_%[1]d
address: {socket_address: {address: 0.0.0.0, port_value: %[1]d}}
filter_chains:
- filters:
  - name: envoy.filters.network.http_connection_manager
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
      stat_prefix: ingress_http
      rds: {route_config_name: %[2]s, config_source: {ads: {}}}
      http_filters:
      - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}`
	upstreamTable = `
name: %[1]s
virtual_hosts:
- {name: app, domains: [%[2]s, %[3]s], routes: [{match: {prefix: /}, route: {cluster: %[4]s/app-1}, response_headers_to_add: [{header: {key: by, value: upstream}}]}]}
- {name: mapping, domains: [%[5]s], routes: [{match: {prefix: /}, route: {cluster: %[4]s/app, host_rewrite_literal: %[3]s}}]}
- {name: ports, domains: [ports.test], routes: [{match: {prefix: /}, route: {cluster: %[4]s/ports}}]}
- {name: health, domains: [internalkourier], routes: [{match: {prefix: /ready}, route: {cluster: service_stats}}]}`
	upstreamCluster = `
name: %[1]s
type: %[4]s
load_assignment: {cluster_name: %[1]s, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: %[2]s, port_value: %[3]d}}}}]}]}`
)

func parsed(message proto.Message, text string) types.Resource {
	return fixture.Must(message, protojson.Unmarshal(fixture.Must(yaml.YAMLToJSON([]byte(text))), message))
}

// serveAsUpstream serves one Route, a mapping to it and a Service with several ports in the shape that upstream gives it, from the library that upstream uses.
func serveAsUpstream(t *testing.T, in *rig.Installation, pod netip.Addr) (stop func()) {
	resources := map[resource.Type][]types.Resource{resource.ClusterType: {
		parsed(&clusterv3.Cluster{}, fmt.Sprintf(upstreamCluster, in.Namespace+"/app-1", pod, fixture.HTTPPort, "STATIC")),
		parsed(&clusterv3.Cluster{}, fmt.Sprintf(upstreamCluster, in.Namespace+"/ports", pod, fixture.HTTPPort, "STATIC")),
		parsed(&clusterv3.Cluster{}, fmt.Sprintf(upstreamCluster, in.Namespace+"/app", in.LocalGateway(), 80, "LOGICAL_DNS")),
	}}
	for port, table := range map[uint16]string{rig.Public: "external_services", rig.Probe: "external_services", rig.Local: "internal_services"} {
		resources[resource.ListenerType] = append(resources[resource.ListenerType], parsed(&listenerv3.Listener{}, fmt.Sprintf(upstreamListener, port, table)))
		resources[resource.RouteType] = append(resources[resource.RouteType], parsed(&routev3.RouteConfiguration{}, fmt.Sprintf(upstreamTable, table, in.Host("app"), in.LocalHost("app"), in.Namespace, in.Host("shop"))))
	}
	snapshots := cache.NewSnapshotCache(false, cache.IDHash{}, nil)
	fixture.NoError(t, snapshots.SetSnapshot(t.Context(), "3scale-kourier-gateway", fixture.Must(cache.NewSnapshot("upstream", resources))))
	rpc, listener := grpc.NewServer(), rig.Listen(t, in.NewAddress(), 18000)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(rpc, server.NewServer(t.Context(), snapshots, nil))
	go func() { _ = rpc.Serve(listener) }()
	t.Cleanup(rpc.Stop)
	in.RouteXDS(listener.Addr().String())
	return rpc.Stop
}

// leaveReady applies an Ingress with the status that upstream gives it.
func leaveReady(t *testing.T, in *rig.Installation, ing *v1alpha1.Ingress) {
	in.Apply(ing)
	ing = in.Stored(ing)
	ing.Status.ObservedGeneration = ing.Generation
	ing.Status.MarkNetworkConfigured()
	ing.Status.MarkLoadBalancerReady(
		[]v1alpha1.LoadBalancerIngressStatus{{DomainInternal: "kourier.kourier-system.svc.cluster.local"}},
		[]v1alpha1.LoadBalancerIngressStatus{{DomainInternal: "kourier-internal.kourier-system.svc.cluster.local"}})
	fixture.Must(in.Networking.NetworkingV1alpha1().Ingresses(ing.Namespace).UpdateStatus(t.Context(), ing, metav1.UpdateOptions{}))
}

func TestSwapWithUpstreamAndBack(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Sole: true, Empty: true, Layout: rig.Layouts()["swapped"]})
	pod := in.Revision("app-1")
	leaveReady(t, in, in.Route("app", in.To("app-1")))
	leaveReady(t, in, mappingTo(in, in.Host("shop"), "app"))
	ports, toPorts := in.Service("ports"), in.Route("ports", in.To("ports"))
	ports.Spec.Ports = append(ports.Spec.Ports, corev1.ServicePort{Name: "metrics", Port: 9090})
	toPorts.Spec.Rules = toPorts.Spec.Rules[:1]
	toPorts.Spec.Rules[0].Hosts, toPorts.Spec.Rules[0].Visibility = []string{"ports.test"}, v1alpha1.IngressVisibilityExternalIP
	in.Apply(ports, in.Slice("ports", pod.IP))
	leaveReady(t, in, toPorts)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "knative-serving", Name: upstreamLease},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("upstream"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
	}
	in.Apply(lease)
	stopUpstream := serveAsUpstream(t, in, pod.IP)
	g := in.StartGateway()
	load, mappedLoad, written := loadOn(t, in.Host("app"), g), loadOn(t, in.Host("shop"), g), versions(t, in, "new")
	portsLoad := loadOn(t, "ports.test", g)
	swappedTo := func(who string) {
		t.Helper()
		fixture.Becomes(t, "who routes", func() string {
			return g.Expect(request{Host: in.Host("app"), Close: true}, http.StatusOK).Header.Get("By")
		}, who)
		fixture.Becomes(t, "draining listeners", func() int { return g.Stat(`total_(listeners|filter_chains)_draining`) }, 0)
		fixture.NoError(t, g.Healthy())
	}

	tooSmall := in.GatewayNamespace.GatewayPod("too-small", "1Mi")
	in.Apply(tooSmall)
	ours := in.StartController()
	stopUpstream()
	swappedTo("")
	in.Apply(in.GatewayNamespace.GatewayPod("gateway", "800Mi"))
	in.Delete(tooSmall)
	added := in.Route("new", in.To("new"))
	in.Revision("new")
	in.Apply(added)
	g.Await(request{Host: in.Host("new")}, http.StatusOK)
	fixture.Equal(t, "conditions written while upstream holds the lease", len(in.Stored(added).Status.Conditions), 0)
	lease.Spec.HolderIdentity = new("")
	in.Apply(lease)
	in.AwaitReady(added)

	portsLoad.Stop() // Upstream deletes a cluster with a long name while our listeners still drain.
	serveAsUpstream(t, in, pod.IP)
	ours.End(syscall.SIGTERM)
	swappedTo("upstream")
	load.Stop()
	mappedLoad.Stop()
	fixture.Equal(t, "resource versions", versions(t, in, "new"), written)
	fixture.Equal(t, "probes", pod.Probes.Load(), 0)
	released := fixture.Must(in.Kube.CoordinationV1().Leases(lease.Namespace).Get(t.Context(), lease.Name, metav1.GetOptions{}))
	fixture.Equal(t, "the lease's holder", *released.Spec.HolderIdentity, "")
	fixture.Equal(t, "RBAC refused something", strings.Contains(ours.Log(), "forbidden"), false)
}
