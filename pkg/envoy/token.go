package envoy

import (
	"math"
	"slices"
	"strconv"
	"strings"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kourier/kourier/internal/wire"
)

// ClaimsHeader gives an application the payload of the token that the gateway has verified, in unpadded base64url.
const ClaimsHeader = "x-kourier-claims"

// SpaceDelimitedClaims are the claims whose text is a list, with spaces between its items.
var SpaceDelimitedClaims = []string{"scope", "scp"}

const claimsFilterName = "claims"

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
		requirement := wire.AnyIssuer
		if len(issuers) == 1 {
			requirement = issuers[0]
		}
		configureFilter(host, wire.TokenFilter, &jwtv3.PerRouteConfig{RequirementSpecifier: &jwtv3.PerRouteConfig_RequirementName{RequirementName: requirement}})

		// The token filter finds the scheme anywhere in the header, but the application may read only its start.
		var schemes, signers []*rbacv3.Principal
		for _, scheme := range wire.BearerSchemes {
			schemes = append(schemes, wire.SentWith(wire.Header("authorization", wire.StartingWith(scheme))))
		}
		// This also refuses the requests of a draining listener that has no token filter.
		for _, name := range issuers {
			signers = append(signers, verified([]string{name, "alg"}, wire.Present()))
		}
		needed := []wire.Requirement{{Rule: wire.Issuer, Who: wire.AllOf(wire.AnyOf(schemes...), wire.AnyOf(signers...))}}
		for _, condition := range conditions {
			var choices []*rbacv3.Principal
			for _, claim := range condition {
				choices = append(choices, verified(slices.Concat([]string{wire.PayloadKey}, claim.Path), holding(claim.Value)))
			}
			rule := wire.Claims
			if slices.Equal(condition[0].Path, []string{"aud"}) {
				rule = wire.Audiences
			}
			needed = append(needed, wire.Requirement{Rule: rule, Who: wire.AnyOf(choices...)})
		}
		configureFilter(host, claimsFilterName, wire.Requiring(needed...))
		exposeToPages(host, "www-authenticate")
	}
}

// WithoutRequestHeaders keeps some headers from the application. The gateway's filters, and so the authorizer, still see them.
func WithoutRequestHeaders(names ...string) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		host.RequestHeadersToRemove = append(host.RequestHeadersToRemove, names...)
	}
}

func verified(path []string, value *matcherv3.ValueMatcher) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_SourcedMetadata{SourcedMetadata: &rbacv3.SourcedMetadata{MetadataMatcher: wire.MetadataAt(wire.TokenMetadata, path, value)}}}
}

// holding matches the JSON values that are written as text, and the lists that have one.
func holding(text string) *matcherv3.ValueMatcher {
	values := []*matcherv3.ValueMatcher{{MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: wire.Exactly(text)}}}
	if lower := strings.ToLower(text); lower == "true" || lower == "false" {
		values = append(values, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_BoolMatch{BoolMatch: lower == "true"}})
	}
	if number, is := NumberIn(text); is {
		exact := &matcherv3.DoubleMatcher{MatchPattern: &matcherv3.DoubleMatcher_Exact{Exact: number}}
		values = append(values, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_DoubleMatch{DoubleMatch: exact}})
	}
	for _, value := range slices.Clone(values) {
		list := &matcherv3.ListMatcher{MatchPattern: &matcherv3.ListMatcher_OneOf{OneOf: value}}
		values = append(values, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_ListMatch{ListMatch: list}})
	}
	return &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_OrMatch{OrMatch: &matcherv3.OrMatcher{ValueMatchers: values}}}
}

// NumberIn returns the number that a Claim's value also stands for. Envoy reads numbers as doubles, in which large ones equal their neighbours.
func NumberIn(value string) (number float64, is bool) {
	number, err := strconv.ParseFloat(value, 64)
	return number, err == nil && math.Abs(number) < 1<<52 && strconv.FormatFloat(number, 'f', -1, 64) == value
}
