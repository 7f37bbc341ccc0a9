package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/metadata/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// authorizerFilters checks gRPC calls without their bodies: a stream that waits for its first answer
// would never fill the buffer. The two checks share a name, and so a host's settings.
func authorizerFilters(a config.Authorization) []*hcmv3.HttpFilter {
	bodiless := checkOf(a)
	if a.MaxBodyBytes == 0 {
		return []*hcmv3.HttpFilter{wire.HTTPFilter(wire.AuthorizationFilter, bodiless)}
	}
	const key = "content-type"
	bodiless.FilterEnabledMetadata = wire.MetadataAt(wire.MetadataNamespace, []string{key},
		&matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: wire.Matching(`application/grpc([+;].*)?`)}})
	withBody := proto.CloneOf(bodiless)
	withBody.FilterEnabledMetadata.Invert = true
	withBody.WithRequestBody = &authzv3.BufferSettings{MaxRequestBytes: a.MaxBodyBytes, AllowPartialMessage: true, PackAsBytes: a.PackAsBytes}
	return []*hcmv3.HttpFilter{
		wire.HTTPFilter("content_type", &tometadatav3.Config{RequestRules: []*tometadatav3.Config_Rule{{
			Header:          key,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: wire.MetadataNamespace, Key: key},
		}}}),
		wire.HTTPFilter(wire.AuthorizationFilter, bodiless),
		wire.HTTPFilter(wire.AuthorizationFilter, withBody),
	}
}

// authorizerFailed tells a failed check from a refusal, until the listener makes it a 403 that says so. No authorizer uses that status.
const authorizerFailed = http.StatusNotExtended

func checkOf(a config.Authorization) *authzv3.ExtAuthz {
	timeout := cmp.Or(a.Timeout, 2*time.Second)
	added := []*corev3.HeaderValue{{Key: "client", Value: "kourier"}}
	check := &authzv3.ExtAuthz{
		TransportApiVersion: corev3.ApiVersion_V3,
		StatusOnError:       &typev3.HttpStatus{Code: authorizerFailed},
		FailureModeAllow:    a.FailureModeAllow,
		DisallowedHeaders:   headerList([]string{envoy.RoleHeader, scopeHeader}),
	}
	if a.GRPC {
		service := grpcService(authorizerCluster, a.Server, timeout)
		service.InitialMetadata, service.RetryPolicy = added, onAnotherAddress()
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
		ServerUri:            httpURI(authorizerCluster, authorityOf(a.Server), timeout),
		RetryPolicy:          onAnotherAddress(),
		PathPrefix:           a.Path,
		AuthorizationRequest: &authzv3.AuthorizationRequest{HeadersToAdd: added},
		AuthorizationResponse: &authzv3.AuthorizationResponse{
			// Envoy 1.37.0 filters a refusal's headers by this list too.
			AllowedUpstreamHeaders:        headerList(slices.Concat(a.UpstreamHeaders, loginHeaders)),
			AllowedClientHeadersOnSuccess: headerList([]string{"set-cookie"}),
			DynamicMetadataFromHeaders:    headerList([]string{"set-cookie"}),
		},
	}}
	return check
}

// sessionCookieFilter follows an HTTP authorizer's. A cookie that it sets as it admits a request goes out on the
// application's response, which may be public. A shared cache would then give that session to everyone.
func sessionCookieFilter() *hcmv3.HttpFilter {
	const name = "session_cookie"
	cookie := &inputsv3.DynamicMetadataInput{
		Filter: wire.AuthorizationFilter,
		Path:   []*inputsv3.DynamicMetadataInput_PathSegment{{Segment: &inputsv3.DynamicMetadataInput_PathSegment_Key{Key: "set-cookie"}}},
	}
	present := &metadatav3.Metadata{Value: &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}}}
	return wire.HTTPFilter(name, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: wire.Extension(name, &mutationv3.HeaderMutation{Mutations: envoy.NotForSharedCaches()}),
		XdsMatcher:      wire.SkipWhen(wire.Negated(wire.InputMeets(name, cookie, present))),
	})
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
func onAnotherAddress() *corev3.RetryPolicy {
	return &corev3.RetryPolicy{
		RetryOn: wire.NeverDelivered, NumRetries: wrapperspb.UInt32(2),
		RetryBackOff: &corev3.BackoffStrategy{BaseInterval: durationpb.New(10 * time.Millisecond)},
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

const fetchTimeout = 5 * time.Second

// tokenFilter lets hosts ask for these issuers' tokens; see envoy.WithToken. It is nil if there is no issuer.
//
// With prefetch, keys are fetched before they are needed, and the last ones stay while an issuer is down.
// Every filter chain fetches for itself, so that does not suit a listener with one for each certificate.
func tokenFilter(issuers []config.Issuer, prefetch bool) *hcmv3.HttpFilter {
	if len(issuers) == 0 {
		return nil
	}
	filter := &jwtv3.JwtAuthentication{Providers: map[string]*jwtv3.JwtProvider{}, RequirementMap: map[string]*jwtv3.JwtRequirement{}}
	var each []*jwtv3.JwtRequirement
	for _, issuer := range issuers {
		requirement := &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: issuer.Name}}
		filter.Providers[issuer.Name], filter.RequirementMap[issuer.Name] = providerOf(issuer, prefetch), requirement
		each = append(each, requirement)
	}
	if len(each) > 1 {
		filter.RequirementMap[wire.AnyIssuer] = &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: &jwtv3.JwtRequirementOrList{Requirements: each}}}
	}
	return wire.HTTPFilter(wire.TokenFilter, filter)
}

func providerOf(issuer config.Issuer, prefetch bool) *jwtv3.JwtProvider {
	provider := &jwtv3.JwtProvider{
		Issuer: issuer.ID, Forward: true, ForwardPayloadHeader: envoy.ClaimsHeader, PayloadInMetadata: wire.PayloadKey, HeaderInMetadata: issuer.Name,
		NormalizePayloadInMetadata: &jwtv3.JwtProvider_NormalizePayload{SpaceDelimitedClaims: []string{"scope", "scp"}},
	}
	// By default Envoy also takes a token from the query, which is logged.
	for _, scheme := range wire.BearerSchemes {
		provider.FromHeaders = append(provider.FromHeaders, &jwtv3.JwtHeader{Name: "authorization", ValuePrefix: scheme})
	}
	if issuer.Keys != "" {
		provider.JwksSourceSpecifier = &jwtv3.JwtProvider_LocalJwks{LocalJwks: wire.Inline(issuer.Keys)}
		return provider
	}
	usualPort := ":80" // Some servers know their name only without it.
	if issuer.Server.TLS {
		usualPort = ":443"
	}
	keys := strings.TrimSuffix(authorityOf(issuer.Server), usualPort) + issuer.Server.Path
	remote := &jwtv3.RemoteJwks{HttpUri: httpURI(issuerClusterPrefix+issuer.Name, keys, fetchTimeout), CacheDuration: durationpb.New(issuer.CacheDuration)}
	if prefetch { // The listener does not wait for it, or an issuer that is down would hold up every host.
		remote.AsyncFetch = &jwtv3.JwksAsyncFetch{FastListener: true}
	}
	provider.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: remote}
	return provider
}
