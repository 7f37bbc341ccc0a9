package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// Fault is a problem with one value.
type Fault struct {
	problem.Problem
	// Ingress has the value, or is covered by the default that has it. It has no name for a Denial.
	Ingress types.NamespacedName
	// cause is the message without its subject.
	cause error
}

func (v value) fault(reason problem.Reason, a Annotation, cause error) Fault {
	subject := "annotation " + annotation.Prefix + a.Name
	if v.entry > 0 {
		subject = fmt.Sprintf("%s in policy-defaults entry %d", a.Name, v.entry)
	} else if v.key != "" {
		subject = "annotation " + typed.Quote(v.key)
	}
	return Fault{problem.Problem{Reason: reason, Message: subject + " " + cause.Error()}, v.ingress, cause}
}

// UnusedGuard is the notice of an Ingress whose Guard IsOwn, and is in force on no host.
var UnusedGuard = problem.Problem{Reason: problem.GuardUnused, Message: "its source ranges or token guard nothing: it has no public host, " +
	"and no mapping or prefix leads to it. For cluster-local hosts, set " + annotation.Prefix + annotation.ProtectClusterLocal}

// knownNames are the short names of all annotations.
var knownNames = func() (names []string) {
	for _, a := range Annotations() {
		names = append(names, a.Name)
	}
	return names
}()

// Problems returns what is wrong with the annotations of the Ingress that holds the host, apart from refusals.
// A target's faults are in the target's status.
func (p *Policy) Problems(ing *metav1.ObjectMeta) (problems problem.List) {
	closing := func(m misspelt) bool {
		return m.Synonym || m.Unsupported || slices.ContainsFunc(p.written[m.Rule], func(v value) bool { return v.unreadable != "" })
	}
	own, advised := ownAnnotations(ing), map[string]bool{}
	for _, m := range misspeltIn(ing) {
		advised[strings.TrimPrefix(strings.ToLower(m.key), annotation.Prefix)] = true
		if !closing(m) {
			problems.Addf(problem.AnnotationIgnored, "%s", m.advice())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		switch key := annotation.Prefix + name; {
		case len(problems) > len(knownNames): // Finding the nearest name is slow.
		// Serving copies annotations everywhere, so the one for Services may be here too.
		case !slices.Contains(knownNames, name) && !advised[name] && key != annotation.ReadinessProbe:
			problems.Addf(problem.AnnotationIgnored, "annotation %s is unknown%s", typed.Quote(key), typed.Suggestion(name, annotation.Prefix, knownNames))
		case whyNotFor(owner.KindOf(p.owner), name) != "":
			problems.Addf(problem.AnnotationIgnored, "annotation %s does nothing %s", key, whyNotFor(owner.KindOf(p.owner), name))
		case p.written.enforced(name) && own[name] != "" && !(value{text: own[name]}).repeats(p.written[name][0], named(name)):
			problems.Addf(problem.AnnotationIgnored, "annotation %s is not honoured, because policy-defaults entry %d enforces %s",
				key, p.written[name][0].entry, p.written[name][0].quoted(named(name)))
		}
	}
	problems.Add(nginxProblems(ing)...)
	for _, fault := range slices.Concat(p.faults, p.guards[0].faults) {
		if fault.Ingress == p.owner {
			problems.Add(fault.Problem)
		}
	}
	return problems
}

// nginxProblems names the annotations of ingress-nginx that do nothing. Its guards are among the misspelt ones.
func nginxProblems(ing *metav1.ObjectMeta) (problems problem.List) {
	for _, key := range slices.Sorted(maps.Keys(ing.Annotations)) {
		nginx, ofNginx := annotation.OfNginx(key)
		if _, isGuard := annotation.GuardMeantBy(key); ofNginx && !isGuard {
			problems.Addf(problem.AnnotationIgnored, "annotation %s is ingress-nginx's, and does nothing here; %s", typed.Quote(key), nginx.Advice())
		}
	}
	return problems
}

// CheckDefault says what is wrong with an annotation's short name or value, for config.Loader's field CheckPolicy.
// It returns the annotation that the name is, or is a slip away from, if any.
func CheckDefault(cfg *config.Config, name, text string) (meant string, err error) {
	spelling, isGuard := annotation.GuardMeantBy(annotation.Prefix + name)
	switch nearest := typed.Nearest(name, knownNames); {
	case nearest == name:
	case typed.IsSlip(name, nearest):
		return nearest, fmt.Errorf("%s is not an annotation, but looks like %s", typed.Quote(name), nearest)
	case isGuard:
		return spelling.Rule, fmt.Errorf("%s is not an annotation; use %s", typed.Quote(name), spelling.Rule)
	case text == "":
		return "", fmt.Errorf("%s is not an annotation; between braces, a value with commas needs quotes", typed.Quote(name))
	default:
		return "", fmt.Errorf("%s is not an annotation", typed.Quote(name))
	}
	alone, nobody := annotations{name: {{text: text, entry: 1}}}, types.NamespacedName{}
	guard := readGuard(alone, nobody, cfg)
	for _, fault := range slices.Concat(readSettings(alone, nobody, cfg).faults, guard.faults, guard.refusals) {
		if fault.Reason.Severity() == problem.Invalid || errors.Is(fault.cause, annotation.ErrPartial) {
			return name, fmt.Errorf("%s %w", name, fault.cause)
		}
	}
	return name, nil
}
