// Package envoy builds Envoy's configuration messages. It knows nothing of Kubernetes or Knative,
// and trusts its callers to pass names and values that Envoy accepts.
package envoy

import (
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
)

// pack encodes deterministically, because versions are hashes of the bytes.
func pack(message proto.Message) *anypb.Any {
	packed := &anypb.Any{}
	if err := anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true}); err != nil {
		panic(fmt.Sprintf("envoy: a string that is not UTF-8 reached %T: %v", message, err))
	}
	return packed
}

// allocated returns the message in a field, which it fills if it is nil, so that several options can add to it.
func allocated[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

func extension(name string, config proto.Message) *corev3.TypedExtensionConfig {
	return &corev3.TypedExtensionConfig{Name: name, TypedConfig: pack(config)}
}

func fromADS() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ResourceApiVersion:    corev3.ApiVersion_V3,
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
	}
}

// awaitedFromADS never gives up waiting, so that a listener cannot start without its routes or keys.
func awaitedFromADS() *corev3.ConfigSource {
	source := fromADS()
	source.InitialFetchTimeout = durationpb.New(0)
	return source
}

func socketAddress(host string, port uint16) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address:       host,
		PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

func inline(text string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
}

func exactly(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: text}}
}

func startingWith(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: text}}
}

func endingWith(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: text}}
}

func matching(pattern string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: pattern}}}
}

func inAnyCase(matcher *matcherv3.StringMatcher) *matcherv3.StringMatcher {
	matcher.IgnoreCase = true
	return matcher
}

func anyOfInAnyCase(texts []string) []*matcherv3.StringMatcher {
	matchers := make([]*matcherv3.StringMatcher, len(texts))
	for i, text := range texts {
		matchers[i] = inAnyCase(exactly(text))
	}
	return matchers
}
