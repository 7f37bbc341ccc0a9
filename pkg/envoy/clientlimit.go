package envoy

import (
	"slices"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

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
		limit := newRateLimit(clientRateLimitFilterName, requests, period)
		// An entry with no value stands for every value, each with a bucket of its own.
		limit.Descriptors = []*descriptorv3.LocalRateLimitDescriptor{{
			Entries:     []*descriptorv3.RateLimitDescriptor_Entry{{Key: nameKey, Value: name}, {Key: clientKey}},
			TokenBucket: limit.GetTokenBucket(),
		}}
		limit.TokenBucket, limit.Stage, limit.MaxDynamicDescriptors = bottomlessBucket(), clientStage, wrapperspb.UInt32(rememberedClients)
		addClientLimits(host, limit)

		// The address is chosen as in WithSourceRanges.
		countBy := func(proxied bool, address proto.Message) *routev3.RateLimit {
			return &routev3.RateLimit{Stage: wrapperspb.UInt32(clientStage), Actions: []*routev3.RateLimit_Action{
				{ActionSpecifier: &routev3.RateLimit_Action_HeaderValueMatch_{HeaderValueMatch: &routev3.RateLimit_Action_HeaderValueMatch{
					DescriptorKey: nameKey, DescriptorValue: name, Headers: []*routev3.HeaderMatcher{proxiedRole()}, ExpectMatch: wrapperspb.Bool(proxied),
				}}},
				{ActionSpecifier: &routev3.RateLimit_Action_Extension{Extension: extension(clientKey, address)}},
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
