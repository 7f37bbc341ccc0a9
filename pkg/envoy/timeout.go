package envoy

import (
	"slices"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// WithTimeout limits the time from the end of a request to the end of its response, over all tries. The client gets 504,
// or a response that is cut short. A websocket's request never ends, so it has no limit, and neither have probes.
func WithTimeout(timeout time.Duration) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		host.Routes = slices.Clone(host.Routes)
		for i, route := range host.Routes {
			if route.GetRoute() != nil && !isFor(route, Probes) {
				host.Routes[i] = proto.CloneOf(route)
				host.Routes[i].GetRoute().Timeout = durationpb.New(timeout)
			}
		}
	}
}
