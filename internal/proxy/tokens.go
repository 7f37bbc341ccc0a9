package proxy

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/envoy"
)

// IssuerKeys is what a gateway is told of one of jwt-issuers.
type IssuerKeys struct {
	// Name is what hosts call it, and ID is the iss claim of its tokens.
	Name, ID string
	// Keys is a JSON Web Key Set. While it is empty, the issuer's tokens get 503.
	Keys string
}

// TokenFilter lets hosts ask for these issuers' tokens; see envoy.WithToken.
func TokenFilter(issuers []IssuerKeys) *corev3.TypedExtensionConfig {
	filter := &jwtv3.JwtAuthentication{Providers: map[string]*jwtv3.JwtProvider{}, RequirementMap: map[string]*jwtv3.JwtRequirement{}}
	var each []*jwtv3.JwtRequirement
	for _, issuer := range issuers {
		requirement := &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: issuer.Name}}
		filter.Providers[issuer.Name], filter.RequirementMap[issuer.Name] = providerOf(issuer), requirement
		each = append(each, requirement)
		// A host with no other issuer can admit nobody. This filter verifies nothing for it, so its claims filter refuses everyone.
		if issuer.Keys == "" {
			filter.RequirementMap[issuer.Name] = &jwtv3.JwtRequirement{}
		}
	}
	if len(each) > 1 {
		filter.RequirementMap[wire.AnyIssuer] = &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: &jwtv3.JwtRequirementOrList{Requirements: each}}}
	}
	return wire.Extension(wire.TokenFilter, filter)
}

// refusedForWantOfKeys is an expression of CEL. It tells the refusals that follow from an issuer without keys: that of its
// token on a host with several issuers, and that of a host's claims filter when no token has been verified.
const refusedForWantOfKeys = `response.code_details.contains('Jwks_remote_fetch') || ` +
	`(response.code_details.contains('[jwt-') && !('` + wire.TokenMetadata + `' in metadata.filter_metadata))`

func providerOf(issuer IssuerKeys) *jwtv3.JwtProvider {
	provider := &jwtv3.JwtProvider{
		Issuer: issuer.ID, RequireExpiration: true, Forward: true, ForwardPayloadHeader: envoy.ClaimsHeader,
		PayloadInMetadata: wire.PayloadKey, HeaderInMetadata: issuer.Name,
		NormalizePayloadInMetadata: &jwtv3.JwtProvider_NormalizePayload{SpaceDelimitedClaims: envoy.SpaceDelimitedClaims},
		JwksSourceSpecifier:        &jwtv3.JwtProvider_LocalJwks{LocalJwks: wire.Inline(issuer.Keys)},
	}
	// Envoy takes no empty key set. A fetch from a cluster with no endpoints fails at once, and in words of its own.
	if issuer.Keys == "" {
		provider.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: &jwtv3.RemoteJwks{HttpUri: wire.HTTPURI(wire.UnavailableCluster, unnamedHost, time.Second)}}
	}
	// By default Envoy also takes a token from the query, which is logged.
	for _, scheme := range wire.BearerSchemes {
		provider.FromHeaders = append(provider.FromHeaders, &jwtv3.JwtHeader{Name: "authorization", ValuePrefix: scheme})
	}
	return provider
}
