package envoy

import (
	"maps"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// The gateway's own request headers. None reaches an application.
const (
	// RoleHeader holds the Role of the listener that a request came in on, whatever the client sent.
	RoleHeader = "x-kourier-role"
	// ProbeHeader lets a probe choose among a host's backends.
	ProbeHeader = "x-kourier-probe"

	scopeHeader = "x-kourier-scope"
	hopsHeader  = "x-kourier-hops"
)

// setFormatted overwrites a header with the result of an Envoy format string.
func setFormatted(name, format string) *corev3.HeaderValueOption {
	return &corev3.HeaderValueOption{
		Header:         &corev3.HeaderValue{Key: name, Value: format},
		AppendAction:   corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
		KeepEmptyValue: format == "",
	}
}

// setLiterals overwrites headers with text that Envoy must not evaluate.
func setLiterals(headers map[string]string) []*corev3.HeaderValueOption {
	var options []*corev3.HeaderValueOption
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		options = append(options, setLiteral(name, headers[name]))
	}
	return options
}

func setLiteral(name, text string) *corev3.HeaderValueOption {
	return setFormatted(name, strings.ReplaceAll(text, "%", "%%"))
}

// addLiteral keeps the values that a header already has.
func addLiteral(name, text string) *corev3.HeaderValueOption {
	option := setLiteral(name, text)
	option.AppendAction = corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD
	return option
}

func header(name string, value *matcherv3.StringMatcher) *routev3.HeaderMatcher {
	return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: value}}
}

func headerPresent(name string) *routev3.HeaderMatcher {
	return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}}
}

// inverted matches a header that is there, with any other value.
func inverted(matcher *routev3.HeaderMatcher) *routev3.HeaderMatcher {
	matcher.InvertMatch = true
	return matcher
}
