package wire

import (
	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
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

// AnyHolds needs two conditions or more.
func AnyHolds(conditions ...*Predicate) *Predicate {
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

// Admitting refuses everyone else.
func Admitting(who *rbacv3.Principal) *rbacfilterv3.RBACPerRoute {
	return &rbacfilterv3.RBACPerRoute{Rbac: &rbacfilterv3.RBAC{Rules: &rbacv3.RBAC{
		Action: rbacv3.RBAC_ALLOW,
		Policies: map[string]*rbacv3.Policy{"admitted": {
			Permissions: []*rbacv3.Permission{{Rule: &rbacv3.Permission_Any{Any: true}}},
			Principals:  []*rbacv3.Principal{who},
		}},
	}}}
}

// AnyOf is whoever is one of these.
func AnyOf(principals ...*rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: principals}}}
}

// AllOf is whoever is all of these.
func AllOf(principals ...*rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: principals}}}
}

// SentWith is whoever sends such a header.
func SentWith(matcher *routev3.HeaderMatcher) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Header{Header: matcher}}
}
