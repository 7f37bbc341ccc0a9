package proxy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	networkinputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

// matcher chooses the filter chain of a secret: by an exact name, then by the longest wildcard, and then the default.
// Envoy's ServerNameMatcher does all that in one, but is marked as unfinished.
func (c Certificates) matcher(generation Generation) *xdsmatcherv3.Matcher {
	exact, wildcards := map[string]*xdsmatcherv3.Matcher_OnMatch{}, map[string]*xdsmatcherv3.Matcher_OnMatch{}
	for name, secret := range c.ByName {
		names, chain := exact, useChain(generation.chain(secret))
		if strings.HasPrefix(name, "*") {
			names = wildcards
		}
		names[name] = chain
		if name != "*" { // Browsers send a URL's final dot.
			names[name+"."] = chain
		}
	}

	matcher := &xdsmatcherv3.Matcher{}
	if c.Default != "" {
		matcher.OnNoMatch = useChain(generation.chain(c.Default))
	}
	if len(wildcards) > 0 {
		matcher.MatcherType = longestWildcard(wildcards)
	}
	if len(exact) == 0 {
		return matcher
	}
	otherwise := matcher.GetOnNoMatch()
	if len(wildcards) > 0 {
		otherwise = &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{Matcher: matcher}}
	}
	return &xdsmatcherv3.Matcher{OnNoMatch: otherwise, MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: &xdsmatcherv3.Matcher_MatcherTree{
		Input:    serverName(),
		TreeType: &xdsmatcherv3.Matcher_MatcherTree_ExactMatchMap{ExactMatchMap: &xdsmatcherv3.Matcher_MatcherTree_MatchMap{Map: exact}},
	}}}
}

// longestWildcard tries the wildcards in turn. There are few, since Knative names each host that a wildcard certificate is for.
func longestWildcard(chains map[string]*xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_MatcherList_ {
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	list := &xdsmatcherv3.Matcher_MatcherList{}
	for _, wildcard := range slices.SortedFunc(maps.Keys(chains), longestFirst) {
		covered := &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Suffix{Suffix: wildcard[1:]}}
		if wildcard == "*" { // A suffix may not be empty.
			covered.MatchPattern = &xdsmatcherv3.StringMatcher_SafeRegex{SafeRegex: &xdsmatcherv3.RegexMatcher{
				Regex: ".+", EngineType: &xdsmatcherv3.RegexMatcher_GoogleRe2{GoogleRe2: &xdsmatcherv3.RegexMatcher_GoogleRE2{}},
			}}
		}
		list.Matchers = append(list.Matchers, &xdsmatcherv3.Matcher_MatcherList_FieldMatcher{
			Predicate: wire.ValueMatches(serverName(), covered), OnMatch: chains[wildcard],
		})
	}
	return &xdsmatcherv3.Matcher_MatcherList_{MatcherList: list}
}

func serverName() *xdscorev3.TypedExtensionConfig {
	return &xdscorev3.TypedExtensionConfig{Name: "server_name", TypedConfig: wire.Pack(&networkinputsv3.ServerNameInput{})}
}

func useChain(name string) *xdsmatcherv3.Matcher_OnMatch {
	return wire.OnMatch("chain", wrapperspb.String(name))
}
