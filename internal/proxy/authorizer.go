package proxy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/composite/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// authorizerFilter checks gRPC calls without their bodies: a stream that waits for its first answer
// would never fill the buffer. With no authorizer it does nothing.
func authorizerFilter(a config.Authorization) *corev3.TypedExtensionConfig {
	const name = wire.AuthorizationFilter
	filter := &matchingv3.ExtensionWithMatcher{ExtensionConfig: wire.Extension(name, &compositev3.Composite{})}
	if a.Enabled() {
		running := func(check *authzv3.ExtAuthz) *xdsmatcherv3.Matcher_OnMatch {
			return wire.OnMatch("check", &compositev3.ExecuteFilterAction{TypedConfig: wire.Extension(name, check)})
		}
		withBody := checkOf(a)
		if a.MaxBodyBytes > 0 {
			withBody.WithRequestBody = &authzv3.BufferSettings{MaxRequestBytes: a.MaxBodyBytes, AllowPartialMessage: true, PackAsBytes: a.PackAsBytes}
		}
		filter.XdsMatcher = wire.When(isGRPCCall(), running(checkOf(a)))
		filter.XdsMatcher.OnNoMatch = running(withBody)
	}
	return wire.Extension(name, filter)
}

func isGRPCCall() *wire.Predicate {
	const header, grpc = "content-type", "application/grpc"
	startsWith := func(prefix string) *wire.Predicate {
		return wire.RequestHeaderMatches(header, &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Prefix{Prefix: prefix}})
	}
	is := wire.RequestHeaderMatches(header, &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: grpc}})
	return wire.AnyHolds(is, startsWith(grpc+"+"), startsWith(grpc+";"))
}

// identityFilter removes the headers that an application takes to be the authorizer's, in every spelling.
func identityFilter(a config.Authorization) *corev3.TypedExtensionConfig {
	removals := &mutationv3.Mutations{}
	for _, name := range a.UpstreamHeaders {
		// These two are the client's credentials, which the authorizer has to see.
		if a.Enabled() && name != "authorization" && name != "cookie" {
			removals.RequestMutations = append(removals.RequestMutations, removingMatches(inAnySpelling(name)))
		}
	}
	return wire.Extension(wire.IdentityFilter, &mutationv3.HeaderMutation{Mutations: removals})
}

func checkOf(a config.Authorization) *authzv3.ExtAuthz {
	timeout := cmp.Or(a.Timeout, 2*time.Second)
	added := []*corev3.HeaderValue{{Key: "client", Value: "kourier"}}
	check := &authzv3.ExtAuthz{
		TransportApiVersion: corev3.ApiVersion_V3,
		FailureModeAllow:    a.FailureModeAllow,
		DisallowedHeaders:   headerList([]string{envoy.RoleHeader, scopeHeader}),
	}
	if a.GRPC {
		service := grpcService(authorizerCluster, a.Server, timeout)
		service.InitialMetadata, service.RetryPolicy = added, onAnotherAddress(timeout)
		check.Services = &authzv3.ExtAuthz_GrpcService{GrpcService: service}
		return check
	}
	if a.Path != "" {
		// The prefix changes the path, and a login has to end on the one that the client asked for.
		added = append(added, &corev3.HeaderValue{Key: "x-forwarded-uri", Value: "%REQ(:PATH)%"})
	}
	check.AllowedHeaders = headerList(a.RequestHeaders)
	check.DecoderHeaderMutationRules = withholdLoginHeaders(a)
	check.Services = &authzv3.ExtAuthz_HttpService{HttpService: &authzv3.HttpService{
		ServerUri:            wire.HTTPURI(authorizerCluster, authorityOf(a.Server), timeout),
		RetryPolicy:          onAnotherAddress(timeout),
		PathPrefix:           a.Path,
		AuthorizationRequest: &authzv3.AuthorizationRequest{HeadersToAdd: added},
		AuthorizationResponse: &authzv3.AuthorizationResponse{
			// Envoy 1.37.0 filters a refusal's headers by this list too.
			AllowedUpstreamHeaders:        headerList(slices.Concat(a.UpstreamHeaders, loginHeaders)),
			AllowedClientHeadersOnSuccess: headerList([]string{"set-cookie"}),
			DynamicMetadataFromHeaders:    headerList([]string{"set-cookie", ":status"}), // For sessionCookieFilter and answeredOverHTTP.
		},
	}}
	return check
}

// sessionCookieFilter follows an HTTP authorizer's. A cookie that it sets as it admits a request goes out on the
// application's response, which may be public. A shared cache would then give that session to everyone.
func sessionCookieFilter() *hcmv3.HttpFilter {
	return wire.AfterCheckHeader(wire.SessionCookieFilter, "set-cookie", &mutationv3.HeaderMutation{Mutations: envoy.NotForSharedCaches()})
}

// answeredOverHTTP tells an HTTP authorizer's answer from a gRPC one's, whose refusal has whatever status it means to give.
func answeredOverHTTP() *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_MetadataFilter{MetadataFilter: &accesslogv3.MetadataFilter{
		Matcher: wire.MetadataAt(wire.AuthorizationFilter, []string{":status"}, wire.Present()), MatchIfKeyNotFound: wrapperspb.Bool(false),
	}}}
}

// loginHeaders are what a client needs from a refusal in order to log in.
var loginHeaders = []string{"location", "set-cookie", "www-authenticate"}

// withholdLoginHeaders keeps from the application those that the operator has not listed.
// Envoy applies these rules only to a request that is admitted, so a refusal keeps its headers.
func withholdLoginHeaders(a config.Authorization) *mutationrulesv3.HeaderMutationRules {
	unlisted := slices.DeleteFunc(slices.Clone(loginHeaders), func(name string) bool { return slices.Contains(a.UpstreamHeaders, name) })
	if len(unlisted) == 0 {
		return nil
	}
	return &mutationrulesv3.HeaderMutationRules{
		DisallowExpression: &matcherv3.RegexMatcher{Regex: strings.Join(unlisted, "|")},
		// Having any rules would otherwise forbid Host and x-envoy-*, even where they are listed.
		AllowAllRouting: wrapperspb.Bool(true),
		AllowEnvoy:      wrapperspb.Bool(true),
	}
}

// onAnotherAddress repeats a check that one of the authorizer's addresses never got.
func onAnotherAddress(timeout time.Duration) *corev3.RetryPolicy {
	const pause = 10 * time.Millisecond
	return &corev3.RetryPolicy{
		RetryOn: wire.NeverDelivered, NumRetries: wrapperspb.UInt32(2),
		// Envoy also takes the longest pause, ten times the first by default, for the time that each try has.
		RetryBackOff: &corev3.BackoffStrategy{BaseInterval: durationpb.New(pause), MaxInterval: durationpb.New(max(pause, timeout))},
		RetryHostPredicate: []*corev3.RetryPolicy_RetryHostPredicate{{
			Name:       "envoy.retry_host_predicates.previous_hosts",
			ConfigType: &corev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: wire.Pack(&previoushostsv3.PreviousHostsPredicate{})},
		}},
		HostSelectionRetryMaxAttempts: 5,
	}
}

func headerList(names []string) *matcherv3.ListStringMatcher {
	if len(names) == 0 {
		return nil
	}
	return &matcherv3.ListStringMatcher{Patterns: wire.AnyOfInAnyCase(names)}
}
