package envoy_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/pkg/envoy"
)

func forward() *routev3.Route {
	return envoy.NewRoute("forward", envoy.Match{Prefix: "/"}, []envoy.Split{{Cluster: "a"}})
}

func TestAHostDoesNotRetryUnlessAsked(t *testing.T) {
	host := envoy.NewVirtualHost("a", []string{"a"}, []*routev3.Route{forward()})
	if host.GetRetryPolicy() != nil || host.GetRoutes()[0].GetRoute().GetRetryPolicy() != nil {
		t.Errorf("the host retries: %v", host)
	}
}

func TestRetriesPreferAnotherPodAndTakeTheirOptions(t *testing.T) {
	host := envoy.NewVirtualHost("a", []string{"a"}, []*routev3.Route{forward()},
		envoy.WithRetryOnTransientUpstreamFailure(envoy.RetryAttempts(7), envoy.RetryMaxBodyBytes(99)))
	policy := host.GetRetryPolicy()
	if policy.GetNumRetries().GetValue() != 7 || host.GetRequestBodyBufferLimit().GetValue() != 99 || len(host.GetRoutes()) != 1 {
		t.Errorf("the options were not applied: %v", host)
	}
	if policy.GetRetryHostPredicate()[0].GetName() != "envoy.retry_host_predicates.previous_hosts" || policy.GetHostSelectionRetryMaxAttempts() != 119 {
		t.Errorf("a retry may go to the pod that failed: %v", policy)
	}
	if err := host.ValidateAll(); err != nil {
		t.Error(err)
	}
}

func TestCautiousRetriesGivePOSTARouteOfItsOwn(t *testing.T) {
	routes := append(envoy.Redirect{Host: "a"}.Routes("redirect", envoy.Match{Prefix: "/old"}), forward())
	host := envoy.NewVirtualHost("a", []string{"a"}, routes, envoy.WithRetryOnTransientUpstreamFailure(envoy.RetryNonIdempotent(false)))

	var got []string
	for _, route := range host.GetRoutes() {
		headers := route.GetMatch().GetHeaders()
		methods := headers[len(headers)-1].GetStringMatch().GetSafeRegex().GetRegex()
		got = append(got, route.GetName()+" "+methods+" "+route.GetRoute().GetRetryPolicy().GetRetryOn())
	}
	if want := []string{"redirect  ", "forward POST|PATCH connect-failure,refused-stream,reset-before-request", "forward  "}; !slices.Equal(got, want) {
		t.Errorf("the routes are %q, want %q", got, want)
	}
	if !proto.Equal(routes[1], forward()) {
		t.Error("the option changed the caller's route")
	}
}

func TestOnlyTheProxyErrorOptionRetriesAResponse(t *testing.T) {
	for _, on := range []bool{false, true} {
		routes := []*routev3.Route{forward()}
		host := envoy.NewVirtualHost("a", []string{"a"}, routes,
			envoy.WithRetryOnTransientUpstreamFailure(envoy.RetryNonIdempotent(false), envoy.RetryOnKnativeProxyErrors(on)))
		for _, policy := range []*routev3.RetryPolicy{host.GetRetryPolicy(), host.GetRoutes()[0].GetRoute().GetRetryPolicy()} {
			if strings.Contains(policy.GetRetryOn(), "retriable-headers") != on {
				t.Errorf("with the option %t, the policy is %v", on, policy)
			}
		}
		if configured := len(host.GetTypedPerFilterConfig()) > 0; configured != on {
			t.Errorf("with the option %t, the filters are %v", on, host.GetTypedPerFilterConfig())
		}
		if !proto.Equal(routes[0], forward()) {
			t.Error("the option changed the caller's route")
		}
		if err := host.ValidateAll(); err != nil {
			t.Error(err)
		}
	}
}

func TestWaitsOutlastACrashWithAnyNumberOfAttempts(t *testing.T) {
	for attempts := 1; attempts <= 10; attempts++ {
		host := envoy.NewVirtualHost("a", []string{"a"}, []*routev3.Route{forward()},
			envoy.WithRetryOnTransientUpstreamFailure(envoy.RetryAttempts(uint32(attempts)), envoy.RetryOnKnativeProxyErrors(true)))
		header := host.GetRetryPolicy().GetRateLimitedRetryBackOff().GetResetHeaders()[0].GetName()
		seconds, err := strconv.Atoi(host.GetRoutes()[0].GetMetadata().GetFilterMetadata()["proxy_errors"].GetFields()[header].GetStringValue())
		if err != nil || seconds*attempts < 3 || (seconds-1)*attempts >= 3 {
			t.Errorf("%d attempts wait %d s each (%v), want the least that makes 3 s", attempts, seconds, err)
		}
	}
}
