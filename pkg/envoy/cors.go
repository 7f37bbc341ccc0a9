package envoy

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

const corsFilterName, varyFilterName, ownAnswersFilterName = "cors", "vary", "cors_own_answers"

const allowOrigin, allowCredentials = "access-control-allow-origin", "access-control-allow-credentials"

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
// Every response gets Vary: Origin, or a cache would give one origin's answer to another. It comes after the options that add redirects.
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
		// The filter overwrites these for an origin that is allowed, but would let the application's through for any other.
		host.ResponseHeadersToRemove = append(host.ResponseHeadersToRemove, allowOrigin, allowCredentials)
		addAfterCORS(host, "vary", "Origin")
		cors.coverOwnAnswers(host)
	}
}

// addAfterCORS adds a value to a response header. A filter does it, because the headers of a virtual
// host are not put on the answer to a preflight, and the CORS filter may overwrite them.
func addAfterCORS(host *routev3.VirtualHost, name, value string) {
	config := &mutationv3.HeaderMutationPerRoute{Mutations: &mutationv3.Mutations{}}
	if packed := host.GetTypedPerFilterConfig()[varyFilterName]; packed != nil {
		_ = packed.UnmarshalTo(config) // This function packed it.
	}
	added := wire.Setting(wire.AddLiteral(name, value))
	if !slices.ContainsFunc(config.Mutations.ResponseMutations, func(known *mutationrulesv3.HeaderMutation) bool { return proto.Equal(known, added) }) {
		config.Mutations.ResponseMutations = append(config.Mutations.ResponseMutations, added)
	}
	configureFilter(host, varyFilterName, config)
}

// exposeToPages lets the origins of an earlier WithCORS read a header of one of the gateway's refusals.
func exposeToPages(host *routev3.VirtualHost, header string) {
	if host.GetTypedPerFilterConfig()[corsFilterName] != nil {
		addAfterCORS(host, "access-control-expose-headers", header)
	}
}

// coverOwnAnswers is for the routes that redirect or have a fixed status, on which Envoy's CORS filter does nothing. Each gets a twin
// for preflights that seems to forward, so that the filter answers those. Their other answers are marked by ownAnswersFilter.
func (c CORS) coverOwnAnswers(host *routev3.VirtualHost) {
	var routes []*routev3.Route
	for _, route := range host.Routes {
		if route.GetRoute() == nil && !isFor(route, Probes) {
			preflight := variantOf(route, wire.Header(":method", wire.Exactly(http.MethodOptions)),
				wire.Inverted(wire.Header("origin", wire.Exactly(""))), wire.Inverted(wire.Header("access-control-request-method", wire.Exactly(""))))
			preflight.Name, preflight.Action = preflightRoute, NewRoute("", Match{}, []Split{{Cluster: wire.UnavailableCluster}}).GetAction()
			routes = append(routes, preflight)
			if c.Credentials {
				route = variantOf(route)
				route.Metadata = withEntry(route.GetMetadata(), allowCredentials, "true")
			}
		}
		routes = append(routes, route)
	}
	if len(routes) > len(host.Routes) {
		host.Routes = routes
		configureFilter(host, ownAnswersFilterName, &matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: unlessAllowed(c.Origins)})
	}
}

func ownAnswersFilter() *hcmv3.HttpFilter {
	return skippedFilter(ownAnswersFilterName, &mutationv3.HeaderMutation{Mutations: &mutationv3.Mutations{ResponseMutations: []*mutationrulesv3.HeaderMutation{
		wire.Setting(wire.SetFormatted(allowOrigin, "%REQ(origin)%")),
		wire.Setting(wire.SetFormatted(allowCredentials, "%METADATA(ROUTE:"+wire.MetadataNamespace+":"+allowCredentials+")%")),
	}}})
}

// unlessAllowed skips a filter for the origins that originMatchers would not match.
func unlessAllowed(origins []string) *xdsmatcherv3.Matcher {
	if slices.Contains(origins, "*") {
		return &xdsmatcherv3.Matcher{}
	}
	var allowed []*wire.Predicate
	for _, origin := range originMatchers(origins) {
		matcher := &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: origin.GetExact()}, IgnoreCase: true}
		if pattern := origin.GetSafeRegex().GetRegex(); pattern != "" {
			matcher = &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_SafeRegex{SafeRegex: &xdsmatcherv3.RegexMatcher{
				Regex: pattern, EngineType: &xdsmatcherv3.RegexMatcher_GoogleRe2{GoogleRe2: &xdsmatcherv3.RegexMatcher_GoogleRE2{}},
			}}}
		}
		allowed = append(allowed, wire.RequestHeaderMatches("origin", matcher))
	}
	return wire.SkipWhen(wire.Negated(wire.AnyHolds(allowed...)))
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
