package envoy

import (
	"math"
	"strconv"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const rateLimitFilterName = "rate_limit"

// WithRateLimit lets each gateway take so many requests in a period, and answers the rest 429 with Retry-After.
func WithRateLimit(requests uint32, period time.Duration) VirtualHostOption {
	always := &corev3.RuntimeFractionalPercent{DefaultValue: &typev3.FractionalPercent{Numerator: 100}}
	untilNextToken := int(math.Ceil(period.Seconds() / float64(requests)))
	return func(host *routev3.VirtualHost) {
		configureFilter(host, rateLimitFilterName, &ratelimitv3.LocalRateLimit{
			StatPrefix:           rateLimitFilterName,
			TokenBucket:          &typev3.TokenBucket{MaxTokens: requests, TokensPerFill: wrapperspb.UInt32(requests), FillInterval: durationpb.New(period)},
			FilterEnabled:        always,
			FilterEnforced:       always,
			ResponseHeadersToAdd: setLiterals(map[string]string{"retry-after": strconv.Itoa(untilNextToken)}),
		})
	}
}

func rateLimitFilter() *hcmv3.HttpFilter {
	return httpFilter(rateLimitFilterName, &ratelimitv3.LocalRateLimit{StatPrefix: rateLimitFilterName})
}
