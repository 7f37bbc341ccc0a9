package wire

import (
	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/metadata/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
)

// Predicate is a condition in Envoy's generic matcher, which can decide whether a filter runs.
type Predicate = xdsmatcherv3.Matcher_MatcherList_Predicate

// SkipWhen keeps a filter from running under a condition.
func SkipWhen(condition *Predicate) *xdsmatcherv3.Matcher {
	return When(condition, OnMatch("skip", &actionv3.SkipFilter{}))
}

// When takes an action under a condition.
func When(condition *Predicate, action *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	return &xdsmatcherv3.Matcher{MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: &xdsmatcherv3.Matcher_MatcherList{
		Matchers: []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{{Predicate: condition, OnMatch: action}},
	}}}
}

// OnMatch names an action.
func OnMatch(name string, action proto.Message) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{
		Action: &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(action)},
	}}
}

// Nested goes on to another matcher.
func Nested(matcher *xdsmatcherv3.Matcher) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{Matcher: matcher}}
}

// AnyHolds needs one condition or more.
func AnyHolds(conditions ...*Predicate) *Predicate {
	if len(conditions) == 1 { // Envoy rejects a list of one.
		return conditions[0]
	}
	return &Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_OrMatcher{
		OrMatcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_PredicateList{Predicate: conditions},
	}}
}

// Negated holds if the condition does not.
func Negated(condition *Predicate) *Predicate {
	return &Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: condition}}
}

// RequestHeaderMatches is a condition on a request's header.
func RequestHeaderMatches(name string, value *xdsmatcherv3.StringMatcher) *Predicate {
	return ValueMatches(&xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(&matcherv3.HttpRequestHeaderMatchInput{HeaderName: name})}, value)
}

// ResponseHeaderContains is a condition on a response's header.
func ResponseHeaderContains(name, part string) *Predicate {
	return ValueMatches(
		&xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(&matcherv3.HttpResponseHeaderMatchInput{HeaderName: name})},
		&xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Contains{Contains: part}})
}

// ValueMatches is a condition on any input.
func ValueMatches(input *xdscorev3.TypedExtensionConfig, value *xdsmatcherv3.StringMatcher) *Predicate {
	return &Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{
		SinglePredicate: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
			Input: input, Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_ValueMatch{ValueMatch: value},
		},
	}}
}

// InputMeets is a condition that needs a matcher of its own, as one on an input that is no text does.
func InputMeets(name string, input, matcher proto.Message) *Predicate {
	return &Predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{
		SinglePredicate: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
			Input:   &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(input)},
			Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{CustomMatch: &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(matcher)}},
		},
	}}
}

// AfterCheckHeader runs a filter only if the answer to an earlier check, by Envoy's ext_authz, had some header that it keeps as metadata.
func AfterCheckHeader(name, header string, filter proto.Message) *hcmv3.HttpFilter {
	kept := &inputsv3.DynamicMetadataInput{
		Filter: AuthorizationFilter,
		Path:   []*inputsv3.DynamicMetadataInput_PathSegment{{Segment: &inputsv3.DynamicMetadataInput_PathSegment_Key{Key: header}}},
	}
	return HTTPFilter(name, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: Extension(name, filter),
		XdsMatcher:      SkipWhen(Negated(InputMeets(name, kept, &metadatav3.Metadata{Value: Present()}))),
	})
}
