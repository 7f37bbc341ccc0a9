package envoy

import (
	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
)

// predicate is a condition in Envoy's generic matcher, which can decide whether a filter runs.
type predicate = xdsmatcherv3.Matcher_MatcherList_Predicate

func skipWhen(condition *predicate) *xdsmatcherv3.Matcher {
	return when(condition, onMatch("skip", &actionv3.SkipFilter{}))
}

func when(condition *predicate, action *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	return &xdsmatcherv3.Matcher{MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: &xdsmatcherv3.Matcher_MatcherList{
		Matchers: []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{{Predicate: condition, OnMatch: action}},
	}}}
}

func onMatch(name string, action proto.Message) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{
		Action: &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: pack(action)},
	}}
}

// anyHolds needs two conditions or more.
func anyHolds(conditions ...*predicate) *predicate {
	return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_OrMatcher{
		OrMatcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_PredicateList{Predicate: conditions},
	}}
}

func negated(condition *predicate) *predicate {
	return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: condition}}
}

func requestHeaderMatches(name string, value *xdsmatcherv3.StringMatcher) *predicate {
	return valueMatches(&xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: pack(&matcherv3.HttpRequestHeaderMatchInput{HeaderName: name})}, value)
}

func responseHeaderContains(name, part string) *predicate {
	return valueMatches(
		&xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: pack(&matcherv3.HttpResponseHeaderMatchInput{HeaderName: name})},
		&xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Contains{Contains: part}})
}

func valueMatches(input *xdscorev3.TypedExtensionConfig, value *xdsmatcherv3.StringMatcher) *predicate {
	return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{
		SinglePredicate: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
			Input: input, Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_ValueMatch{ValueMatch: value},
		},
	}}
}
