package policy

import (
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

var sourceRanges = Annotation{
	Name: annotation.SourceRanges, Help: "The addresses and CIDRs, IPv4 or IPv6, that may call. Others get 403.",
	item: regexp.MustCompile(`\d+\.\d+\.\d+\.\d+|::`),
}

func readRanges(r *reader) (lists []demand[[]netip.Prefix]) {
	if ours := readDemand(r, sourceRanges, typed.Ranges); ours.found {
		lists = append(lists, ours)
	}
	for _, v := range r.written[synonyms] {
		list := demand[[]netip.Prefix]{source: source{from: v, found: true}}
		if fault := readValue(v, sourceRanges, &list.value, typed.Ranges); fault != nil {
			r.faults = append(r.faults, *fault)
		} else {
			lists = append(lists, list)
		}
	}
	return lists
}

// Renamings returns a notice for each list of source ranges that is honoured under another gateway's name.
func (g Guard) Renamings() (notices []Fault) {
	for _, list := range g.ranges {
		if list.from.key != "" {
			notices = append(notices, list.from.fault(problem.GuardRenamed, sourceRanges,
				fmt.Errorf("of Ingress %s is honoured, but should be written %s%s", g.Ingress, annotation.Prefix, sourceRanges.Name)))
		}
	}
	return notices
}

// rangeRules gives a list once, however many guards have it from one default.
func (p *Policy) rangeRules() (rules []rule) {
	var all [][]netip.Prefix
	for _, g := range p.guards {
		for _, list := range g.ranges {
			if !slices.ContainsFunc(all, func(known []netip.Prefix) bool { return slices.Equal(known, list.value) }) {
				all = append(all, list.value)
				rules = append(rules, list.explained(rangeList(list).explain))
			}
		}
	}
	if all != nil {
		rules = append(rules, rule{option: envoy.WithSourceRanges(all...)})
	}
	return rules
}

// rangeList only explains. A host has one filter for all its lists, and so one option.
type rangeList demand[[]netip.Prefix]

func (r rangeList) explain(req *Request) Effect {
	effect := Effect{Summary: fmt.Sprintf("%s: only %s, others get 403", sourceRanges.Name, strings.Join(r.from.items(), ", "))}
	if req.Client.IsValid() && !slices.ContainsFunc(r.value, func(allowed netip.Prefix) bool { return allowed.Contains(req.Client) }) {
		effect.Status, effect.Outcome = http.StatusForbidden, fmt.Sprintf("the client's address, %s, is not in %s", req.Client, sourceRanges.Name)
	}
	return effect
}
