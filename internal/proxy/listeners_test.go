package proxy_test

import (
	"slices"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

func configured(settings map[string]string) *config.Config {
	env := fixture.Must(config.NewEnvironment(func(string) (string, bool) { return "", false }))
	cfg, _ := config.NewLoader(env).Load(settings, nil)
	return &cfg
}

// secure returns the public TLS listener.
func secure(byName map[string]string, tier envoy.Tier) *listenerv3.Listener {
	all := proxy.Listeners(configured(map[string]string{"enable-proxy-protocol": "true"}), proxy.Certificates{ByName: byName}, proxy.Certificates{}, tier)
	return all[slices.IndexFunc(all, func(l *listenerv3.Listener) bool { return l.GetName() == "listener_8443" })]
}

// Envoy drains a chain that changes, and all of them if anything but chains and their matcher does.
func TestFurtherCertificatesAndNamesDrainNothing(t *testing.T) {
	for _, byName := range []map[string]string{nil, {"a": "one"}} {
		before, after := secure(byName, envoy.Plain), secure(map[string]string{"a": "one", "b": "one", "c": "two"}, envoy.Plain)
		after.FilterChains, after.FilterChainMatcher = after.GetFilterChains()[:len(byName)+1], before.GetFilterChainMatcher()
		if !proto.Equal(before, after) || before.GetFilterChainMatcher() == nil {
			t.Errorf("the listener changed from\n%v\nto\n%v", before, after)
		}
	}
}

func TestTheProxyHeaderIsReadBeforeTheHandshake(t *testing.T) {
	if filters := secure(nil, envoy.Plain).GetListenerFilters(); len(filters) != 2 || !strings.HasSuffix(filters[0].GetName(), "proxy_protocol") {
		t.Errorf("the filters are %v", filters)
	}
}

// Envoy before 1.40 would make VMs for each certificate's filter chain, and a gateway with many could run out of memory.
func TestAListenerOfThePlainLayoutHasNoScript(t *testing.T) {
	hasScript := func(tier envoy.Tier) bool {
		return strings.Contains(prototext.Format(secure(nil, tier)), "envoy_on_response")
	}
	if hasScript(envoy.Plain) || !hasScript(envoy.Scoped) {
		t.Error("want the script only in the scoped layout's listeners")
	}
}
