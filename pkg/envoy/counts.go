package envoy

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

// A count in a route table goes whenever Envoy builds the table again, and each host would keep its own clients. So these counts live
// in a listener of the gateway's own that never changes, the counter. A host only lists its limits in its metadata. One filter
// asks the counter about them, as it would an authorizer, and the next refuses the request if one is spent.

// Limit is so many requests in a second, a minute or an hour.
type Limit struct {
	// Counter tells apart the limits of one host. The count stays for as long as it, the host's name and the period do.
	Counter  string
	Requests uint32
	Period   time.Duration
}

// WithLastingRateLimit is WithRateLimit for a minute or an hour, with a count that outlasts every change to the host.
func WithLastingRateLimit(limit Limit) VirtualHostOption { return hostLimits.option([]Limit{limit}) }

// WithClientRateLimits keeps a count of each limit for each client, which is an IPv4 address or an IPv6 /64.
// The strictest applies of those that share a count, and the strictest wire.LimitsPerPool of those that share a period.
func WithClientRateLimits(limits ...Limit) VirtualHostOption { return clientLimits.option(limits) }

// limitKind is the limits that a request meets at one place among the filters.
type limitKind struct {
	// name is what a refusal calls them, and key names their filters and their metadata.
	name, key string
	perClient bool
}

var (
	clientLimits = limitKind{"rate-limit-per-client", "client_limits", true}
	hostLimits   = limitKind{"rate-limit", "host_limit", false}
)

func (k limitKind) askingFilter() string   { return k.key }
func (k limitKind) refusingFilter() string { return k.key + "_spent" }

func (k limitKind) option(limits []Limit) VirtualHostOption {
	limits = strictestOfEachCount(limits)
	return func(host *routev3.VirtualHost) {
		var listed []string
		for _, pool := range wire.Pools {
			inPool := slices.DeleteFunc(slices.Clone(limits), func(l Limit) bool { return l.Period != pool.Period || k.perClient != pool.PerClient })
			for _, limit := range inPool[:min(len(inPool), wire.LimitsPerPool)] {
				listed = append(listed, limit.listing(pool, host.GetName()))
			}
		}
		setMetadata(host, k.key, strings.Join(listed, " "))
		configureFilter(host, k.askingFilter(), neverSkip())
		enableFilter(host, k.refusingFilter())
		exposeToPages(host, "retry-after")
	}
}

// strictestOfEachCount returns the strictest first.
func strictestOfEachCount(limits []Limit) (kept []Limit) {
	for _, limit := range slices.SortedStableFunc(slices.Values(limits), func(a, b Limit) int { return cmp.Compare(a.Requests, b.Requests) }) {
		if !slices.ContainsFunc(kept, func(other Limit) bool { return other.Counter == limit.Counter && other.Period == limit.Period }) {
			kept = append(kept, limit)
		}
	}
	return kept
}

// listing is an item of wire.LimitsHeader.
func (l Limit) listing(pool wire.Pool, host string) string {
	const slack = 1000 // Envoy counts in floating point, so a full bucket may seem a few tokens short.
	cost := max(1, (wire.BucketTokens-slack)/l.Requests)
	key := sha256.Sum256([]byte(host + " " + l.Counter))
	return fmt.Sprintf("%s %.10s %d %d", pool.Name, base64.RawURLEncoding.EncodeToString(key[:]), cost, int(math.Ceil(l.Period.Seconds()/float64(l.Requests))))
}

// filters returns the two, for a listener with some role.
func (k limitKind) filters(role Role) []*hcmv3.HttpFilter {
	// Limits are in the metadata of either the route or the host.
	sent := []*corev3.HeaderValue{{Key: wire.LimitsHeader, Value: "%METADATA(ROUTE:" + wire.MetadataNamespace + ":" + k.key + ")%" + wire.HostMetadata(k.key)}}
	if k.perClient { // The address is chosen as in WithSourceRanges.
		address := "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"
		if strings.HasPrefix(string(role), proxiedPrefix) {
			address = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
		}
		sent = append(sent, &corev3.HeaderValue{Key: wire.ClientHeader, Value: address})
	}
	only := func(header string) *matcherv3.ListStringMatcher {
		return &matcherv3.ListStringMatcher{Patterns: []*matcherv3.StringMatcher{wire.Exactly(header)}}
	}
	asking := &authzv3.ExtAuthz{
		StatPrefix: k.key, TransportApiVersion: corev3.ApiVersion_V3, DisallowedHeaders: only("authorization"),
		// The counter is gone when another controller has taken over, while this listener drains.
		FailureModeAllow: true, ChargeClusterResponseStats: wrapperspb.Bool(false),
		Services: &authzv3.ExtAuthz_HttpService{HttpService: &authzv3.HttpService{
			ServerUri:             wire.HTTPURI(wire.CounterCluster, wire.CounterCluster, time.Minute),
			AuthorizationRequest:  &authzv3.AuthorizationRequest{HeadersToAdd: sent},
			AuthorizationResponse: &authzv3.AuthorizationResponse{DynamicMetadataFromHeaders: only(wire.SpentHeader)},
		}},
	}
	return []*hcmv3.HttpFilter{skippedFilter(k.askingFilter(), asking), wire.AfterCheckHeader(k.refusingFilter(), wire.SpentHeader, k.refusal())}
}

// refusal refuses every request. The counter could do that itself, but the log and the counts of failures would not show a rate limit's flag.
// Before 1.40 Envoy takes no empty bucket, so this one has a token, and a request costs two.
func (k limitKind) refusal() *ratelimitv3.LocalRateLimit {
	filter := wire.RateLimit(k.key, wire.BottomlessBucket(),
		wire.SetFormatted("retry-after", "%DYNAMIC_METADATA("+wire.AuthorizationFilter+":"+wire.SpentHeader+")%"), wire.SetLiteral(wire.LimitHeader, k.name))
	filter.Descriptors = []*descriptorv3.LocalRateLimitDescriptor{countOf(wire.SpentHeader, &typev3.TokenBucket{MaxTokens: 1, FillInterval: durationpb.New(time.Second)})}
	filter.RateLimits = []*routev3.RateLimit{countingAgainst(wire.SpentHeader)}
	filter.RateLimits[0].HitsAddend = &routev3.RateLimit_HitsAddend{Number: wrapperspb.UInt64(2)}
	return filter
}

// shareLimits moves the parts' limits to the host if they all have the same.
func shareLimits(host *routev3.VirtualHost, parts []*routev3.VirtualHost) {
	for _, k := range []limitKind{clientLimits, hostLimits} {
		shared := k.listedBy(parts[0])
		if shared == "" || slices.ContainsFunc(parts, func(part *routev3.VirtualHost) bool { return k.listedBy(part) != shared }) {
			continue
		}
		setMetadata(host, k.key, shared)
		for _, part := range parts {
			setMetadata(part, k.key, "")
		}
	}
}

// copyLimits gives a route those that are left in its part.
func copyLimits(part *routev3.VirtualHost, route *routev3.Route) {
	for _, k := range []limitKind{clientLimits, hostLimits} {
		if listed := k.listedBy(part); listed != "" {
			route.Metadata = withEntry(route.GetMetadata(), k.key, listed)
		}
	}
}

func (k limitKind) listedBy(host *routev3.VirtualHost) string {
	return host.GetMetadata().GetFilterMetadata()[wire.MetadataNamespace].GetFields()[k.key].GetStringValue()
}
