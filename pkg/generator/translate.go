// Package generator translates Knative Ingresses into Envoy's resources. Its functions are pure:
// they use no client, clock, environment or log, and never change their arguments.
//
// Translate is the way in. It reads the annotations (annotations.go, policies.go), finds the hosts that the Ingress holds (hosts.go),
// checks each path and finds its backends (paths.go, backends.go), chooses certificates (tls.go), builds the virtual
// hosts (routes.go) and lists the probes that will prove them (probes.go). A fault becomes a Problem, and costs only
// the host, path or certificate that has it. A path that leads back to the gateway is given its target's paths and
// policies (targets.go, mapping.go, inheritance.go), or failing that a second hop (secondhop.go). Access rules add up
// along the way (access.go, secondhop_access.go).
// The annotation paths adds prefixes in a like way (mounts.go). What belongs to no Ingress is in listeners.go and shared.go.
package generator

import (
	"context"
	"encoding/hex"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/ingress"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Objects gives a translation what its Ingress refers to.
type Objects interface {
	// Service returns nil if there is no such Service.
	Service(name types.NamespacedName) *corev1.Service
	// Certificate returns what ParseCertificate makes of a Secret, or an earlier certificate with a problem that says why.
	Certificate(secret types.NamespacedName) (*Certificate, *Problem)
	// Holder returns the Ingress that holds one of the hosts that Claims lists.
	Holder(host string) types.NamespacedName
	// TrustsBackends reports whether there is any root to verify backends against.
	TrustsBackends() bool
}

// Result is all that can be served of an Ingress, and why the rest cannot.
type Result struct {
	Hosts []Host
	// VirtualHosts each have domains of one table only; see envoy.TableFor.
	VirtualHosts []*routev3.VirtualHost
	Backends     []Backend
	// FormerBackends are not routed to. They have the names under which other controllers serve the paths that lead back to
	// the gateway, and keep those controllers' routes working on a gateway that still has them.
	FormerBackends []Backend
	Targets        []Target
	// Policies describes the policies wherever there are any. It is for `kourier explain`.
	Policies map[policy.Scope]policy.Set `json:"-"`
	// Hash is what Probes are answered with once a gateway has these routes.
	Hash     string
	Probes   []Probe
	Problems []Problem
}

// translation is the state of one call to Translate.
type translation struct {
	Result
	ingress *v1alpha1.Ingress
	name    types.NamespacedName
	objects Objects
	cfg     *config.Config
	// finder is nil if paths back to the gateway are to keep their second hop.
	finder   TargetFinder
	policies *policySet
	// annotations are the Ingress's own and its defaults, without a target's.
	annotations annotations
	// size is what the routes have come to so far, and inheritable how many more may come from targets.
	size        size
	inheritable int
	// copies is the most routes that the options of any path make of one.
	copies int
	// overLimit means that the Ingress is too large to translate, so its hosts answer 503.
	overLimit bool
	// destinations are by the host that a rewriteHost names.
	destinations map[string]*destination
	// mounted are the destinations of prefixes.
	mounted map[mountKey]*destination
	onward  onward
}

func nameOf(ing *v1alpha1.Ingress) types.NamespacedName {
	return types.NamespacedName{Namespace: ing.Namespace, Name: ing.Name}
}

func newTranslation(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) *translation {
	return &translation{
		Result:       Result{Hash: hash(ing)},
		ingress:      ing,
		name:         nameOf(ing),
		objects:      objects,
		cfg:          cfg,
		destinations: map[string]*destination{},
		mounted:      map[mountKey]*destination{},
	}
}

// Translate turns one Ingress into resources that Envoy accepts, whatever the Ingress holds.
func Translate(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) Result {
	t := newTranslation(ing, objects, cfg)
	t.finder, _ = objects.(TargetFinder)
	t.readPolicies()
	groups := t.groupHosts()
	t.size, t.copies = t.measure(groups), t.policies.public.copies
	t.inheritable = inheritedRoutes + inheritedPerOwnRoute*t.size.routes
	t.overLimit = !t.withinLimits()
	if t.overLimit {
		// Annotations and labels are repeated for each host, so they may be what is too large.
		t.policies = newPolicySet(policyInput{cfg: cfg}, nil)
	} else {
		t.readPaths(groups)
		t.reportHiddenPaths(groups)
		t.reportRefusals(groups)
		t.chooseCertificates()
	}
	redirect := t.redirects()
	for _, group := range groups {
		t.VirtualHosts = append(t.VirtualHosts, t.virtualHost(group, redirect))
	}
	t.listBackends(groups)
	t.planProbes(groups)
	t.planTargetProbes(groups)
	return t.Result
}

// Unavailable is what to serve of an Ingress that cannot be translated: 503 on the hosts that it holds. Its earlier routes
// might lack a guard that it has now, and with no routes its requests would fall to another's wildcard.
func Unavailable(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) Result {
	t := newTranslation(ing, objects, cfg)
	for _, group := range t.groupHosts() {
		routes := []*routev3.Route{unavailableRoute("not translated", group)}
		t.VirtualHosts = append(t.VirtualHosts, envoy.NewVirtualHost(group.domains[0], group.domains, routes, envoy.WithOwner(t.name.String())))
	}
	return t.Result
}

func (t *translation) redirects() bool {
	option, err := typed.Choice(string(t.ingress.Spec.HTTPOption), "", string(v1alpha1.HTTPOptionEnabled), string(v1alpha1.HTTPOptionRedirected))
	if err != nil {
		t.report(InvalidRule, "httpOption is %s: want Enabled or Redirected", typed.Quote(string(t.ingress.Spec.HTTPOption)))
	}
	return option == string(v1alpha1.HTTPOptionRedirected) && !t.cfg.NeverRedirect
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
