// Package knative reads a Knative Ingress into the route model. A fault becomes a problem, and costs only
// the host, path or certificate that has it.
package knative

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/ingress"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// The labels that Serving gives a DomainMapping's Ingress.
const (
	mappingLabel          = "serving.knative.dev/domainMappingUID"
	mappingNamespaceLabel = "serving.knative.dev/domainMappingNamespace"
)

// Objects gives a reading what its Ingress refers to.
type Objects interface {
	backend.Services
	// Certificate returns what certificate.Parse makes of a Secret, or an earlier certificate with a problem that says why.
	Certificate(secret types.NamespacedName) (*certificate.Certificate, *problem.Problem)
	// Holder returns the Ingress that holds one of the hosts that Claims lists.
	Holder(host string) types.NamespacedName
}

// reader is the state of one reading.
type reader struct {
	*route.Object
	ingress  *v1alpha1.Ingress
	objects  Objects
	cfg      *config.Config
	problems problem.List
	// rules are by their places in the spec. One is nil if no host that is held has it.
	rules []*route.Rule
}

func newReader(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) *reader {
	object := &route.Object{Name: types.NamespacedName{Namespace: ing.Namespace, Name: ing.Name}, Meta: &ing.ObjectMeta, IsRoute: IsRoute(ing)}
	if uid := ing.Labels[mappingLabel]; uid != "" {
		object.MappingLabels = map[string]string{mappingLabel: uid, mappingNamespaceLabel: ing.Namespace}
	}
	return &reader{Object: object, ingress: ing, objects: objects, cfg: cfg}
}

// IsRoute reports whether an Ingress is a Knative Route's. It does not go by one label alone, because a DomainMapping passes on whatever labels it is given.
func IsRoute(ing *v1alpha1.Ingress) bool {
	return ing.Labels[backend.RouteLabel] != "" && ing.Labels[mappingLabel] == ""
}

// Read returns all that an Ingress asks for on the hosts that it holds.
func Read(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) (*route.Object, problem.List) {
	r := newReader(ing, objects, cfg)
	r.groupHosts(objects.Holder)
	if r.readRoutes() {
		r.reportHiddenPaths()
		r.chooseCertificates()
		r.readHTTPOption()
	}
	return r.Object, r.problems
}

// ReadHosts is Read, but stops before the routes.
func ReadHosts(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) *route.Object {
	r := newReader(ing, objects, cfg)
	r.groupHosts(objects.Holder)
	return r.Object
}

// ReadTarget is Read for an Ingress that another leads to. Its certificates and its problems are its own business.
func ReadTarget(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) *route.Object {
	r := newReader(ing, objects, cfg)
	r.groupHosts(func(string) types.NamespacedName { return r.Name })
	r.readRoutes()
	return r.Object
}

// Revisions returns the Services that a Route's Ingress sends requests to. For any other Ingress it returns none.
func Revisions(ing *v1alpha1.Ingress) (services []types.NamespacedName) {
	if !IsRoute(ing) {
		return nil
	}
	for _, rule := range ing.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &v1alpha1.HTTPIngressRuleValue{}).Paths {
			for _, split := range path.Splits {
				services = append(services, serviceOf(split, ing.Namespace))
			}
		}
	}
	return services
}

func (r *reader) readHTTPOption() {
	written := string(r.ingress.Spec.HTTPOption)
	option, err := typed.Choice(written, "", v1alpha1.HTTPOptionEnabled, v1alpha1.HTTPOptionRedirected)
	if err != nil {
		r.problems.Addf(problem.InvalidRule, "httpOption is %s: want Enabled or Redirected", typed.Quote(written))
	}
	for _, host := range r.VirtualHosts {
		host.HTTPSOnly = option == v1alpha1.HTTPOptionRedirected && !r.cfg.NeverRedirect
	}
}

// hash is what Knative's probes expect for an Ingress: a digest of its spec, with the defaults filled in.
func hash(ing *v1alpha1.Ingress) string {
	defaulted := &v1alpha1.Ingress{ObjectMeta: ing.ObjectMeta, Spec: *ing.Spec.DeepCopy()}
	// SetDefaults panics on a rule without paths.
	if !slices.ContainsFunc(ing.Spec.Rules, func(rule v1alpha1.IngressRule) bool { return rule.HTTP == nil }) {
		defaulted.SetDefaults(context.Background())
	}
	sum, _ := ingress.ComputeHash(defaulted) // A spec that was decoded can be encoded.
	return hex.EncodeToString(sum[:])
}
