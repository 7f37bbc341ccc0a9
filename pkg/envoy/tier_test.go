package envoy_test

import (
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

func TestAHostWithoutProxyErrorRetriesIsOneThatNeverHadThem(t *testing.T) {
	routes := []*routev3.Route{envoy.NewRoute("all", envoy.Match{Prefix: "/"}, []envoy.Split{{Cluster: "a", Weight: 100}})}
	for name, place := range map[string]func(envoy.VirtualHostOption) *routev3.VirtualHost{
		"on the host": func(retry envoy.VirtualHostOption) *routev3.VirtualHost {
			return envoy.NewVirtualHost("a", nil, routes, envoy.WithProxyErrorFilterOff(), retry)
		},
		"on its routes": func(retry envoy.VirtualHostOption) *routev3.VirtualHost {
			section := envoy.Section{Routes: routes, Options: []envoy.VirtualHostOption{retry}}
			return envoy.NewVirtualHost("a", nil, nil, envoy.WithProxyErrorFilterOff(), envoy.WithSections(section))
		},
	} {
		build := func(proxyErrors bool) *routev3.VirtualHost {
			return place(envoy.WithRetryOnTransientUpstreamFailure(envoy.RetryNonIdempotent(false), envoy.RetryOnKnativeProxyErrors(proxyErrors)))
		}
		with, want := build(true), build(false)
		if got := envoy.Without(with, envoy.Plain136.Lacks()); !proto.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, want)
		}
		fixture.Equal(t, "the features "+name, envoy.FeaturesOf(with), envoy.ProxyErrorRetries)
		fixture.Equal(t, "the features without them", envoy.FeaturesOf(want), 0)
	}
}
