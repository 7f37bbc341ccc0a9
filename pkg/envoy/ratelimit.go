package envoy

import (
	"slices"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

const rateLimitFilterName = "rate_limit"

// WithRateLimit lets each gateway take so many requests in a second, and answers the rest 429 with Retry-After.
// The count lives in the route table, and starts again when that changes. For longer periods there is WithLastingRateLimit.
func WithRateLimit(requests uint32) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		bucket := &typev3.TokenBucket{MaxTokens: requests, TokensPerFill: wrapperspb.UInt32(requests), FillInterval: durationpb.New(time.Second)}
		configureFilter(host, rateLimitFilterName, wire.RateLimit(rateLimitFilterName, bucket, wire.SetLiteral("retry-after", "1"), wire.SetLiteral(wire.LimitHeader, hostLimits.name)))
		exposeToPages(host, "retry-after")
	}
}

// noRateLimit is enabled for no request.
func noRateLimit() *ratelimitv3.LocalRateLimit {
	return &ratelimitv3.LocalRateLimit{StatPrefix: rateLimitFilterName, TokenBucket: wire.BottomlessBucket()}
}

func nameOf(limit *descriptorv3.LocalRateLimitDescriptor) string {
	return limit.GetEntries()[0].GetValue()
}

// sharedRateLimits gathers the limits of a host's sections into one setting of the filter, with a descriptor for each.
// Envoy keeps a count for each setting, so with one on every route a client could multiply a limit by changing routes.
type sharedRateLimits struct{ config *ratelimitv3.LocalRateLimit }

// take moves a host's limit, if it has one, and returns what makes a route count against it.
func (s *sharedRateLimits) take(from *routev3.VirtualHost, counter string) []*routev3.RateLimit {
	packed, limit := from.GetTypedPerFilterConfig()[rateLimitFilterName], &ratelimitv3.LocalRateLimit{}
	if packed == nil {
		return nil
	}
	delete(from.TypedPerFilterConfig, rateLimitFilterName)
	_ = packed.UnmarshalTo(limit) // This package packed it.
	bucket := limit.GetTokenBucket()
	if s.config == nil {
		s.config = limit
		s.config.TokenBucket = wire.BottomlessBucket()
	}
	if !slices.ContainsFunc(s.config.GetDescriptors(), func(d *descriptorv3.LocalRateLimitDescriptor) bool { return nameOf(d) == counter }) {
		s.config.Descriptors = append(s.config.Descriptors, countOf(counter, bucket))
	}
	return []*routev3.RateLimit{countingAgainst(counter)}
}

const counterKey = "counter"

func countOf(counter string, bucket *typev3.TokenBucket) *descriptorv3.LocalRateLimitDescriptor {
	return &descriptorv3.LocalRateLimitDescriptor{Entries: []*descriptorv3.RateLimitDescriptor_Entry{{Key: counterKey, Value: counter}}, TokenBucket: bucket}
}

func countingAgainst(counter string) *routev3.RateLimit {
	return &routev3.RateLimit{Actions: []*routev3.RateLimit_Action{{ActionSpecifier: &routev3.RateLimit_Action_GenericKey_{
		GenericKey: &routev3.RateLimit_Action_GenericKey{DescriptorKey: counterKey, DescriptorValue: counter},
	}}}}
}
