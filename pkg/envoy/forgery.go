package envoy

import (
	"regexp"
	"strings"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// CGI, and so WSGI, Rack and PHP, gives an application X-User, X_User and X.User as the same variable.
// A header that the gateway vouches for must therefore be removed in each of those spellings.
const anySeparator = `[-_.]`

// forgeries are X-Envoy-* and ClaimsHeader with any separators, and X-Forwarded-* and Knative-Serving-* with another
// in place of some hyphen. It is one expression because each one costs every header of every request. It compiles to
// 96 of the 100 instructions that Envoy allows, which is why [!-~] stands for any character.
const forgeries = `(x([-_.](envoy[-_.]|kourier[-_.]claims)|[_.]forwarded[-_.]|-forwarded(-[!-~]*)?[_.])|knative([_.]serving[-_.]|-serving[_.]))[!-~]*`

// WithoutForgedHeaders removes a client's x-envoy-* headers, of which Envoy itself removes only some, ClaimsHeader, and those that are
// named here. It also removes what an application could take for X-Forwarded-* or Knative-Serving-*. Those themselves are
// left to the listener and the route.
func WithoutForgedHeaders(names ...string) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		removeMatching(manager, matching(forgeries))
		for _, name := range names {
			removeEarly(manager, name)
		}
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
			return matching(pattern + ".*")
		}
		pattern += part
	}
	return matching(pattern)
}

// WithoutUnderscoreHeaders removes every request header with an underscore in its name.
func WithoutUnderscoreHeaders() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		allocated(&manager.CommonHttpProtocolOptions).HeadersWithUnderscoresAction = corev3.HttpProtocolOptions_DROP_HEADER
	}
}

// WithPathNormalization resolves dot segments and needless escapes before a request is routed or authorized.
// The application gets that path too. An escaped slash stays as it is, and so does // unless mergeSlashes is set.
func WithPathNormalization(mergeSlashes bool) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.NormalizePath, manager.MergeSlashes = wrapperspb.Bool(true), mergeSlashes
	}
}

func removeMatching(manager *hcmv3.HttpConnectionManager, names *matcherv3.StringMatcher) {
	mutateEarly(manager, &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_RemoveOnMatch_{
		RemoveOnMatch: &mutationrulesv3.HeaderMutation_RemoveOnMatch{KeyMatcher: names},
	}})
}
