package generator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// annotations has the values of each annotation by its short name, strongest first. The first good one is used.
type annotations map[string][]value

// value is what an Ingress, or an entry of policy-defaults that covers it, says of one annotation.
type value struct {
	text    string
	ingress types.NamespacedName
	// entry counts from 1, and is 0 for the Ingress's own annotation.
	entry    int
	enforced bool
	// unreadable is set in place of text if something was probably meant for this annotation, and says what.
	unreadable string
}

func (v value) origin() string {
	switch {
	case v.entry == 0:
		return "Ingress " + v.ingress.String()
	case v.enforced:
		return fmt.Sprintf("policy-defaults entry %d, enforced", v.entry)
	default:
		return fmt.Sprintf("policy-defaults entry %d", v.entry)
	}
}

// subject starts a message about the value.
func (v value) subject(name string) string {
	if v.entry == 0 {
		return "annotation " + policy.AnnotationPrefix + name
	}
	return fmt.Sprintf("%s in policy-defaults entry %d", name, v.entry)
}

// annotationsOf returns an Ingress's annotations over the operator's defaults for it.
func annotationsOf(ing *v1alpha1.Ingress, cfg *config.Config) annotations {
	owner := nameOf(ing)
	all := annotations{}
	for i, entry := range cfg.PolicyDefaults {
		if entry.Fault == "" && entry.Covers(ing) {
			for name, text := range entry.Set {
				all[name] = []value{{text: text, ingress: owner, entry: i + 1, enforced: entry.Enforced}}
			}
		}
	}
	for name, text := range ownAnnotations(ing) {
		// An empty one counts as absent, unless that could leave a host open: it may be a template's unset variable.
		if !all.enforced(name) && (text != "" || all.failsClosed(name)) {
			all[name] = slices.Insert(all[name], 0, value{text: text, ingress: owner})
		}
	}

	// Nobody can tell what these would have said, so nothing overrides them.
	for _, key := range slices.Sorted(maps.Keys(ing.Annotations)) {
		if rule := policy.MistypedAccessRule(key); all.failsClosed(rule) {
			all[rule] = []value{{ingress: owner, unreadable: fmt.Sprintf("annotation %s is unknown, and looks like %s%s", typed.Quote(key), policy.AnnotationPrefix, rule)}}
		}
	}
	for i, entry := range cfg.PolicyDefaults {
		if entry.Fault == "" || !entry.Covers(ing) {
			continue
		}
		broken := []value{{ingress: owner, entry: i + 1, unreadable: fmt.Sprintf("policy-defaults entry %d in %s cannot be used: %s", i+1, config.Name, entry.Fault)}}
		all[policy.SourceRanges] = broken
		if mayProtectClusterLocal(entry) {
			all[policy.ProtectClusterLocal] = broken
		}
	}
	return all
}

func mayProtectClusterLocal(entry config.PolicyDefault) bool {
	return entry.Set == nil || slices.ContainsFunc(slices.Collect(maps.Keys(entry.Set)), func(name string) bool {
		return typed.IsSlip(name, policy.ProtectClusterLocal) || typed.IsSlip(name, policy.Authorization)
	})
}

// ownAnnotations returns those of an Ingress's annotations that are ours, by their short names in lower case.
func ownAnnotations(ing *v1alpha1.Ingress) map[string]string {
	own := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(ing.Annotations)) {
		name, ours := strings.CutPrefix(strings.ToLower(key), policy.AnnotationPrefix)
		if text := strings.TrimSpace(ing.Annotations[key]); ours && (text != "" || own[name] == "") {
			own[name] = text
		}
	}
	return own
}

func (a annotations) enforced(name string) bool { return len(a[name]) > 0 && a[name][0].enforced }

// failsClosed reports whether passing over an annotation could leave a host open. The authorizer is asked anyway, unless a default says otherwise.
func (a annotations) failsClosed(name string) bool {
	hasDefault := slices.ContainsFunc(a[name], func(v value) bool { return v.entry > 0 && !v.enforced })
	return slices.Contains(policy.AccessRules, name) || (name == policy.Authorization && hasDefault)
}

// without returns a mapping's annotations without the defaults that cover its target too. Those are left to the target, which
// may override them. The authorizer's stays, since having no value there is not the weakest choice but the strictest.
func (a annotations) without(target *v1alpha1.Ingress, cfg *config.Config) annotations {
	own := annotations{}
	for name, values := range a {
		own[name] = slices.DeleteFunc(slices.Clone(values), func(v value) bool {
			return v.entry > 0 && name != policy.Authorization && cfg.PolicyDefaults[v.entry-1].Covers(target)
		})
	}
	return own
}

// over returns a mapping's annotations over those of its target.
func (a annotations) over(inherited annotations) annotations {
	all := maps.Clone(inherited)
	for name, values := range a {
		if !inherited.enforced(name) {
			all[name] = slices.Concat(values, inherited[name])
		}
	}
	return all
}

// reportUnknownAnnotations leaves out the slips of access rules, which are worse than ignored.
func (t *translation) reportUnknownAnnotations() {
	for _, key := range slices.Sorted(maps.Keys(t.ingress.Annotations)) {
		name, ours := strings.CutPrefix(strings.ToLower(key), policy.AnnotationPrefix)
		// Serving copies annotations everywhere, so the one for Services may be here too.
		if ours && key != policy.ReadinessProbeAnnotation && !slices.Contains(knownNames, name) && len(t.Problems) < maxProblems &&
			!slices.Contains(policy.AccessRules, policy.MistypedAccessRule(key)) {
			t.report(AnnotationIgnored, "annotation %s is unknown%s", typed.Quote(key), typed.Suggestion(name, policy.AnnotationPrefix, knownNames))
		}
	}
}

// reportOverruled tells a tenant which of its annotations the operator has overruled.
func (t *translation) reportOverruled(inForce annotations) {
	own := ownAnnotations(t.ingress)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if inForce.enforced(name) && own[name] != "" && inForce[name][0].text != own[name] {
			t.report(AnnotationIgnored, "annotation %s%s is not honoured, because policy-defaults entry %d enforces %s",
				policy.AnnotationPrefix, name, inForce[name][0].entry, typed.Quote(inForce[name][0].text))
		}
	}
}

// CheckAnnotations returns the problems that Translate would find in the annotations of an Ingress, whose spec is not read.
// For a mapping, target is the Ingress that it leads to. Otherwise it is nil.
func CheckAnnotations(ing, target *v1alpha1.Ingress, cfg *config.Config) []Problem {
	t := newTranslation(ing, nil, cfg)
	t.readPolicies()
	if target != nil {
		t.policies = t.inheritPolicies(target)
	}
	for _, refusal := range t.policies.public.refusals {
		if refusal.from.ingress == t.name {
			t.add(refusal.Problem)
		}
	}
	return t.Problems
}

// CheckPolicy says what is wrong with an annotation's short name or value, for config.Loader's field of the same name.
// It returns the annotation that the name is, or is a slip away from, if any.
func CheckPolicy(cfg *config.Config, name, text string) (meant string, err error) {
	switch nearest := typed.Nearest(name, knownNames); {
	case nearest == name:
	case typed.IsSlip(name, nearest):
		return nearest, fmt.Errorf("%s is not an annotation, but looks like %s", typed.Quote(name), nearest)
	case text == "":
		return "", fmt.Errorf("%s is not an annotation; between braces, a value with commas needs quotes", typed.Quote(name))
	default:
		return "", fmt.Errorf("%s is not an annotation", typed.Quote(name))
	}
	alone := annotations{name: {{text: text, entry: 1}}}
	for _, fault := range newPolicies(policyInput{cfg: cfg, written: alone, layers: []layer{{annotations: alone}}, public: true}, nil).faults {
		if fault.Reason.Severity() == Invalid || errors.Is(fault.cause, policy.ErrPartial) {
			return name, fmt.Errorf("%s %w", name, fault.cause)
		}
	}
	return name, nil
}
