package bench

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// bareBootstrap has one listener, one static route and one cluster. Its admin port is for the rig.
const bareBootstrap = `
admin: {address: {socket_address: {address: 127.0.0.1, port_value: 9901}}}
static_resources:
  listeners:
  - address: {socket_address: {address: 0.0.0.0, port_value: 8080}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: http
          route_config: {virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: app}}]}]}
          http_filters: [{name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]
  clusters:
  - name: app
    load_assignment:
      cluster_name: app
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: %s, port_value: %d}}}}]}]
`

// BenchmarkBareEnvoy compares a request's cost to the gateway with its cost to the same Envoy with nothing of ours.
// The target, of 1.25, is for the first row: the bare one writes no log.
func BenchmarkBareEnvoy(b *testing.B) {
	pod := cluster.NewPod(b, func(http.ResponseWriter, *http.Request) {})
	for _, c := range []struct {
		name     string
		settings map[string]string
	}{
		{"no-log", map[string]string{"enable-service-access-logging": "false"}},
		{"with-log", nil},
		{"no-log-behind-a-proxy", map[string]string{"enable-service-access-logging": "false", "trusted-hops-count": "1"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			in := cluster.Install(b, rig.Options{Binary: *binary, Layout: layout(), Settings: c.settings})
			in.Expose("app", pod.IP)
			in.Serve(in.Route("app", in.To("app")))
			bare := in.LaunchGateway(rig.GatewayOptions{Unlisted: true, Edit: func(string) string { return fmt.Sprintf(bareBootstrap, pod.IP, fixture.HTTPPort) }})
			r := rig.Request{Host: in.Host("app")}
			if c.settings["trusted-hops-count"] != "" {
				r.Headers = rig.Headers{"X-Forwarded-For": "192.0.2.1"}
			}
			bare.Await(r, http.StatusOK)
			both := []*rig.Gateway{bare, in.Gateway}
			compare(b, both, func(side, _ int) (*rig.Gateway, rig.Request) { return both[side], r })
		})
	}
}
