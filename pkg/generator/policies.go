package generator

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// policyTable has a row for each policy. A row reads all of its annotations, whether or not they are set, and then
// applies its option if they ask for it. Rows that can answer a request are in the order of the gateway's filters.
var policyTable = []func(*policies){
	pathsPolicy,
	stickyPolicy,
	redirectPolicy,
	timeoutPolicy,
	retryPolicy,
	disableHTTP2Policy,
	grpcWebPolicy,
	corsPolicy,
	clusterLocalPolicy,
	sourceRangesPolicy,
	clientRateLimitPolicy,
	tokenPolicy,
	refusalPolicy,
	rateLimitPolicy,
	bodyLimitPolicy,
	authorizationPolicy,
	responseHeadersPolicy,
	compressionPolicy,
}

// annotation declares one annotation, without its prefix. The reference page is generated from these.
type annotation struct{ name, initial, help string }

// knownAnnotations are those that the rows read.
var (
	knownAnnotations = newPolicies(policyInput{cfg: &config.Config{}, listing: true}, nil).declared
	knownNames       = namesOf(knownAnnotations)
)

func namesOf(declared []annotation) (names []string) {
	for _, a := range declared {
		names = append(names, a.name)
	}
	return names
}

// policyInput is some annotations, as they apply to a public or to a cluster-local host.
type policyInput struct {
	cfg *config.Config
	// owner is the Ingress that holds the host.
	owner   types.NamespacedName
	written annotations
	// layers are for the rules that a mapping cannot lift. The owner's comes first.
	layers []layer
	public bool
	// challenge is set only to explain the route of an ACME challenge; see envoy.WithOpenAccess.
	challenge bool
	// listing is set only to learn which annotations there are.
	listing bool
}

func (in policyInput) forChallenge() policyInput {
	in.layers, in.challenge = nil, true
	return in
}

// Explainers implements policy.Set. They are made again on demand, so that a Result is plain data.
func (in policyInput) Explainers() []policy.Explainer { return newPolicies(in, nil).explainers }

// policies is what the rows make of their input.
type policies struct {
	policyInput
	labels map[string]string

	declared []annotation
	// used has the value that each annotation was read from, and borrowed the current row's that are not the owner's own.
	used     map[string]value
	borrowed []string
	faults   []fault
	// guarded means that source ranges and tokens apply to this host. While there are refusals, nobody passes.
	guarded  bool
	refusals []fault

	options    []envoy.VirtualHostOption
	explainers []policy.Explainer
	// These two also decide how backends are spoken to.
	disableHTTP2, grpcWeb bool
	verifiesTokens        bool
	// These add routes.
	mounts       []mount
	stripPrefix  bool
	stickyCookie string
	timeout      time.Duration
	// bytes is the size of the annotations that were used.
	bytes int
	// copies is how many routes the options make of each.
	copies int
}

// policySet has both readings of the same annotations.
type policySet struct {
	public, local *policies
	// bytes is the size of the annotations and labels that each virtual host repeats.
	bytes int
}

func newPolicySet(in policyInput, labels map[string]string) *policySet {
	in.public = false
	local := newPolicies(in, labels)
	in.public = true
	public := newPolicies(in, labels)
	return &policySet{public, local, public.bytes + headerBytes(labels)}
}

func (s *policySet) of(group *hostGroup) *policies {
	if group.public {
		return s.public
	}
	return s.local
}

// fault is a problem with one value. The cause is its message without the subject.
type fault struct {
	Problem
	from  value
	cause error
}

func (v value) fault(reason Reason, name string, cause error) fault {
	return fault{Problem{reason, v.subject(name) + " " + cause.Error()}, v, cause}
}

func newPolicies(in policyInput, labels map[string]string) *policies {
	p := &policies{policyInput: in, labels: labels, used: map[string]value{}, copies: 1}
	for _, row := range policyTable {
		p.borrowed = nil
		row(p)
	}
	return p
}

// read stores an annotation's first good value in a field. Without one, the field gets the default, if there is one.
func read[T any](p *policies, field *T, parse func(string) (T, error), a annotation) {
	p.declare(a)
	from, found := readFrom(p, p.written[a.name], field, parse, a)
	if found && (from.entry > 0 || from.ingress != p.owner) && !slices.Contains(p.borrowed, from.origin()) {
		p.borrowed = append(p.borrowed, from.origin())
	}
}

func (p *policies) declare(a annotation) {
	if p.listing {
		p.declared = append(p.declared, a)
	}
}

// none undoes a weaker value of an annotation that has no default to write.
const none = "none"

func readFrom[T any](p *policies, values []value, field *T, parse func(string) (T, error), a annotation) (from value, found bool) {
	if a.initial != "" {
		*field, _ = parse(a.initial) // A test checks the defaults.
	}
	for _, v := range values {
		p.used[a.name] = v
		switch {
		case v.unreadable != "":
			p.faults = append(p.faults, fault{Problem: Problem{InvalidAnnotation, v.unreadable}, from: v})
		case v.text == "":
			p.report(InvalidAnnotation, a.name, "is empty")
		case len(v.text) > maxValueBytes || !utf8.ValidString(v.text):
			p.report(LimitExceeded, a.name, fmt.Sprintf("is not text of at most %d bytes", maxValueBytes))
		// Of source ranges, that word could as well mean that nobody is allowed.
		case a.initial == "" && strings.EqualFold(v.text, none) && a.name != policy.SourceRanges:
			return v, true
		default:
			err := typed.Into(field)(parse(v.text))
			if err == nil {
				p.bytes += len(v.text)
				return v, true
			}
			p.report(InvalidAnnotation, a.name, fmt.Sprintf("is %s: %v", typed.Quote(v.text), err))
		}
	}
	delete(p.used, a.name)
	return value{}, false
}

// report notes a problem with the value of an annotation that was last read.
func (p *policies) report(reason Reason, annotation, what string) {
	p.faults = append(p.faults, p.used[annotation].fault(reason, annotation, errors.New(what)))
}

// apply puts a policy in force.
func (p *policies) apply(option envoy.VirtualHostOption, explainer policy.Explainer) {
	p.options = append(p.options, option)
	p.explain(explainer)
}

// explain adds to an explanation the origins of what the row has read, unless the owner wrote it all.
func (p *policies) explain(explainer policy.Explainer) {
	borrowed := p.borrowed
	p.explainers = append(p.explainers, func(headers map[string]string, route *routev3.Route) policy.Effect {
		effect := explainer(headers, route)
		for _, line := range []*string{&effect.Summary, &effect.Retry} {
			if *line != "" && len(borrowed) > 0 {
				*line += " (from " + strings.Join(borrowed, " and ") + ")"
			}
		}
		return effect
	})
}

// summary explains a policy that treats all requests alike.
func summary(text string) policy.Explainer {
	return func(map[string]string, *routev3.Route) policy.Effect { return policy.Effect{Summary: text} }
}

// readPolicies runs the table on the Ingress's annotations.
func (t *translation) readPolicies() {
	t.reportUnknownAnnotations()
	t.annotations = annotationsOf(t.ingress, t.cfg)
	t.policies = t.newPolicySet(t.annotations, t.ingress.Labels, layer{ingress: t.name, annotations: t.annotations})
	if host := t.copiedFrom(); host != "" {
		t.policies = t.policiesOfCopy(host)
	}
}

// newPolicySet reads some annotations for the Ingress's hosts, under the rules of some layers.
// It reports the faults that are the Ingress's own. A target's are in the target's status.
func (t *translation) newPolicySet(written annotations, labels map[string]string, layers ...layer) *policySet {
	set := newPolicySet(policyInput{cfg: t.cfg, owner: t.name, written: written, layers: layers}, labels)
	for _, fault := range set.public.faults {
		if fault.from.ingress == t.name {
			t.add(fault.Problem)
		}
	}
	t.reportOverruled(written)
	return set
}
