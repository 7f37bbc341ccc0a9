package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// Checker finds the problems in annotations before Serving has made an Ingress of them.
type Checker struct {
	cfg *config.Config
	// routes are the Ingresses that mappings may lead to.
	routes map[types.NamespacedName]*v1alpha1.Ingress
	// published are those that a mapping or a prefix among the objects leads to. One with no name stands for its
	// whole namespace, where a Route or a mapping to a plain Service may lead to any revision.
	published sets.Set[types.NamespacedName]
}

// NewChecker returns a Checker for some objects. Without a configuration, whatever an operator could allow passes.
func NewChecker(objects []Object, cfg *config.Config) *Checker {
	c := &Checker{cfg: cfg, routes: map[types.NamespacedName]*v1alpha1.Ingress{}, published: sets.New[types.NamespacedName]()}
	for _, object := range slices.Backward(objects) {
		if ing := ingressOfRoute(object); ing != nil {
			c.routes[NameOf(ing)] = ing
		}
		_, isRoute := object.(*Route)
		if mapping, isMapping := object.(*DomainMapping); isMapping && strings.HasPrefix(mapping.Spec.Ref.APIVersion, ServingGroup+"/") {
			c.published.Insert(types.NamespacedName{Namespace: mapping.Namespace, Name: mapping.Spec.Ref.Name})
		} else if isMapping || (isRoute && !isClusterLocal(object)) {
			c.published.Insert(types.NamespacedName{Namespace: object.GetNamespace()})
		}
		for _, prefix := range policy.Of(&ingressOf(object, nil).ObjectMeta, cmp.Or(cfg, &config.Config{})).Prefixes {
			c.published.Insert(types.NamespacedName{Namespace: object.GetNamespace(), Name: prefix.Service})
		}
	}
	return c
}

// Check returns the problems of one of the objects.
func (c *Checker) Check(object Object) []problem.Problem {
	switch o := object.(type) {
	case *Service:
		return append(c.checkIngress(ingressOfRoute(o), nil), o.Spec.Template.check("this Service's own metadata")...)
	case *Route:
		return c.checkIngress(ingressOfRoute(o), nil)
	case *Configuration:
		return o.Spec.Template.check("the metadata of the Route")
	case *DomainMapping:
		return c.checkIngress(ingressOf(o, nil), c.targetOf(o))
	default:
		return nil
	}
}

func (c *Checker) checkIngress(ing, target *v1alpha1.Ingress) []problem.Problem {
	cfg := c.cfg
	if cfg == nil {
		cfg = allowing(ing, target)
	}
	own := policy.Of(&ing.ObjectMeta, cfg)
	problems, inForce := own.Problems(&ing.ObjectMeta), own
	if target != nil {
		inForce = policy.OfMapping(&ing.ObjectMeta, &target.ObjectMeta, cfg)
		problems.Add(inForce.Problems(&ing.ObjectMeta)...)
	}
	guard := own.Guards()[0]
	for _, fault := range inForce.Refusals() {
		if fault.Ingress == guard.Ingress {
			problems.Addf(fault.Reason, "%s%s", fault.Message, policy.RefusesAll)
		}
	}
	for _, fault := range guard.Renamings() {
		problems.Add(fault.Problem)
	}
	public := !isClusterLocal(ing) || c.published.HasAny(guard.Ingress, types.NamespacedName{Namespace: ing.Namespace})
	if guard.IsOwn() && !own.IsGuarded(public) {
		problems.Add(policy.UnusedGuard)
	}
	return problems
}

// allowing returns the settings under which only the annotations themselves can be at fault.
func allowing(ing, target *v1alpha1.Ingress) *config.Config {
	cfg := &config.Config{HideServerHeader: true}
	for _, each := range []*v1alpha1.Ingress{ing, target} {
		if each == nil {
			continue
		}
		for _, name := range issuersNamedBy(each) {
			cfg.Issuers = append(cfg.Issuers, config.Issuer{Issuer: token.Issuer{Name: name, ID: name, Audiences: token.Audiences{token.AnyAudience}}})
		}
	}
	return cfg
}

// issuersNamedBy leaves out what no issuer can have as its name, such as a URL.
func issuersNamedBy(object metav1.Object) (names []string) {
	for key, text := range object.GetAnnotations() {
		if strings.EqualFold(key, annotation.Prefix+annotation.Issuer) {
			text, _ = typed.WithoutNotes(text)
			names = append(names, typed.List(strings.ToLower(text))...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "none" || len(validation.IsDNS1123Subdomain(name)) > 0 })
}

// targetOf is nil for a mapping to anything but a Knative Service or a Route, which has no policies to pass on.
func (c *Checker) targetOf(mapping *DomainMapping) *v1alpha1.Ingress {
	ref := mapping.Spec.Ref
	if !strings.HasPrefix(ref.APIVersion, ServingGroup+"/") {
		return nil
	}
	if target := c.routes[types.NamespacedName{Namespace: mapping.Namespace, Name: ref.Name}]; target != nil {
		return target
	}
	// A target that is not among the objects may name any issuer. So may one whose annotation cannot be read.
	return &v1alpha1.Ingress{ObjectMeta: metav1.ObjectMeta{
		Namespace: mapping.Namespace, Name: ref.Name, Annotations: map[string]string{annotation.Prefix + annotation.Issuer: ""},
	}}
}

func (t *template) check(rightPlace string) (problems []problem.Problem) {
	for _, key := range slices.Sorted(maps.Keys(t.Annotations)) {
		if annotation.IsMeantForUs(key) && key != annotation.ReadinessProbe {
			problems = append(problems, problem.Problem{Reason: problem.AnnotationIgnored, Message: fmt.Sprintf(
				"annotation %s does nothing in spec.template; move it to %s", typed.Quote(key), rightPlace)})
		}
	}
	return problems
}

// ingressOfRoute has the labels that Serving adds, by which policy-defaults may select. It is nil for a kind that makes no Route.
func ingressOfRoute(object Object) *v1alpha1.Ingress {
	labels := map[string]string{ServingGroup + "/route": object.GetName(), ServingGroup + "/routeNamespace": object.GetNamespace()}
	switch object.(type) {
	case *Service:
		labels[backend.ServiceLabel] = object.GetName()
	case *Route:
	default:
		return nil
	}
	return ingressOf(object, labels)
}

func ingressOf(object Object, added map[string]string) *v1alpha1.Ingress {
	labels := map[string]string{}
	maps.Copy(labels, object.GetLabels())
	maps.Copy(labels, added)
	return &v1alpha1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), Labels: labels, Annotations: object.GetAnnotations()}}
}
