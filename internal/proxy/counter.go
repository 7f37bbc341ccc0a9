package proxy

import (
	_ "embed"
	"fmt"
	"math"
	"net/http"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

//go:embed counter.lua
var counterScript string

// counterListener keeps the counts of rate limits; see envoy.WithLastingRateLimit. It answers 200, with wire.SpentHeader if a limit is spent.
// No setting may change it, since that would start every count again.
func counterListener(socket string) *listenerv3.Listener {
	filters := []*hcmv3.HttpFilter{wire.HTTPFilter("limits", &luav3.Lua{DefaultSourceCode: wire.Inline(counterScript)})}
	for _, pool := range wire.Pools {
		filters = append(filters, poolFilter(pool))
	}
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix: wire.CounterCluster, GenerateRequestId: wrapperspb.Bool(false),
		// A check has the client's method, path and host.
		HttpProtocolOptions: &corev3.Http1ProtocolOptions{AllowCustomMethods: true}, MaxRequestHeadersKb: wrapperspb.UInt32(8192),
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(0)},
		HttpFilters:               append(filters, wire.HTTPFilter("envoy.filters.http.router", &routerv3.Router{})),
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{{
			Name: wire.CounterCluster, Domains: []string{"*"}, Routes: []*routev3.Route{{
				Match:  &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{}},
				Action: &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{Status: http.StatusOK}},
			}},
		}}}},
		LocalReplyConfig: &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{Filter: answered(http.StatusTooManyRequests), StatusCode: wrapperspb.UInt32(http.StatusOK)}}},
	}
	return &listenerv3.Listener{
		Name: wire.CounterCluster, Address: unixAddress(socket), FilterChains: chainOf(manager),
		// Limits hold while the gateway sheds load or drains.
		BypassOverloadManager: true, IgnoreGlobalConnLimit: true, DrainType: listenerv3.Listener_MODIFY_ONLY,
	}
}

// poolFilter has a bucket for each key. All are alike, and a limit is made by what a request costs.
func poolFilter(pool wire.Pool) *hcmv3.HttpFilter {
	filter := wire.RateLimit(wire.CounterCluster+"_"+pool.Name, wire.BottomlessBucket(), wire.SetFormatted(wire.SpentHeader, "%REQ("+pool.Name+"-wait)%"))
	filter.MaxDynamicDescriptors, filter.AlwaysConsumeDefaultTokenBucket = wrapperspb.UInt32(pool.Size), wrapperspb.Bool(false)
	filter.Descriptors = []*descriptorv3.LocalRateLimitDescriptor{{
		Entries:     []*descriptorv3.RateLimitDescriptor_Entry{{Key: pool.Name}}, // With no value, it stands for every one.
		TokenBucket: &typev3.TokenBucket{MaxTokens: wire.BucketTokens, TokensPerFill: wrapperspb.UInt32(wire.BucketTokens), FillInterval: durationpb.New(pool.Period)},
	}}
	for slot := 1; slot <= wire.LimitsPerPool; slot++ {
		header := fmt.Sprint(pool.Name, slot)
		key := &routev3.RateLimit_Action_RequestHeaders{HeaderName: header, DescriptorKey: pool.Name}
		filter.RateLimits = append(filter.RateLimits, &routev3.RateLimit{
			Actions:    []*routev3.RateLimit_Action{{ActionSpecifier: &routev3.RateLimit_Action_RequestHeaders_{RequestHeaders: key}}},
			HitsAddend: &routev3.RateLimit_HitsAddend{Format: "%REQ(" + header + "-cost)%"},
		})
	}
	return wire.HTTPFilter(pool.Name, filter)
}

func counterCluster(socket string) *clusterv3.Cluster {
	cluster := Cluster{Name: wire.CounterCluster}.Build()
	cluster.LoadAssignment, cluster.OutlierDetection = loadAssignment(wire.CounterCluster, unixAddress(socket)), nil
	// The counter answers at once, so a burst can wait for these. A check that could not would pass uncounted.
	breaker := cluster.CircuitBreakers.Thresholds[0]
	breaker.MaxConnections, breaker.MaxPendingRequests = wrapperspb.UInt32(64), wrapperspb.UInt32(math.MaxUint32)
	return cluster
}

func unixAddress(path string) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: path}}}
}
