package envoy_test

import (
	"fmt"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/pkg/envoy"
)

func ExampleNewVirtualHost() {
	route := envoy.NewRoute("all", envoy.Match{Prefix: "/"}, []envoy.Split{{Cluster: "default/hello"}})
	host := envoy.NewVirtualHost("hello", []string{"hello.example.com"}, []*routev3.Route{route},
		envoy.WithRetryOnTransientUpstreamFailure())

	fmt.Println(host.GetRetryPolicy().GetNumRetries().GetValue(), "retries on", host.GetRetryPolicy().GetRetryOn())
	// Output: 3 retries on reset,connect-failure
}
