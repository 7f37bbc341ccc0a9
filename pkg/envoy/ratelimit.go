package envoy

import (
	"math"
	"slices"
	"strconv"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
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

// sharedRateLimits gathers the limits of a host's sections into one setting of the filter, with a descriptor for each.
// Envoy keeps a count for each setting, so with one on every route a client could multiply a limit by changing routes.
type sharedRateLimits struct{ config *ratelimitv3.LocalRateLimit }

// take moves a host's limit, if it has one, and returns what makes a route count against it.
func (s *sharedRateLimits) take(from *routev3.VirtualHost, counter string) []*routev3.RateLimit {
	packed := from.GetTypedPerFilterConfig()[rateLimitFilterName]
	if packed == nil {
		return nil
	}
	delete(from.TypedPerFilterConfig, rateLimitFilterName)
	limit := &ratelimitv3.LocalRateLimit{}
	_ = packed.UnmarshalTo(limit) // WithRateLimit packed it.
	bucket := limit.GetTokenBucket()
	if s.config == nil {
		// Routes with no limit count against the main bucket. Every period must be a multiple of its one.
		s.config = limit
		s.config.TokenBucket = &typev3.TokenBucket{MaxTokens: math.MaxUint32, TokensPerFill: wrapperspb.UInt32(math.MaxUint32), FillInterval: durationpb.New(time.Second)}
	}
	const key = "counter"
	if !slices.ContainsFunc(s.config.GetDescriptors(), func(d *descriptorv3.LocalRateLimitDescriptor) bool { return d.GetEntries()[0].GetValue() == counter }) {
		s.config.Descriptors = append(s.config.Descriptors, &descriptorv3.LocalRateLimitDescriptor{
			Entries: []*descriptorv3.RateLimitDescriptor_Entry{{Key: key, Value: counter}}, TokenBucket: bucket,
		})
	}
	return []*routev3.RateLimit{{Actions: []*routev3.RateLimit_Action{{ActionSpecifier: &routev3.RateLimit_Action_GenericKey_{
		GenericKey: &routev3.RateLimit_Action_GenericKey{DescriptorKey: key, DescriptorValue: counter},
	}}}}}
}

func rateLimitFilter() *hcmv3.HttpFilter {
	return httpFilter(rateLimitFilterName, &ratelimitv3.LocalRateLimit{StatPrefix: rateLimitFilterName})
}
