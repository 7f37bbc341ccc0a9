package envoy

import (
	"net/http"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

// Neither this nor wire.NeverDelivered names a status, so nothing that the application answers is retried.
const anyDroppedConnection = "reset,connect-failure"

// hostDraws is how often a retry draws a pod, to find one that it has not tried. Balancing by least request draws a dead pod,
// which has no request, seven times in eight if there are two. When all have been tried, a round robin of up to six ends on the last again.
const hostDraws = 120

type retrySettings struct {
	attempts     uint32
	maxBodyBytes uint32
	repeatPOST   bool
	proxyErrors  bool
}

// RetryOption adjusts WithRetryOnTransientUpstreamFailure.
type RetryOption func(*retrySettings)

// RetryAttempts sets how many retries may follow the first try. The default is 3.
func RetryAttempts(attempts uint32) RetryOption {
	return func(s *retrySettings) { s.attempts = attempts }
}

// RetryMaxBodyBytes sets the largest body that is kept for a retry. The default is 1 MiB.
func RetryMaxBodyBytes(size uint32) RetryOption {
	return func(s *retrySettings) { s.maxBodyBytes = size }
}

// RetryNonIdempotent says whether POST and PATCH are retried even where the application may have seen them.
// The default is true.
func RetryNonIdempotent(retry bool) RetryOption {
	return func(s *retrySettings) { s.repeatPOST = retry }
}

// RetryOnKnativeProxyErrors says whether a 502 is retried if it is the activator's or a queue-proxy's report of a
// failed connection. Those retries are spread over at least three seconds. The default is false.
// Envoy 1.36 crashes on the first such retry, so give it the host only through Without and ProxyErrorRetries.
func RetryOnKnativeProxyErrors(retry bool) RetryOption {
	return func(s *retrySettings) { s.proxyErrors = retry }
}

// WithRetryOnTransientUpstreamFailure retries a request, on another pod if there is one, when its connection
// fails or is reset before the response begins. A reset can deliver a request twice.
func WithRetryOnTransientUpstreamFailure(opts ...RetryOption) VirtualHostOption {
	settings := retrySettings{attempts: 3, maxBodyBytes: 1 << 20, repeatPOST: true}
	for _, opt := range opts {
		opt(&settings)
	}
	return func(host *routev3.VirtualHost) {
		host.RetryPolicy = settings.policy(anyDroppedConnection, anyFailure)
		host.RequestBodyBufferLimit = wrapperspb.UInt64(uint64(settings.maxBodyBytes))
		if settings.proxyErrors {
			markProxyErrors(host, settings.attempts)
		}
		if !settings.repeatPOST {
			host.Routes = settings.withCautiousTwins(host.Routes)
		}
	}
}

// withCautiousTwins puts a copy for POST and PATCH before each route. A policy's own method filter
// will not do: it would also stop the retries that are safe.
func (s retrySettings) withCautiousTwins(routes []*routev3.Route) []*routev3.Route {
	all := make([]*routev3.Route, 0, 2*len(routes))
	for _, route := range routes {
		if route.GetRoute() != nil && !slices.ContainsFunc(route.GetMatch().GetHeaders(), onlyGET) {
			twin := variantOf(route, wire.Header(":method", wire.Matching("POST|PATCH")))
			twin.GetRoute().RetryPolicy = s.policy(wire.NeverDelivered, failedDial)
			all = append(all, twin)
		}
		all = append(all, route)
	}
	return all
}

func onlyGET(h *routev3.HeaderMatcher) bool {
	return h.GetName() == ":method" && h.GetStringMatch().GetExact() == http.MethodGet
}

// policy retries on the conditions that the gateway meets itself and, if asked to, on a failure that a proxy reports.
func (s retrySettings) policy(conditions, reportedFailure string) *routev3.RetryPolicy {
	policy := &routev3.RetryPolicy{
		RetryOn:    conditions,
		NumRetries: wrapperspb.UInt32(s.attempts),
		RetryHostPredicate: []*routev3.RetryPolicy_RetryHostPredicate{{
			Name:       "envoy.retry_host_predicates.previous_hosts",
			ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: wire.Pack(&previoushostsv3.PreviousHostsPredicate{})},
		}},
		HostSelectionRetryMaxAttempts: hostDraws - 1,
	}
	if s.proxyErrors {
		retryMarked(policy, reportedFailure)
	}
	return policy
}
