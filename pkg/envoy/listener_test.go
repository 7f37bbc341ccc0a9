package envoy_test

import (
	"net/netip"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/pkg/envoy"
)

func secure(byName map[string]string, opts ...envoy.ListenerOption) *listenerv3.Listener {
	opts = append([]envoy.ListenerOption{envoy.WithTLS(envoy.Certificates{ByName: byName})}, opts...)
	return envoy.NewListener([]netip.Addr{netip.IPv4Unspecified()}, 8443, envoy.NewConnectionManager(envoy.PublicHTTPS), opts...)
}

// Envoy drains a chain that changes, and all of them if anything but chains and their matcher does.
func TestFurtherCertificatesAndNamesDrainNothing(t *testing.T) {
	for _, byName := range []map[string]string{nil, {"a": "one"}} {
		before, after := secure(byName), secure(map[string]string{"a": "one", "b": "one", "c": "two"})
		after.FilterChains, after.FilterChainMatcher = after.GetFilterChains()[:len(byName)+1], before.GetFilterChainMatcher()
		if !proto.Equal(before, after) || before.GetFilterChainMatcher() == nil {
			t.Errorf("the listener changed from\n%v\nto\n%v", before, after)
		}
	}
}

func TestTheProxyHeaderIsReadBeforeTheHandshake(t *testing.T) {
	if filters := secure(nil, envoy.WithProxyProtocol()).GetListenerFilters(); len(filters) != 2 || !strings.HasSuffix(filters[0].GetName(), "proxy_protocol") {
		t.Errorf("the filters are %v", filters)
	}
}
