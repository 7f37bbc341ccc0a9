package proxy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	networkinputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

// Chains makes the filter chains of one TLS listener, and the matcher that chooses among them.
type Chains struct {
	generation Generation
	filters    []*listenerv3.Filter
	cfg        *config.Config
}

// ChainsOf needs only a listener's first chain.
func ChainsOf(listener *listenerv3.Listener, cfg *config.Config) Chains {
	generation := GenerationOf(listener)
	return Chains{generation, generation.filters(listener), cfg}
}

// New returns a chain with some secrets. Of several, Envoy shows one that lists the server name, or else the first.
func (c Chains) New(name string, secrets ...string) *listenerv3.FilterChain {
	return &listenerv3.FilterChain{
		Name: c.generation.chain(name), Filters: c.filters, TransportSocket: serverTLS(secrets, c.cfg.CipherSuites),
		TransportSocketConnectTimeout: durationUnlessZero(c.cfg.Limits.RequestHeadersTimeout),
	}
}

// Use leads to the chain that New made with a name.
func (c Chains) Use(name string) *xdsmatcherv3.Matcher_OnMatch {
	return useChain(c.generation.chain(name))
}

// Matcher chooses a chain by an exact server name, and then by the longest wildcard. Other clients are turned away if otherwise is nil.
// Envoy's ServerNameMatcher does all that in one, but is marked as unfinished.
func (c Chains) Matcher(byName map[string]string, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	exact, wildcards := map[string]*xdsmatcherv3.Matcher_OnMatch{}, map[string]*xdsmatcherv3.Matcher_OnMatch{}
	for name, chainName := range byName {
		names, chain := exact, c.Use(chainName)
		if strings.HasPrefix(name, "*") {
			names = wildcards
		}
		names[name] = chain
		if name != "*" { // Browsers send a URL's final dot.
			names[name+"."] = chain
		}
	}

	matcher := &xdsmatcherv3.Matcher{OnNoMatch: otherwise}
	if len(wildcards) > 0 {
		matcher.MatcherType = longestWildcard(wildcards)
	}
	if len(exact) == 0 {
		return matcher
	}
	if len(wildcards) > 0 {
		otherwise = wire.Nested(matcher)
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

// ServerNameMeets is a condition on the server name that needs a matcher of its own.
func ServerNameMeets(matcher proto.Message) *wire.Predicate {
	return wire.InputMeets("server_name", &networkinputsv3.ServerNameInput{}, matcher)
}

func useChain(name string) *xdsmatcherv3.Matcher_OnMatch {
	return wire.OnMatch("chain", wrapperspb.String(name))
}
