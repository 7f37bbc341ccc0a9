package envoy

import (
	"slices"
	"strconv"
	"time"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// ClaimsHeader gives an application the payload of the token that the gateway has verified, in unpadded base64url.
const ClaimsHeader = "x-kourier-claims"

const (
	tokenFilterName  = "token"
	claimsFilterName = "claims"

	// Where the token filter leaves a verified token for the claims filter. Its
	// payload is under one key, and its header under the name of the issuer.
	tokenMetadata = "envoy.filters.http.jwt_authn"
	payloadKey    = "/payload"

	anyIssuer    = "*"
	fetchTimeout = 5 * time.Second
)

// Envoy compares a scheme letter for letter, and these are the spellings that clients use.
var bearerSchemes = []string{"Bearer ", "bearer "}

// Issuer is a signer of tokens that hosts can name.
type Issuer struct {
	// Name is a DNS label, and ID the iss claim of its tokens.
	Name, ID string
	// Keys is a JSON Web Key Set. If it is empty, one is fetched from Remote and used for CacheDuration.
	Keys          string
	Remote        Remote
	CacheDuration time.Duration
	// Prefetch fetches keys before they are needed, and keeps the last ones while the issuer is down.
	// Every filter chain fetches for itself, so it does not suit a listener with one for each certificate.
	Prefetch bool
}

// Claim is one thing that a token may hold: the claim at Path is Value, or is a list with Value in it.
type Claim struct {
	Path  []string
	Value string
}

// WithToken answers 401 without a valid bearer token. It answers 403 unless one of
// the named issuers has signed it, and it has some claim of each of the conditions.
func WithToken(issuers []string, conditions [][]Claim) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		// Requirements are on the listeners, which must not change with a host, so there is none for a choice of issuers.
		requirement := anyIssuer
		if len(issuers) == 1 {
			requirement = issuers[0]
		}
		configureFilter(host, tokenFilterName, &jwtv3.PerRouteConfig{RequirementSpecifier: &jwtv3.PerRouteConfig_RequirementName{RequirementName: requirement}})

		// The token filter finds the scheme anywhere in the header, but the application may read only its start.
		var schemes, signers []*rbacv3.Principal
		for _, scheme := range bearerSchemes {
			schemes = append(schemes, sentWith(header("authorization", startingWith(scheme))))
		}
		// This also refuses the requests of a draining listener that has no token filter yet.
		for _, name := range issuers {
			signers = append(signers, verified([]string{name, "alg"}, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}}))
		}
		needed := []*rbacv3.Principal{anyOf(schemes...), anyOf(signers...)}
		for _, condition := range conditions {
			var choices []*rbacv3.Principal
			for _, claim := range condition {
				choices = append(choices, verified(slices.Concat([]string{payloadKey}, claim.Path), holding(claim.Value)))
			}
			needed = append(needed, anyOf(choices...))
		}
		configureFilter(host, claimsFilterName, admitting(allOf(needed...)))
	}
}

func verified(path []string, value *matcherv3.ValueMatcher) *rbacv3.Principal {
	matcher := &matcherv3.MetadataMatcher{Filter: tokenMetadata, Value: value}
	for _, key := range path {
		matcher.Path = append(matcher.Path, &matcherv3.MetadataMatcher_PathSegment{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}})
	}
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_SourcedMetadata{SourcedMetadata: &rbacv3.SourcedMetadata{MetadataMatcher: matcher}}}
}

// holding matches the JSON values that are written as text, and the lists that have one.
func holding(text string) *matcherv3.ValueMatcher {
	values := []*matcherv3.ValueMatcher{{MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: exactly(text)}}}
	if text == "true" || text == "false" {
		values = append(values, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_BoolMatch{BoolMatch: text == "true"}})
	}
	// Envoy reads numbers as doubles, in which larger ones would be equal to their neighbours.
	if number, err := strconv.ParseInt(text, 10, 53); err == nil && strconv.FormatInt(number, 10) == text {
		exact := &matcherv3.DoubleMatcher{MatchPattern: &matcherv3.DoubleMatcher_Exact{Exact: float64(number)}}
		values = append(values, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_DoubleMatch{DoubleMatch: exact}})
	}
	for _, value := range slices.Clone(values) {
		list := &matcherv3.ListMatcher{MatchPattern: &matcherv3.ListMatcher_OneOf{OneOf: value}}
		values = append(values, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_ListMatch{ListMatch: list}})
	}
	return &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_OrMatch{OrMatch: &matcherv3.OrMatcher{ValueMatchers: values}}}
}

// WithIssuers lets hosts ask for these issuers' tokens; see WithToken. It comes after WithHostPolicies.
func WithIssuers(issuers ...Issuer) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		if len(issuers) == 0 {
			return
		}
		config := &jwtv3.JwtAuthentication{Providers: map[string]*jwtv3.JwtProvider{}, RequirementMap: map[string]*jwtv3.JwtRequirement{}}
		var each []*jwtv3.JwtRequirement
		for _, issuer := range issuers {
			requirement := &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: issuer.Name}}
			config.Providers[issuer.Name], config.RequirementMap[issuer.Name] = issuer.provider(), requirement
			each = append(each, requirement)
		}
		if len(each) > 1 {
			config.RequirementMap[anyIssuer] = &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: &jwtv3.JwtRequirementOrList{Requirements: each}}}
		}
		claims := slices.IndexFunc(manager.HttpFilters, func(filter *hcmv3.HttpFilter) bool { return filter.GetName() == claimsFilterName })
		manager.HttpFilters = slices.Insert(manager.HttpFilters, claims, httpFilter(tokenFilterName, config))
	}
}

func (i Issuer) provider() *jwtv3.JwtProvider {
	provider := &jwtv3.JwtProvider{
		Issuer: i.ID, Forward: true, ForwardPayloadHeader: ClaimsHeader, PayloadInMetadata: payloadKey, HeaderInMetadata: i.Name,
		NormalizePayloadInMetadata: &jwtv3.JwtProvider_NormalizePayload{SpaceDelimitedClaims: []string{"scope", "scp"}},
	}
	// By default Envoy also takes a token from the query, which is logged.
	for _, scheme := range bearerSchemes {
		provider.FromHeaders = append(provider.FromHeaders, &jwtv3.JwtHeader{Name: "authorization", ValuePrefix: scheme})
	}
	if i.Keys != "" {
		provider.JwksSourceSpecifier = &jwtv3.JwtProvider_LocalJwks{LocalJwks: inline(i.Keys)}
		return provider
	}
	remote := &jwtv3.RemoteJwks{HttpUri: i.Remote.httpURI(i.Remote.Path, fetchTimeout), CacheDuration: durationpb.New(i.CacheDuration)}
	if i.Prefetch { // The listener does not wait for it, or an issuer that is down would hold up every host.
		remote.AsyncFetch = &jwtv3.JwksAsyncFetch{FastListener: true}
	}
	provider.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: remote}
	return provider
}
