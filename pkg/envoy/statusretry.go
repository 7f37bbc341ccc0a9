package envoy

import (
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// The options in this file come after WithRetryOnTransientUpstreamFailure, and add to its policy. Without it they do nothing.

// WithRetryOnStatuses also retries the application's own answers that have one of these statuses.
// With RetryNonIdempotent(false), those to POST and PATCH are left as they are.
func WithRetryOnStatuses(statuses ...uint32) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		if policy := host.GetRetryPolicy(); policy != nil && len(statuses) > 0 {
			policy.RetryOn, policy.RetriableStatusCodes = "retriable-status-codes,"+policy.GetRetryOn(), statuses
		}
	}
}

// WithRetryTiming limits the wait for each try's response, and sets the base of Envoy's random back-off. A zero leaves either as it is.
func WithRetryTiming(tryTimeout, backOff time.Duration) VirtualHostOption {
	set := func(policy *routev3.RetryPolicy) {
		if policy != nil && tryTimeout > 0 {
			policy.PerTryTimeout = durationpb.New(tryTimeout)
		}
		if policy != nil && backOff > 0 {
			policy.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(backOff)}
		}
	}
	return func(host *routev3.VirtualHost) {
		set(host.GetRetryPolicy())
		for _, route := range host.GetRoutes() { // Only the twins that the earlier option has made have a policy of their own.
			set(route.GetRoute().GetRetryPolicy())
		}
	}
}
