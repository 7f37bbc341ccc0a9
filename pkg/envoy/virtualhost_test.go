package envoy_test

import (
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kourier/kourier/pkg/envoy"
)

func TestOptionsAddToACallersOwnMetadata(t *testing.T) {
	for name, own := range map[string]map[string]*structpb.Struct{"none": nil, "another namespace": {"mine": {}}, "ours, empty": {"kourier": {}}} {
		withOwn := func(host *routev3.VirtualHost) { host.Metadata = &corev3.Metadata{FilterMetadata: own} }
		host := envoy.NewVirtualHost("a", []string{"a"}, nil, withOwn, envoy.WithOwner("ns/a"), envoy.WithProbeHash(envoy.AllTraffic, "abc"))
		fields := host.GetMetadata().GetFilterMetadata()["kourier"].GetFields()
		if fields["owner"].GetStringValue() != "ns/a" || fields["hash"].GetStringValue() != "abc" {
			t.Errorf("with %s, the metadata is %v", name, host.GetMetadata())
		}
	}
}
