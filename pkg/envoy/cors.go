package envoy

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

const corsFilterName, varyFilterName = "cors", "vary"

// CORS says what pages from other origins may do. "*" allows any origin, method or header.
// An origin such as https://*.example.com allows every name below that domain. It must be in lower case,
// and of at most 80 bytes, since Envoy rejects a longer expression.
type CORS struct {
	Origins       []string
	Methods       []string
	Headers       []string
	ExposeHeaders []string
	Credentials   bool
	MaxAge        time.Duration
}

// WithCORS makes the gateway answer every preflight itself, and mark the responses that an origin may read.
// Every response gets Vary: Origin, or a cache would give one origin's answer to another.
func WithCORS(cors CORS) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		configureFilter(host, corsFilterName, &corsv3.CorsPolicy{
			AllowOriginStringMatch:       originMatchers(cors.Origins),
			AllowMethods:                 strings.Join(cors.Methods, ","),
			AllowHeaders:                 strings.Join(cors.Headers, ","),
			ExposeHeaders:                strings.Join(cors.ExposeHeaders, ","),
			AllowCredentials:             wrapperspb.Bool(cors.Credentials),
			MaxAge:                       strconv.Itoa(int(cors.MaxAge.Seconds())),
			ForwardNotMatchingPreflights: wrapperspb.Bool(false),
		})
		// A filter adds it, because the headers of a virtual host are not put on the answer to a preflight.
		configureFilter(host, varyFilterName, &mutationv3.HeaderMutationPerRoute{Mutations: &mutationv3.Mutations{
			ResponseMutations: []*mutationrulesv3.HeaderMutation{{Action: &mutationrulesv3.HeaderMutation_Append{Append: wire.AddLiteral("vary", "Origin")}}},
		}})
	}
}

func originMatchers(origins []string) []*matcherv3.StringMatcher {
	matchers := wire.AnyOfInAnyCase(origins)
	for i, origin := range origins {
		if scheme, domain, wildcard := strings.Cut(origin, "://*."); wildcard {
			matchers[i] = wire.Matching(regexp.QuoteMeta(scheme) + `://[a-z0-9_.-]+\.` + regexp.QuoteMeta(domain))
		}
	}
	return matchers
}
