package envoy

import (
	"slices"
	"strings"
	"time"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const authorizationFilterName = "envoy.filters.http.ext_authz"

// Authorizer is an external server that admits or refuses each request.
type Authorizer struct {
	Remote
	Timeout          time.Duration
	FailureModeAllow bool
	MaxBodyBytes     uint32
	PackAsBytes      bool
	// RequestHeaders go from the client to an HTTP authorizer.
	RequestHeaders []string
	// UpstreamHeaders, in lower case, go from the authorizer to the application.
	UpstreamHeaders []string
}

// WithAuthorizer asks the authorizer about every request.
func WithAuthorizer(authorizer Authorizer) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		for _, name := range authorizer.UpstreamHeaders {
			// These two are the client's credentials, which the authorizer has to see.
			if name != "authorization" && name != "cookie" {
				removeMatching(manager, inAnySpelling(name))
			}
		}
		manager.HttpFilters = append(manager.HttpFilters, authorizer.filters()...)
	}
}

// WithAuthorizationContext sends these context extensions to a gRPC authorizer.
func WithAuthorizationContext(extensions map[string]string) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		configureFilter(host, authorizationFilterName, &authzv3.ExtAuthzPerRoute{
			Override: &authzv3.ExtAuthzPerRoute_CheckSettings{CheckSettings: &authzv3.CheckSettings{ContextExtensions: extensions}},
		})
	}
}

// WithAuthorizationBody makes room for the part of a body that the authorizer sees. Envoy answers 413 if that is more
// than the connection's buffer. It comes after the option for retries, which sets the same limit.
func WithAuthorizationBody(size uint32) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		host.RequestBodyBufferLimit = wrapperspb.UInt64(max(host.GetRequestBodyBufferLimit().GetValue(), uint64(size)))
	}
}

// WithoutAuthorization exempts a virtual host from the authorizer.
func WithoutAuthorization() VirtualHostOption {
	return func(host *routev3.VirtualHost) { configureFilter(host, authorizationFilterName, exemption()) }
}

// WithoutRouteAuthorization exempts one route from the authorizer.
func WithoutRouteAuthorization() RouteOption {
	return func(route *routev3.Route) {
		route.TypedPerFilterConfig = map[string]*anypb.Any{authorizationFilterName: pack(exemption())}
	}
}

func exemption() *authzv3.ExtAuthzPerRoute {
	return &authzv3.ExtAuthzPerRoute{Override: &authzv3.ExtAuthzPerRoute_Disabled{Disabled: true}}
}

// filters checks gRPC calls without their bodies: a stream that waits for its first answer
// would never fill the buffer. The two checks share a name, and so a host's settings.
func (a Authorizer) filters() []*hcmv3.HttpFilter {
	bodiless := a.check()
	if a.MaxBodyBytes == 0 {
		return []*hcmv3.HttpFilter{httpFilter(authorizationFilterName, bodiless)}
	}
	const key = "content-type"
	bodiless.FilterEnabledMetadata = &matcherv3.MetadataMatcher{
		Filter: metadataNamespace,
		Path:   []*matcherv3.MetadataMatcher_PathSegment{{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}}},
		Value:  &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: matching(`application/grpc([+;].*)?`)}},
	}
	withBody := proto.CloneOf(bodiless)
	withBody.FilterEnabledMetadata.Invert = true
	withBody.WithRequestBody = &authzv3.BufferSettings{MaxRequestBytes: a.MaxBodyBytes, AllowPartialMessage: true, PackAsBytes: a.PackAsBytes}
	return []*hcmv3.HttpFilter{
		httpFilter("content_type", &tometadatav3.Config{RequestRules: []*tometadatav3.Config_Rule{{
			Header:          key,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: metadataNamespace, Key: key},
		}}}),
		httpFilter(authorizationFilterName, bodiless),
		httpFilter(authorizationFilterName, withBody),
	}
}

func (a Authorizer) check() *authzv3.ExtAuthz {
	added := []*corev3.HeaderValue{{Key: "client", Value: "kourier"}}
	check := &authzv3.ExtAuthz{
		TransportApiVersion: corev3.ApiVersion_V3,
		FailureModeAllow:    a.FailureModeAllow,
		DisallowedHeaders:   headerList([]string{RoleHeader, scopeHeader}),
	}
	if a.GRPC {
		service := a.grpcService(a.Timeout)
		service.InitialMetadata, service.RetryPolicy = added, onAnotherAddress()
		check.Services = &authzv3.ExtAuthz_GrpcService{GrpcService: service}
		return check
	}
	if a.Path != "" {
		// The prefix changes the path, and a login has to end on the one that the client asked for.
		added = append(added, &corev3.HeaderValue{Key: "x-forwarded-uri", Value: "%REQ(:PATH)%"})
	}
	check.AllowedHeaders = headerList(a.RequestHeaders)
	check.DecoderHeaderMutationRules = a.withholdLoginHeaders()
	check.Services = &authzv3.ExtAuthz_HttpService{HttpService: &authzv3.HttpService{
		ServerUri:            a.httpURI("", a.Timeout),
		RetryPolicy:          onAnotherAddress(),
		PathPrefix:           a.Path,
		AuthorizationRequest: &authzv3.AuthorizationRequest{HeadersToAdd: added},
		AuthorizationResponse: &authzv3.AuthorizationResponse{
			// Envoy 1.37.0 filters a refusal's headers by this list too.
			AllowedUpstreamHeaders:        headerList(slices.Concat(a.UpstreamHeaders, loginHeaders)),
			AllowedClientHeadersOnSuccess: headerList([]string{"set-cookie"}),
		},
	}}
	return check
}

// loginHeaders are what a client needs from a refusal in order to log in.
var loginHeaders = []string{"location", "set-cookie", "www-authenticate"}

// withholdLoginHeaders keeps from the application those that the operator has not listed.
// Envoy applies these rules only to a request that is admitted, so a refusal keeps its headers.
func (a Authorizer) withholdLoginHeaders() *mutationrulesv3.HeaderMutationRules {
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
		RetryOn: neverDelivered, NumRetries: wrapperspb.UInt32(2),
		RetryBackOff: &corev3.BackoffStrategy{BaseInterval: durationpb.New(10 * time.Millisecond)},
		RetryHostPredicate: []*corev3.RetryPolicy_RetryHostPredicate{{
			Name:       "envoy.retry_host_predicates.previous_hosts",
			ConfigType: &corev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: pack(&previoushostsv3.PreviousHostsPredicate{})},
		}},
		HostSelectionRetryMaxAttempts: 5,
	}
}

func headerList(names []string) *matcherv3.ListStringMatcher {
	if len(names) == 0 {
		return nil
	}
	return &matcherv3.ListStringMatcher{Patterns: anyOfInAnyCase(names)}
}
