package generator

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// rangeBytes is about what one range takes in a table.
const rangeBytes = 80

func sourceRangesPolicy(p *policies) {
	var lists [][]netip.Prefix
	for _, ranges := range readEach(p, typed.Ranges, annotation{policy.SourceRanges, "", "The addresses and CIDRs, IPv4 or IPv6, that may call. Others get 403."}) {
		if ranges.found && p.guarded {
			lists = append(lists, ranges.value)
			p.bytes += rangeBytes * len(ranges.value)
			p.explainers = append(p.explainers, explainRanges(ranges))
		}
	}
	if len(lists) > 0 {
		p.options = append(p.options, envoy.WithSourceRanges(lists...))
	}
}

func explainRanges(ranges layered[[]netip.Prefix]) policy.Explainer {
	return func(headers map[string]string, _ *routev3.Route) policy.Effect {
		list := strings.Join(typed.List(ranges.from.text), ", ")
		effect := policy.Effect{Summary: fmt.Sprintf("%s: only %s, others get 403%s", policy.SourceRanges, list, from(ranges.from))}
		client, err := netip.ParseAddr(headers[policy.ClientHeader])
		if err == nil && !slices.ContainsFunc(ranges.value, func(allowed netip.Prefix) bool { return allowed.Contains(client) }) {
			effect.Status, effect.Outcome = http.StatusForbidden, fmt.Sprintf("the client's address, %s, is not in %s", client, policy.SourceRanges)
		}
		return effect
	}
}
