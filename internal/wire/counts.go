package wire

import (
	"math"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// What a host's filters and the gateway's counter say to each other; see envoy.WithLastingRateLimit.
const (
	// CounterCluster leads to the counter's listener.
	CounterCluster = "counter"
	// LimitsHeader lists a request's limits. Each is a pool's name, a key, the request's cost in tokens, and the seconds until it is earned again.
	LimitsHeader = "limits"
	// ClientHeader has the address for the limits that count each client.
	ClientHeader = "client"
	// SpentHeader is in the answer if a limit is spent, with the seconds to wait.
	SpentHeader = "spent"
	// BucketTokens is what every count holds, and earns in its period. It is the most that Envoy lets a request cost.
	BucketTokens = 1_000_000_000
	// LimitsPerPool is how many of one pool's counts a request can draw on.
	LimitsPerPool = 4
)

// Pool is the counts of all hosts that have one period. When it is full, the count that has been unused longest makes room.
type Pool struct {
	Name      string
	Period    time.Duration
	PerClient bool
	Size      uint32
}

// Pools keeps hosts apart from clients, so that no number of clients can renew a host's count. Every count holds its pool's name,
// so those are short: a second, a minute and an hour, with an h before them for hosts.
var Pools = []Pool{
	{"s", time.Second, true, 10_000}, {"m", time.Minute, true, 52_000}, {"h", time.Hour, true, 52_000},
	{"hm", time.Minute, false, 50_000}, {"hh", time.Hour, false, 50_000},
}

// RateLimit refuses the requests that find a bucket empty, with 429 and some headers.
func RateLimit(statPrefix string, bucket *typev3.TokenBucket, headers ...*corev3.HeaderValueOption) *ratelimitv3.LocalRateLimit {
	always := &corev3.RuntimeFractionalPercent{DefaultValue: &typev3.FractionalPercent{Numerator: 100}}
	return &ratelimitv3.LocalRateLimit{
		StatPrefix: statPrefix, TokenBucket: bucket, FilterEnabled: always, FilterEnforced: always, ResponseHeadersToAdd: headers,
		// UNAVAILABLE would tell a gRPC client to try again at once.
		RateLimitedAsResourceExhausted: true,
	}
}

// BottomlessBucket is the main bucket of a filter whose limits are in its descriptors. Every period must be a multiple of its one.
func BottomlessBucket() *typev3.TokenBucket {
	return &typev3.TokenBucket{MaxTokens: math.MaxUint32, TokensPerFill: wrapperspb.UInt32(math.MaxUint32), FillInterval: durationpb.New(time.Second)}
}
