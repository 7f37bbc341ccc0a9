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
	return func(host *routev3.VirtualHost) {
		configureFilter(host, rateLimitFilterName, newRateLimit(rateLimitFilterName, requests, period))
	}
}

func newRateLimit(filter string, requests uint32, period time.Duration) *ratelimitv3.LocalRateLimit {
	always := &corev3.RuntimeFractionalPercent{DefaultValue: &typev3.FractionalPercent{Numerator: 100}}
	untilNextToken := int(math.Ceil(period.Seconds() / float64(requests)))
	return &ratelimitv3.LocalRateLimit{
		StatPrefix:           filter,
		TokenBucket:          &typev3.TokenBucket{MaxTokens: requests, TokensPerFill: wrapperspb.UInt32(requests), FillInterval: durationpb.New(period)},
		FilterEnabled:        always,
		FilterEnforced:       always,
		ResponseHeadersToAdd: setLiterals(map[string]string{"retry-after": strconv.Itoa(untilNextToken)}),
	}
}

// noRateLimit is enabled for no request.
func noRateLimit() *ratelimitv3.LocalRateLimit {
	return &ratelimitv3.LocalRateLimit{StatPrefix: rateLimitFilterName, TokenBucket: bottomlessBucket()}
}

// bottomlessBucket is the main bucket of a setting whose limits are in its descriptors. Every period must be a multiple of its one.
func bottomlessBucket() *typev3.TokenBucket {
	return &typev3.TokenBucket{MaxTokens: math.MaxUint32, TokensPerFill: wrapperspb.UInt32(math.MaxUint32), FillInterval: durationpb.New(time.Second)}
}

// takeRateLimit removes and returns a host's setting of one of the two filters. It is nil if there is none.
func takeRateLimit(host *routev3.VirtualHost, filter string) *ratelimitv3.LocalRateLimit {
	packed := host.GetTypedPerFilterConfig()[filter]
	if packed == nil {
		return nil
	}
	delete(host.TypedPerFilterConfig, filter)
	limit := &ratelimitv3.LocalRateLimit{}
	_ = packed.UnmarshalTo(limit) // This package packed it.
	return limit
}

func nameOf(limit *descriptorv3.LocalRateLimitDescriptor) string {
	return limit.GetEntries()[0].GetValue()
}

// sharedRateLimits gathers the limits of a host's sections into one setting of the filter, with a descriptor for each.
// Envoy keeps a count for each setting, so with one on every route a client could multiply a limit by changing routes.
type sharedRateLimits struct{ config *ratelimitv3.LocalRateLimit }

// take moves a host's limit, if it has one, and returns what makes a route count against it.
func (s *sharedRateLimits) take(from *routev3.VirtualHost, counter string) []*routev3.RateLimit {
	limit := takeRateLimit(from, rateLimitFilterName)
	if limit == nil {
		return nil
	}
	bucket := limit.GetTokenBucket()
	if s.config == nil {
		s.config = limit
		s.config.TokenBucket = bottomlessBucket()
	}
	const key = "counter"
	if !slices.ContainsFunc(s.config.GetDescriptors(), func(d *descriptorv3.LocalRateLimitDescriptor) bool { return nameOf(d) == counter }) {
		s.config.Descriptors = append(s.config.Descriptors, &descriptorv3.LocalRateLimitDescriptor{
			Entries: []*descriptorv3.RateLimitDescriptor_Entry{{Key: key, Value: counter}}, TokenBucket: bucket,
		})
	}
	return []*routev3.RateLimit{{Actions: []*routev3.RateLimit_Action{{ActionSpecifier: &routev3.RateLimit_Action_GenericKey_{
		GenericKey: &routev3.RateLimit_Action_GenericKey{DescriptorKey: key, DescriptorValue: counter},
	}}}}}
}

func rateLimitFilter(name string) *hcmv3.HttpFilter {
	return httpFilter(name, &ratelimitv3.LocalRateLimit{StatPrefix: name})
}
