// Package wire has what the builders of virtual hosts (pkg/envoy) and of listeners (internal/proxy) share:
// short ways to write Envoy's small messages, and the names by which a host's settings find their filters.
package wire

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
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

// HTTPURI is where a filter sends its requests. The scheme means nothing to Envoy: the cluster decides on TLS.
func HTTPURI(cluster, authorityAndPath string, timeout time.Duration) *corev3.HttpUri {
	return &corev3.HttpUri{Uri: "http://" + authorityAndPath, HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: cluster}, Timeout: durationpb.New(timeout)}
}

// Exactly matches one text.
func Exactly(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: text}}
}

// Containing matches a part.
func Containing(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Contains{Contains: text}}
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

// IfAbsent makes a value one that a header gets only if it has none.
func IfAbsent(option *corev3.HeaderValueOption) *corev3.HeaderValueOption {
	option.AppendAction = corev3.HeaderValueOption_ADD_IF_ABSENT
	return option
}

// Setting is a header's value as a filter takes it.
func Setting(option *corev3.HeaderValueOption) *mutationrulesv3.HeaderMutation {
	return &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_Append{Append: option}}
}

// Removing has a filter remove a header.
func Removing(name string) *mutationrulesv3.HeaderMutation {
	return &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_Remove{Remove: name}}
}

// MetadataAt matches a value that a filter has left for later ones.
func MetadataAt(filter string, path []string, value *matcherv3.ValueMatcher) *matcherv3.MetadataMatcher {
	matcher := &matcherv3.MetadataMatcher{Filter: filter, Value: value}
	for _, key := range path {
		matcher.Path = append(matcher.Path, &matcherv3.MetadataMatcher_PathSegment{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}})
	}
	return matcher
}

// Present matches any text, number or truth value in metadata.
func Present() *matcherv3.ValueMatcher {
	return &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}}
}

// Aborting answers the requests with all of these headers at once. The access log shows the flag FI.
func Aborting(status uint32, when ...*routev3.HeaderMatcher) *faultv3.HTTPFault {
	return &faultv3.HTTPFault{
		Headers: when,
		Abort:   &faultv3.FaultAbort{ErrorType: &faultv3.FaultAbort_HttpStatus{HttpStatus: status}, Percentage: &typev3.FractionalPercent{Numerator: 100}},
	}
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
