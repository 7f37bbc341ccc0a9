package policy

import (
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

var protectClusterLocal = Annotation{Name: annotation.ProtectClusterLocal, Default: "false", Help: "Apply source ranges and tokens to the cluster-local hosts too."}

// Guard is what one Ingress asks of the requests that pass it. It depends on no other Ingress.
type Guard struct {
	Ingress types.NamespacedName
	// AsksOnItsOwnHop means that requests cross the gateway again for this Ingress, whose own host then asks the authorizer.
	AsksOnItsOwnHop bool

	// ranges has several lists if synonyms are used. A client must be in each.
	ranges       []demand[[]netip.Prefix]
	clientLimit  demand[rate]
	issuers      demand[[]token.Issuer]
	audiences    demand[token.Audiences]
	claims       demand[[]token.Condition]
	authorizer   demand[authorizedHosts]
	clusterLocal demand[bool]

	// refusals are the values that cannot be read, and fail closed: while there is one, nobody passes. faults are the other problems.
	refusals, faults []Fault
}

// demand is one annotation of a Guard.
type demand[T any] struct {
	source
	value T
}

func readDemand[T any](r *reader, a Annotation, parse func(string) (T, error)) (d demand[T]) {
	d.source = read(r, a, &d.value, parse)
	return d
}

// explained returns a rule that only explains, and names the demand's origin.
func (d demand[T]) explained(explain func(*Request) Effect) rule {
	return rule{explain: explain, from: []string{d.from.origin()}}
}

func readGuard(written annotations, ingress types.NamespacedName, cfg *config.Config) Guard {
	g, r := Guard{Ingress: ingress}, &reader{Settings: &Settings{cfg: cfg, owner: ingress, written: written}}
	g.clusterLocal = readDemand(r, protectClusterLocal, typed.Bool)
	g.ranges = readRanges(r)
	g.issuers = readDemand(r, jwtIssuer, r.parseIssuers)
	g.audiences = readDemand(r, jwtAudiences, token.ParseAudiences)
	g.claims = readDemand(r, jwtClaims, token.ParseConditions)
	g.refusals, r.faults = r.faults, nil

	if doubt := token.Doubt(g.claims.value); doubt != nil {
		r.faults = append(r.faults, g.claims.from.fault(problem.AnnotationUnclear, jwtClaims, doubt))
	}
	g.clientLimit = readDemand(r, clientRateLimit, parseRate)
	g.authorizer = readAuthorizer(r)
	g.faults = r.faults
	return g
}

// Denial returns a guard that admits nobody. It stands for an Ingress that cannot be found, whose guard
// nobody can know. That might have had protect-cluster-local, so a denial applies to cluster-local hosts too.
func Denial(why problem.Problem) Guard {
	return Guard{refusals: []Fault{{Problem: why}}, clusterLocal: demand[bool]{source: source{faulty: true}}}
}

func (g Guard) protectsClusterLocal() bool { return g.clusterLocal.value || g.clusterLocal.faulty }

// Restricts reports whether the guard keeps anyone from a public host, or limits them. The authorizer does not count.
func (g Guard) Restricts() bool {
	return len(g.ranges)+len(g.refusals) > 0 || g.AsksForToken() || g.audiences.found || g.claims.found || g.clientLimit.value.requests > 0
}

// isSameDefault reports whether two guards ask the same, because all of it is from the same entries of policy-defaults.
func (g Guard) isSameDefault(other Guard) bool {
	same := func(a, b source) bool {
		return a.found == b.found && (!a.found || (a.from.entry > 0 && a.from.entry == b.from.entry && a.from.text == b.from.text))
	}
	return len(g.refusals)+len(other.refusals) == 0 && slices.EqualFunc(g.ranges, other.ranges, func(a, b demand[[]netip.Prefix]) bool { return same(a.source, b.source) }) &&
		same(g.issuers.source, other.issuers.source) && same(g.audiences.source, other.audiences.source) && same(g.claims.source, other.claims.source) &&
		same(g.clientLimit.source, other.clientLimit.source)
}

// MayAdmitNodes reports whether one of the guard's source ranges counts only where clients have their own addresses.
func (g Guard) MayAdmitNodes() bool {
	return slices.ContainsFunc(g.ranges, func(list demand[[]netip.Prefix]) bool { return slices.ContainsFunc(list.value, envoy.MayHoldNodes) })
}

// AsksForToken reports whether the guard names an issuer.
func (g Guard) AsksForToken() bool { return len(g.issuers.value) > 0 }

// IsOwn reports whether the Ingress itself, and not a default, names source ranges or an issuer.
func (g Guard) IsOwn() bool {
	return (g.AsksForToken() && g.issuers.from.entry == 0) || slices.ContainsFunc(g.ranges, func(d demand[[]netip.Prefix]) bool { return d.from.entry == 0 })
}

// RefusesAll ends the message of a refusal.
const RefusesAll = "; so all requests are refused"

// Refusals returns the guard's values that cannot be read.
func (g Guard) Refusals() []Fault { return slices.Clip(g.refusals) }

// Refusals returns why nobody passes the policy's guards, if that is so.
func (p *Policy) Refusals() (refusals []Fault) {
	for _, g := range p.guards {
		refusals = append(refusals, g.refusals...)
	}
	return append(refusals, p.tokenRule().clashes...)
}

// guardRules turns all guards into rules, each of which a request must pass.
func (p *Policy) guardRules(public bool) (rules []rule) {
	if !p.IsGuarded(public) {
		if slices.ContainsFunc(p.guards, func(g Guard) bool { return len(g.ranges) > 0 || g.AsksForToken() }) {
			return []rule{{explain: says("access: source ranges and tokens apply to a cluster-local host only with " + annotation.ProtectClusterLocal)}}
		}
		return nil
	}
	for _, g := range p.guards {
		if g.clusterLocal.value && !public {
			rules = append(rules, g.clusterLocal.explained(says(annotation.ProtectClusterLocal+": source ranges and tokens apply here too")))
		}
	}
	rules = slices.Concat(rules, p.rangeRules(), p.clientLimitRules())
	if refusals := p.Refusals(); len(refusals) > 0 {
		refused := Effect{Status: http.StatusForbidden, Outcome: refusals[0].Message + RefusesAll, Summary: "access: nobody"}
		return append(rules, rule{option: envoy.WithRefusal(), explain: func(*Request) Effect { return refused }})
	}
	if asked := p.tokenRule(); len(asked.Issuers) > 0 {
		return slices.Concat(rules, asked.rules(), p.forwardingRules())
	}
	return rules
}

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
// On a Kubernetes Ingress that name is as good as ours, and cert-manager writes it.
func (g Guard) Renamings() (notices []Fault) {
	for _, list := range g.ranges {
		if list.from.key != "" && owner.KindOf(g.Ingress) != owner.KubernetesIngress {
			notices = append(notices, list.from.fault(problem.GuardRenamed, sourceRanges,
				fmt.Errorf("of %s is honoured, but should be written %s%s", owner.Describe(g.Ingress), annotation.Prefix, sourceRanges.Name)))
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

func (r rangeList) admitsAll() bool {
	return slices.Contains(r.value, netip.PrefixFrom(netip.IPv4Unspecified(), 0)) && slices.Contains(r.value, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
}

func (r rangeList) explain(req *Request) Effect {
	effect := Effect{Summary: fmt.Sprintf("%s: only %s, others get 403", sourceRanges.Name, strings.Join(r.from.items(), ", "))}
	counts := func(allowed netip.Prefix) bool { return !req.Hidden || !envoy.MayHoldNodes(allowed) }
	holds := func(allowed netip.Prefix) bool { return allowed.Contains(req.Client) || !req.Client.IsValid() }
	switch {
	case !slices.ContainsFunc(r.value, holds):
		effect.Status, effect.Outcome = http.StatusForbidden, fmt.Sprintf("the client's address, %s, is not in %s", req.Client, sourceRanges.Name)
	case !slices.ContainsFunc(r.value, func(allowed netip.Prefix) bool { return holds(allowed) && counts(allowed) }):
		effect.Status, effect.Outcome = http.StatusForbidden, "private source ranges admit nobody on the public ports while a Service hides clients' addresses"
	case !req.Client.IsValid() && !r.admitsAll():
		effect.Proviso = "if the client's address is in " + sourceRanges.Name + "; give one with --client"
	}
	return effect
}
