package envoy

import (
	"regexp"
	"strings"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// CGI, and so WSGI, Rack and PHP, gives an application X-User, X_User and X.User as the same variable.
// A header that the gateway vouches for must therefore be removed in each of those spellings.
const (
	anySeparator   = `[-_.]`
	otherSeparator = `[_.]`
)

// WithoutForgedHeaders removes a client's x-envoy-* headers, of which Envoy itself removes only some. It also removes
// what an application could take for X-Forwarded-* or Knative-Serving-*; those themselves are left to the listener and the route.
func WithoutForgedHeaders() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		removeMatching(manager, "x"+anySeparator+"envoy"+anySeparator+".*")
		for _, words := range [][2]string{{"x", "forwarded"}, {"knative", "serving"}} {
			// One of the first two separators is not a hyphen, or a later one is not.
			removeMatching(manager, words[0]+"("+otherSeparator+words[1]+anySeparator+"|-"+words[1]+"(-.*)?"+otherSeparator+").*")
		}
	}
}

// WithoutRequestHeader removes a client's header, given in lower case, in every spelling.
func WithoutRequestHeader(name string) ManagerOption {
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
			pattern += ".*"
			break
		}
		pattern += part
	}
	return func(manager *hcmv3.HttpConnectionManager) { removeMatching(manager, pattern) }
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

func removeMatching(manager *hcmv3.HttpConnectionManager, pattern string) {
	mutateEarly(manager, &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_RemoveOnMatch_{
		RemoveOnMatch: &mutationrulesv3.HeaderMutation_RemoveOnMatch{KeyMatcher: matching(pattern)},
	}})
}
