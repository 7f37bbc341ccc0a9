package proxy

import (
	"regexp"
	"strings"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// CGI, and so WSGI, Rack and PHP, gives an application X-User, X_User and X.User as the same variable.
// A header that the gateway vouches for must therefore be removed in each of those spellings.
const anySeparator = `[-_.]`

// forgeries are X-Envoy-* and ClaimsHeader with any separators, and X-Forwarded-* and Knative-Serving-* with another in place of some
// hyphen. On a public port, so are K-Original-Host and, unless it is passed on, X-Real-IP with any. It is one expression because each one
// costs every header of every request. It needs nearly all of the 100 instructions that Envoy allows, and a range takes one: so [!-~]
// stands for any character, [--_] for any separator, and [.-_] for one that is no hyphen. The digits and other signs in those do no harm.
func forgeries(cfg *config.Config, role envoy.Role) string {
	afterX, others := `envoy[--_]|kourier[--_]c`, `knative([.-_]serving[--_]|-serving[.-_])`
	if role.IsPublic() {
		others += `|k[--_]original`
	}
	if role.IsPublic() && cfg.KnowsClients() {
		afterX += `|real[--_]ip`
	}
	return `(x([--_](` + afterX + `)|[.-_]forwarded[--_]|-forwarded(-[!-~]*)?[_.])|` + others + `)[!-~]*`
}

// removeForgeries removes the headers that an application or the gateway would take on trust. Envoy itself removes only some of
// x-envoy-*. X-Forwarded-* in its proper spelling is left to identifyClient, and Knative-Serving-* passes the cluster-local ports.
func removeForgeries(manager *hcmv3.HttpConnectionManager, cfg *config.Config, role envoy.Role) {
	mutateEarly(manager, removingMatches(wire.Matching(forgeries(cfg, role))))
	if role.IsPublic() {
		for _, name := range wire.NotFromOutside {
			removeEarly(manager, name)
		}
	}
	if cfg.DropUnderscoreHeaders {
		manager.CommonHttpProtocolOptions.HeadersWithUnderscoresAction = corev3.HttpProtocolOptions_DROP_HEADER
	}
}

// inAnySpelling matches a header's name, given in lower case, whatever its separators.
func inAnySpelling(name string) *matcherv3.StringMatcher {
	// Envoy rejects an expression that compiles to over 100 instructions, so a very long name is known by its start.
	const mostInstructions = 80
	pattern, instructions := "", 0
	for _, r := range name {
		part, cost := regexp.QuoteMeta(string(r)), 1
		if strings.ContainsRune("-_.", r) {
			part, cost = anySeparator, 3
		}
		instructions += cost
		if instructions > mostInstructions {
			return wire.Matching(pattern + ".*")
		}
		pattern += part
	}
	return wire.Matching(pattern)
}

func removingMatches(names *matcherv3.StringMatcher) *mutationrulesv3.HeaderMutation {
	return &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_RemoveOnMatch_{
		RemoveOnMatch: &mutationrulesv3.HeaderMutation_RemoveOnMatch{KeyMatcher: names},
	}}
}

func setEarly(manager *hcmv3.HttpConnectionManager, name, format string) {
	mutateEarly(manager, wire.Setting(wire.SetFormatted(name, format)))
}

func removeEarly(manager *hcmv3.HttpConnectionManager, name string) {
	mutateEarly(manager, wire.Removing(name))
}

// mutateEarly changes a request's headers before it is routed, after the changes that were asked for earlier.
func mutateEarly(manager *hcmv3.HttpConnectionManager, mutation *mutationrulesv3.HeaderMutation) {
	all := &mutationv3.HeaderMutation{}
	for _, earlier := range manager.EarlyHeaderMutationExtensions {
		_ = earlier.GetTypedConfig().UnmarshalTo(all) // This function packed it.
	}
	all.Mutations = append(all.Mutations, mutation)
	manager.EarlyHeaderMutationExtensions = []*corev3.TypedExtensionConfig{wire.Extension("envoy.http.early_header_mutation.header_mutation", all)}
}
