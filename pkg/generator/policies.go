package generator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// policyTable has a row for each policy. A row reads all of its annotations, whether or not they are set, and then
// applies its option if they ask for it. Rows that can answer a request are in the order of the gateway's filters.
var policyTable = []func(*policies){
	retryPolicy,
	disableHTTP2Policy,
	grpcWebPolicy,
	corsPolicy,
	rateLimitPolicy,
	authorizationPolicy,
}

// annotation declares one annotation, without its prefix. The reference page is generated from these.
type annotation struct{ name, initial, help string }

// knownAnnotations are those that the rows read.
var knownAnnotations = newPolicies(&config.Config{}, nil, nil, false).declared

// policyInput is some annotations, as they apply to a public or to a cluster-local host.
type policyInput struct {
	cfg     *config.Config
	written map[string]string
	public  bool
}

// Explainers implements policy.Set. They are made again on demand, so that a Result is plain data.
func (in policyInput) Explainers() []policy.Explainer {
	return newPolicies(in.cfg, in.written, nil, in.public).explainers
}

// policies is what the rows make of their input.
type policies struct {
	policyInput
	labels map[string]string

	declared   []annotation
	faults     []fault
	options    []envoy.VirtualHostOption
	explainers []policy.Explainer
	// These two also decide how backends are spoken to.
	disableHTTP2, grpcWeb bool
	// bytes is the size of the annotations that were used.
	bytes int
}

// policySet has both readings of the same annotations.
type policySet struct {
	public, local *policies
	// bytes is the size of the annotations and labels that each virtual host repeats.
	bytes int
}

func newPolicySet(cfg *config.Config, written, labels map[string]string) *policySet {
	public := newPolicies(cfg, written, labels, true)
	return &policySet{public, newPolicies(cfg, written, labels, false), public.bytes + headerBytes(labels)}
}

func (s *policySet) of(group *hostGroup) *policies {
	if group.public {
		return s.public
	}
	return s.local
}

// fault is a problem with one annotation.
type fault struct {
	annotation string
	Problem
}

func newPolicies(cfg *config.Config, written, labels map[string]string, public bool) *policies {
	p := &policies{policyInput: policyInput{cfg, written, public}, labels: labels}
	for _, row := range policyTable {
		row(p)
	}
	return p
}

// read stores an annotation's value in a field. Without a good one, the field gets the default, if there is one.
func read[T any](p *policies, field *T, parse func(string) (T, error), a annotation) {
	p.declared = append(p.declared, a)
	if a.initial != "" {
		*field, _ = parse(a.initial) // A test checks the defaults.
	}
	text := p.written[a.name]
	if text == "" {
		return
	}
	if len(text) > maxValueBytes || !utf8.ValidString(text) {
		p.report(LimitExceeded, a.name, fmt.Sprintf("is not text of at most %d bytes", maxValueBytes))
	} else if value, err := parse(text); err != nil {
		p.report(InvalidAnnotation, a.name, fmt.Sprintf("is %s: %v", typed.Quote(text), err))
	} else {
		*field = value
		p.bytes += len(text)
	}
}

func (p *policies) report(reason Reason, annotation, what string) {
	p.faults = append(p.faults, fault{annotation, *problemf(reason, "annotation %s%s %s", policy.AnnotationPrefix, annotation, what)})
}

// apply puts a policy in force.
func (p *policies) apply(option envoy.VirtualHostOption, explainer policy.Explainer) {
	p.options, p.explainers = append(p.options, option), append(p.explainers, explainer)
}

// summary explains a policy that treats all requests alike.
func summary(text string) policy.Explainer {
	return func(map[string]string, *routev3.Route) policy.Effect { return policy.Effect{Summary: text} }
}

// annotationsOf returns those of an Ingress's annotations that are ours and have a value, by their lower-case names.
func annotationsOf(ing *v1alpha1.Ingress) map[string]string {
	written := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(ing.Annotations)) {
		name, ours := strings.CutPrefix(strings.ToLower(key), policy.AnnotationPrefix)
		if value := strings.TrimSpace(ing.Annotations[key]); ours && value != "" {
			written[name] = value
		}
	}
	return written
}

// readPolicies runs the table on the Ingress's annotations, and reports those that no row reads.
func (t *translation) readPolicies() {
	var known []string
	for _, a := range knownAnnotations {
		known = append(known, a.name)
	}
	for _, key := range slices.Sorted(maps.Keys(t.ingress.Annotations)) {
		name, ours := strings.CutPrefix(strings.ToLower(key), policy.AnnotationPrefix)
		// Serving copies annotations everywhere, so the one for Services may be here too.
		if ours && key != policy.ReadinessProbeAnnotation && !slices.Contains(known, name) && len(t.Problems) < maxProblems {
			t.report(AnnotationIgnored, "annotation %s is unknown; the nearest known one is %s%s",
				typed.Quote(key), policy.AnnotationPrefix, typed.Nearest(name, known))
		}
	}
	t.ownAnnotations = annotationsOf(t.ingress)
	t.policies = newPolicySet(t.cfg, maps.Clone(t.ownAnnotations), t.ingress.Labels)
	for _, fault := range t.policies.public.faults {
		t.add(fault.Problem)
		delete(t.ownAnnotations, fault.annotation)
	}
	if target := t.copiedFrom(); target != nil {
		t.policies = t.inheritPolicies(target)
	}
}
