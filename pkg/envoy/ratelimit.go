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
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

const rateLimitFilterName = "rate_limit"

// WithRateLimit lets each gateway take so many requests in a period, and answers the rest 429 with Retry-After.
func WithRateLimit(requests uint32, period time.Duration) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		configureFilter(host, rateLimitFilterName, newRateLimit(rateLimitFilterName, "rate-limit", requests, period))
		exposeToPages(host, "retry-after")
	}
}

// newRateLimit takes the name by which a refusal calls the limit.
func newRateLimit(filter, name string, requests uint32, period time.Duration) *ratelimitv3.LocalRateLimit {
	always := &corev3.RuntimeFractionalPercent{DefaultValue: &typev3.FractionalPercent{Numerator: 100}}
	untilNextToken := int(math.Ceil(period.Seconds() / float64(requests)))
	return &ratelimitv3.LocalRateLimit{
		StatPrefix:           filter,
		TokenBucket:          &typev3.TokenBucket{MaxTokens: requests, TokensPerFill: wrapperspb.UInt32(requests), FillInterval: durationpb.New(period)},
		FilterEnabled:        always,
		FilterEnforced:       always,
		ResponseHeadersToAdd: wire.SetLiterals(map[string]string{"retry-after": strconv.Itoa(untilNextToken), wire.LimitHeader: name}),
		// UNAVAILABLE would tell a gRPC client to try again at once.
		RateLimitedAsResourceExhausted: true,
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

const (
	clientRateLimitFilterName = "client_rate_limit"
	// clientStage tells a route's actions for this filter from those for the host's own limit.
	clientStage = 1
	// rememberedClients is how many addresses a limit keeps a count for. The one that has been silent longest makes room.
	rememberedClients = 4096
)

// WithClientRateLimit is WithRateLimit with a count for each client address. A host can have several, under different names.
func WithClientRateLimit(name string, requests uint32, period time.Duration) VirtualHostOption {
	const nameKey, clientKey = "limit", "client"
	return func(host *routev3.VirtualHost) {
		limit := newRateLimit(clientRateLimitFilterName, "rate-limit-per-client", requests, period)
		// An entry with no value stands for every value, each with a bucket of its own.
		limit.Descriptors = []*descriptorv3.LocalRateLimitDescriptor{{
			Entries:     []*descriptorv3.RateLimitDescriptor_Entry{{Key: nameKey, Value: name}, {Key: clientKey}},
			TokenBucket: limit.GetTokenBucket(),
		}}
		limit.TokenBucket, limit.Stage, limit.MaxDynamicDescriptors = bottomlessBucket(), clientStage, wrapperspb.UInt32(rememberedClients)
		addClientLimits(host, limit)
		exposeToPages(host, "retry-after")

		// The address is chosen as in WithSourceRanges.
		countBy := func(proxied bool, address proto.Message) *routev3.RateLimit {
			return &routev3.RateLimit{Stage: wrapperspb.UInt32(clientStage), Actions: []*routev3.RateLimit_Action{
				{ActionSpecifier: &routev3.RateLimit_Action_HeaderValueMatch_{HeaderValueMatch: &routev3.RateLimit_Action_HeaderValueMatch{
					DescriptorKey: nameKey, DescriptorValue: name, Headers: []*routev3.HeaderMatcher{proxiedRole()}, ExpectMatch: wrapperspb.Bool(proxied),
				}}},
				{ActionSpecifier: &routev3.RateLimit_Action_Extension{Extension: wire.Extension(clientKey, address)}},
			}}
		}
		host.RateLimits = append(host.RateLimits, countBy(true, &inputsv3.SourceIPInput{}), countBy(false, &inputsv3.DirectSourceIPInput{}))
	}
}

// addClientLimits joins limits to those that a host has. One that it has already keeps its single count.
func addClientLimits(host *routev3.VirtualHost, more *ratelimitv3.LocalRateLimit) {
	all := takeRateLimit(host, clientRateLimitFilterName)
	if all == nil {
		all = more
	}
	for _, descriptor := range more.GetDescriptors() {
		if !slices.ContainsFunc(all.GetDescriptors(), func(known *descriptorv3.LocalRateLimitDescriptor) bool { return nameOf(known) == nameOf(descriptor) }) {
			all.Descriptors = append(all.Descriptors, descriptor)
		}
	}
	configureFilter(host, clientRateLimitFilterName, all)
}
