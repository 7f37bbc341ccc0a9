// Package wire has what the builders of virtual hosts (pkg/envoy) and of listeners (internal/proxy) share:
// short ways to write Envoy's small messages, and the names by which a host's settings find their filters.
package wire

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// Pack encodes deterministically, because versions are hashes of the bytes.
func Pack(message proto.Message) *anypb.Any {
	packed := &anypb.Any{}
	if err := anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true}); err != nil {
		panic(fmt.Sprintf("envoy: a string that is not UTF-8 reached %T: %v", message, err))
	}
	return packed
}

// Extension names a packed message.
func Extension(name string, config proto.Message) *corev3.TypedExtensionConfig {
	return &corev3.TypedExtensionConfig{Name: name, TypedConfig: Pack(config)}
}

// Inline is text that is not read from a file.
func Inline(text string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
}

// Exactly matches one text.
func Exactly(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: text}}
}

// StartingWith matches a prefix.
func StartingWith(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: text}}
}

// EndingWith matches a suffix.
func EndingWith(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: text}}
}

// Matching matches a whole text by a regular expression.
func Matching(pattern string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: pattern}}}
}

// InAnyCase makes a matcher ignore case.
func InAnyCase(matcher *matcherv3.StringMatcher) *matcherv3.StringMatcher {
	matcher.IgnoreCase = true
	return matcher
}

// AnyOfInAnyCase matches each of the texts, in any case.
func AnyOfInAnyCase(texts []string) []*matcherv3.StringMatcher {
	matchers := make([]*matcherv3.StringMatcher, len(texts))
	for i, text := range texts {
		matchers[i] = InAnyCase(Exactly(text))
	}
	return matchers
}

// HTTPFilter names a filter and its settings.
func HTTPFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: Pack(config)}}
}

// SetFormatted overwrites a header with the result of an Envoy format string.
func SetFormatted(name, format string) *corev3.HeaderValueOption {
	return &corev3.HeaderValueOption{
		Header:         &corev3.HeaderValue{Key: name, Value: format},
		AppendAction:   corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
		KeepEmptyValue: format == "",
	}
}

// SetLiterals overwrites headers with text that Envoy must not evaluate.
func SetLiterals(headers map[string]string) []*corev3.HeaderValueOption {
	var options []*corev3.HeaderValueOption
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		options = append(options, SetLiteral(name, headers[name]))
	}
	return options
}

// SetLiteral is SetLiterals for one header.
func SetLiteral(name, text string) *corev3.HeaderValueOption {
	return SetFormatted(name, strings.ReplaceAll(text, "%", "%%"))
}

// AddLiteral keeps the values that a header already has.
func AddLiteral(name, text string) *corev3.HeaderValueOption {
	option := SetLiteral(name, text)
	option.AppendAction = corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD
	return option
}

// Header matches a header's value.
func Header(name string, value *matcherv3.StringMatcher) *routev3.HeaderMatcher {
	return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: value}}
}

// HeaderPresent matches any value of a header.
func HeaderPresent(name string) *routev3.HeaderMatcher {
	return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}}
}

// Inverted matches a header that is there, with any other value.
func Inverted(matcher *routev3.HeaderMatcher) *routev3.HeaderMatcher {
	matcher.InvertMatch = true
	return matcher
}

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
