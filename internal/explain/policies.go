package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"

	"github.com/kourier/kourier/pkg/config"
)

// policies are those that apply to one route.
type policies struct {
	lines         []string
	cors, refused bool
}

func policiesOf(cfg *config.Config, host *routev3.VirtualHost, route *routev3.Route) (p policies) {
	exempt := false
	for _, packed := range slices.AppendSeq(slices.Collect(maps.Values(host.GetTypedPerFilterConfig())), maps.Values(route.GetTypedPerFilterConfig())) {
		message, _ := packed.UnmarshalNew() // This process packed it.
		switch policy := message.(type) {
		case *corsv3.CorsPolicy:
			var origins []string
			for _, origin := range policy.GetAllowOriginStringMatch() {
				origins = append(origins, origin.GetExact())
			}
			p.lines, p.cors = append(p.lines, "cors: allows "+strings.Join(origins, ", ")), true
		case *ratelimitv3.LocalRateLimit:
			bucket := policy.GetTokenBucket()
			p.lines = append(p.lines, fmt.Sprintf("rate-limit: %d in %v for each gateway, then 429", bucket.GetMaxTokens(), bucket.GetFillInterval().AsDuration()))
		case *matchingv3.ExtensionWithMatcherPerRoute:
			p.lines = append(p.lines, "grpc-web: translated to gRPC")
		case *authzv3.ExtAuthzPerRoute:
			exempt = exempt || policy.GetDisabled()
		}
	}
	switch authorizer := cfg.Authorization; {
	case !authorizer.Enabled():
	case exempt:
		p.lines = append(p.lines, "extauthz: exempt")
	case authorizer.Broken:
		p.refused = true
	default:
		p.lines = append(p.lines, fmt.Sprintf("extauthz: only if %s, port %d, consents", authorizer.Host, authorizer.Port))
	}
	slices.Sort(p.lines)
	return p
}

func retries(host *routev3.VirtualHost, action *routev3.RouteAction) (bool, string) {
	policy := cmp.Or(action.GetRetryPolicy(), host.GetRetryPolicy())
	if policy == nil {
		return false, "no: a dropped connection gives 503"
	}
	when := "only if it cannot have reached the application"
	if slices.Contains(strings.Split(policy.GetRetryOn(), ","), "reset") {
		when = "if the connection is refused or dropped, so it may arrive twice"
	}
	return true, fmt.Sprintf("up to %d times, %s", policy.GetNumRetries().GetValue(), when)
}
